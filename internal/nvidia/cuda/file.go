package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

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
	// shrinkRecord is our own: see record.go.
	shrinkRecord sectionType = 0x80677075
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

const (
	elfHeaderSize     = 64
	sectionHeaderSize = 64
	machineCUDA       = 190
	// maxSections is ten times what a full H100 makes.
	maxSections = 1 << 24
)

func parseSection(index uint32, header row) section {
	return section{
		index: index, name: header.u32(0), kind: sectionType(header.u32(4)), address: header.address(16),
		offset: header.u64(24), size: header.u64(32), parent: rowID{header.u32(40), header.u32(44)},
		entrySize: uint32(min(header.u64(56), 1<<32-1)),
	}
}

type childKey struct {
	parent rowID
	kind   sectionType
}

// run is some sections in a row.
type run struct{ first, count uint32 }

// file is the tree of a dump's sections. debug/elf is no use here: a full GPU
// makes nearly a million sections, for which it takes 340 MiB. Nearly all belong
// to single lanes, so of those only the place of their headers is kept.
type file struct {
	reader io.ReaderAt
	size   uint64
	header row
	// headers is the offset of the section headers, and count their number.
	headers uint64
	count   uint32
	// names is the index of the section names.
	names uint32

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
	header := row(start)
	return len(start) >= 20 && bytes.HasPrefix(start, []byte(elf.ELFMAG)) &&
		header.u16(16) == uint16(elf.ET_CORE) && header.u16(18) == machineCUDA
}

func openFile(r io.ReaderAt, size int64) (*file, error) {
	f := &file{reader: r, size: uint64(max(size, 0)), children: map[childKey]*section{}, laneRuns: map[uint32][]run{}}
	if err := f.readHeader(); err != nil {
		return nil, err
	}
	var stringSection *section
	var pool []section
	var open struct {
		table uint32
		run
	}
	closeRun := func() {
		if open.count > 0 {
			f.laneRuns[open.table] = append(f.laneRuns[open.table], open.run)
		}
	}
	err := f.eachHeader(run{0, f.count}, func(index uint32, header row) {
		kind := sectionType(binary.LittleEndian.Uint32(header[4:]))
		if kind.ofLane() {
			if table := binary.LittleEndian.Uint32(header[40:]); table != open.table || index != open.first+open.count {
				closeRun()
				open.table, open.run = table, run{first: index}
			}
			open.count++
			return
		}
		if len(pool) == cap(pool) {
			pool = make([]section, 0, 256)
		}
		pool = append(pool, parseSection(index, header))
		switch s := &pool[len(pool)-1]; {
		case kind == globalMemorySection || kind == managedMemorySection:
			f.memory = append(f.memory, *s)
		case kind == stringTable && index != f.names:
			stringSection = s
		default:
			f.children[childKey{s.parent, kind}] = s
		}
	})
	if err != nil {
		return nil, fmt.Errorf("its section headers cannot be read: %w", err)
	}
	closeRun()
	// Without the strings only the GPU's name is lost.
	f.strings, _ = f.contents(stringSection, 16<<20)
	return f, nil
}

func (f *file) readHeader() error {
	f.header = make(row, elfHeaderSize)
	if err := f.readAt(f.header, 0); err != nil || !Recognize(f.header) {
		return errors.New("not a CUDA core dump, or cut off within its first 64 bytes")
	}
	if elf.Class(f.header[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(f.header[elf.EI_DATA]) != elf.ELFDATA2LSB ||
		f.header.u16(58) != sectionHeaderSize {
		return errors.New("a CUDA core dump, but not a little-endian 64-bit one")
	}
	f.headers, f.names = f.header.u64(40), uint32(f.header.u16(62))
	count := uint64(f.header.u16(60))
	if f.headers == 0 {
		return errors.New("a CUDA core dump that was never finished: it has no section headers")
	}
	// Counts that need more than 16 bits are in the first section header.
	first := make(row, sectionHeaderSize)
	if f.readAt(first, f.headers) == nil {
		if count == 0 {
			count = first.u64(32)
		}
		if f.names == uint32(elf.SHN_XINDEX) {
			f.names = first.u32(40)
		}
	}
	if count > maxSections {
		return fmt.Errorf("it claims %d sections; at most %d are read", count, maxSections)
	}
	if need := max(count, 1) * sectionHeaderSize; f.headers > f.size || need > f.size-f.headers {
		return fmt.Errorf("cut off at %s of at least %s (disk full, or killed while dumping?): "+
			"a CUDA dump keeps its index at the end, so nothing can be read. A lightweight dump is quicker to write: "+
			"set CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory", terminal.Size(f.size), terminal.Size(max(f.headers+need, f.headers)))
	}
	f.count = uint32(count)
	return nil
}

// eachHeader calls visit with each section header of r, which it must not keep.
func (f *file) eachHeader(r run, visit func(index uint32, header row)) error {
	// A buffer that stays in the processor's cache is faster than a larger one.
	buffer := make([]byte, min(r.count, 2048)*sectionHeaderSize)
	for index, end := r.first, r.first+r.count; index < end; {
		chunk := buffer[:min(uint32(len(buffer)), (end-index)*sectionHeaderSize)]
		if err := f.readAt(chunk, f.headers+uint64(index)*sectionHeaderSize); err != nil {
			return err
		}
		for ; len(chunk) > 0; chunk, index = chunk[sectionHeaderSize:], index+1 {
			visit(index, chunk[:sectionHeaderSize])
		}
	}
	return nil
}

// child returns the section of that type that hangs from a row, or nil.
func (f *file) child(parent rowID, kind sectionType) *section {
	return f.children[childKey{parent, kind}]
}

// laneSections returns the sections that hang from the rows of a lane table.
func (f *file) laneSections(table uint32) (map[childKey]*section, error) {
	sections := map[childKey]*section{}
	for _, r := range f.laneRuns[table] {
		err := f.eachHeader(r, func(index uint32, header row) {
			if s := parseSection(index, header); s.parent.row < warpSize {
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
func (f *file) text(offset uint64) string { return cString(f.strings, offset, 1<<10) }

func cString(table []byte, offset uint64, limit int) string {
	if offset >= uint64(len(table)) {
		return ""
	}
	rest := table[offset:]
	text, _, _ := bytes.Cut(rest[:min(len(rest), limit)], []byte{0})
	return string(text)
}
