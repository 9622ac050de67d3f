package cuda

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// sectionType says what a section holds. Names repeat, and are never used.
type sectionType uint32

const (
	managedMemorySection sectionType = 0x80000001 + iota
	globalMemorySection
	localMemory
	sharedMemory
	laneRegisters
	originalCubin
	relocatedCubin
	callerTable
	deviceTable
	contextTable
	smTable
	gridTable
	blockTable
	warpTable
	laneTable
	moduleTable
	lanePredicates
	kernelArguments
	uniformRegisters
	uniformPredicates
	constantBankTable
	metadata
	convergenceMasks

	stringTable = sectionType(elf.SHT_STRTAB)
	// These are our own: see record.go and pack.go.
	shrinkRecord sectionType = 0x80677075
	packedDump   sectionType = 0x80677076
)

// ofLane reports whether there is such a section for every lane.
func (t sectionType) ofLane() bool {
	return t == laneRegisters || t == lanePredicates || t == callerTable || t == localMemory
}

// rowID names a row of a table, which is how a section names its parent. The
// zero value is the parent of the sections at the top.
type rowID struct{ table, row uint32 }

// section is a section header.
type section struct {
	index, name  uint32
	kind         sectionType
	entrySize    uint32
	parent       rowID
	address      wave.Address
	offset, size uint64
}

// maxSections is ten times what a full H100 makes.
const maxSections = 1 << 24

func sectionOf(index uint32, s elfread.Section) section {
	return section{
		index: index, name: s.Name, kind: sectionType(s.Type), address: wave.Address(s.Address),
		offset: s.Offset, size: s.Size, parent: rowID{s.Link, s.Info}, entrySize: uint32(min(s.EntrySize, 1<<32-1)),
	}
}

type childKey struct {
	parent rowID
	kind   sectionType
}

// run is some sections in a row.
type run struct{ first, count uint32 }

// file is the tree of a dump's sections. A full GPU makes nearly a million. Nearly
// all belong to single lanes, so of those only the place of their headers is kept.
type file struct {
	reader io.ReaderAt
	size   uint64
	header elfread.Header
	// count is the number of sections, and names the index of the one that names them.
	count, names uint32
	// index holds the section headers. It is reader, unless they had to be made again.
	index io.ReaderAt
	// cutOff then says where the file ends, and madeNames holds their names.
	cutOff    string
	madeNames []byte
	// lacksWarps is true if the driver's file ended before its last warp did.
	lacksWarps bool

	children map[childKey]*section
	memory   []section
	// laneRuns says, for each lane table, where the headers of its lanes' sections are.
	laneRuns map[uint32][]run
	strings  []byte
	// tableBytes counts what Open has read. Tables do not overlap, so a file in
	// which it passes the size is trying to be read for ever.
	tableBytes atomic.Uint64
}

// Recognize reports whether a file that starts with these bytes is a CUDA core dump.
func Recognize(start []byte) bool {
	kind, machine := elfread.Identify(start)
	return kind == elf.ET_CORE && machine == elf.EM_CUDA
}

func openFile(r io.ReaderAt, size int64) (*file, error) {
	f := &file{reader: r, index: r, size: uint64(max(size, 0))}
	if err := f.readHeader(); err != nil {
		return nil, err
	}
	// A full GPU's headers are 50 MiB, and reading them is half of opening it.
	const headersForAThread = 1 << 16
	parts := make([]listing, min(runtime.GOMAXPROCS(0), 1+int(f.count/headersForAThread)))
	var helpers sync.WaitGroup
	share := f.count/uint32(len(parts)) + 1
	for i := 1; i < len(parts); i++ {
		helpers.Go(func() { parts[i] = f.list(run{uint32(i) * share, min(share, f.count-uint32(i)*share)}) })
	}
	parts[0] = f.list(run{0, min(share, f.count)})
	helpers.Wait()

	var stringSection *section
	f.children = make(map[childKey]*section, len(parts)*len(parts[0].sections))
	f.laneRuns = make(map[uint32][]run, len(parts)*len(parts[0].runs))
	for _, part := range parts {
		if part.err != nil {
			return nil, fmt.Errorf("its section headers cannot be read: %w", part.err)
		}
		for _, r := range part.runs {
			f.laneRuns[r.table] = append(f.laneRuns[r.table], r.run)
		}
		for _, s := range part.sections {
			switch {
			case s.kind == globalMemorySection || s.kind == managedMemorySection:
				f.memory = append(f.memory, *s)
			case s.kind == stringTable && s.index != f.names:
				stringSection = s
			default:
				f.children[childKey{s.parent, s.kind}] = s
			}
		}
	}
	// Without the strings only the GPU's name is lost.
	f.strings, _ = f.contents(stringSection, 16<<20)
	return f, nil
}

// listing is some of the section headers: of those of lanes only where they are, and the others whole.
type listing struct {
	runs     []laneRun
	sections []*section
	err      error
}

type laneRun struct {
	run
	table uint32
}

func (f *file) list(headers run) (l listing) {
	var pool []section
	l.err = f.eachHeader(headers, func(index uint32, header elfread.RawSection) {
		if !sectionType(header.Type()).ofLane() {
			if len(pool) == cap(pool) {
				pool = make([]section, 0, 256)
			}
			pool = append(pool, sectionOf(index, header.Decode()))
			l.sections = append(l.sections, &pool[len(pool)-1])
		} else if last := len(l.runs) - 1; last >= 0 && l.runs[last].table == header.Link() && l.runs[last].first+l.runs[last].count == index {
			l.runs[last].count++
		} else {
			l.runs = append(l.runs, laneRun{run{index, 1}, header.Link()})
		}
	})
	return l
}

func (f *file) readHeader() (err error) {
	f.header, err = elfread.ReadHeader(f.reader)
	switch {
	case errors.Is(err, elfread.ErrUnsupported) || err == nil && f.header.Shentsize != elfread.SectionSize:
		return errors.New("a CUDA core dump, but not a little-endian 64-bit one")
	case err != nil || elf.Type(f.header.Type) != elf.ET_CORE || elf.Machine(f.header.Machine) != elf.EM_CUDA:
		return errors.New("not a CUDA core dump, or cut off within its first 64 bytes")
	}
	count, names := f.header.SectionCount(f.reader)
	if count > maxSections {
		return fmt.Errorf("it claims %d sections; at most %d are read", count, maxSections)
	}
	if at, need := f.header.Shoff, count*elfread.SectionSize; at == 0 || !f.holds(at, need) {
		if f.cutOff = "cut off at " + terminal.Size(f.size); at != 0 {
			f.cutOff += " of at least " + terminal.Size(max(at+need, at))
		}
		if f.salvage() {
			return nil
		}
		return fmt.Errorf("%s, before the GPU's state, which follows global memory and the code. The job was killed, the disk was full, or "+
			"the driver gave up, as it can with skip_global_memory but without skip_constbank_memory. `gpudbg watch` avoids all three", f.cutOff)
	}
	f.count, f.names = uint32(count), names
	return nil
}

// eachHeader calls visit with each section header of r, which it must not keep.
func (f *file) eachHeader(r run, visit func(index uint32, header elfread.RawSection)) error {
	return f.header.EachSection(f.index, r.first, uint64(r.count), visit)
}

// child returns the section of that type that hangs from a row, or nil.
func (f *file) child(parent rowID, kind sectionType) *section {
	return f.children[childKey{parent, kind}]
}

// laneSections returns the sections that hang from the rows of a lane table.
func (f *file) laneSections(table uint32) (map[childKey]*section, error) {
	sections := map[childKey]*section{}
	for _, r := range f.laneRuns[table] {
		err := f.eachHeader(r, func(index uint32, header elfread.RawSection) {
			if s := sectionOf(index, header.Decode()); s.parent.row < warpSize {
				sections[childKey{s.parent, s.kind}] = &s
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return sections, nil
}

var errOutside = errors.New("it lies outside the file")

func (f *file) holds(offset, size uint64) bool { return offset <= f.size && size <= f.size-offset }

func (f *file) readAt(p []byte, offset uint64) error {
	if !f.holds(offset, uint64(len(p))) {
		return errOutside
	}
	if n, err := f.reader.ReadAt(p, int64(offset)); n < len(p) {
		return err
	}
	return nil
}

// contents returns up to limit leading bytes of a section, and none of a nil one.
func (f *file) contents(s *section, limit uint64) ([]byte, error) {
	if s == nil || s.size == 0 {
		return nil, nil
	}
	if !f.holds(s.offset, s.size) {
		return nil, errOutside
	}
	data := make([]byte, min(s.size, limit))
	if err := f.readAt(data, s.offset); err != nil {
		return nil, err
	}
	return data, nil
}

// text returns the string at an offset in the string table.
func (f *file) text(offset uint64) string {
	text := elfread.String(f.strings, offset)
	return string(text[:min(len(text), 1<<10)])
}
