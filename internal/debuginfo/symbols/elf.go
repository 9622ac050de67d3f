package symbols

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// debug/elf refuses Triton's cubins for their version, cannot read a loaded copy,
// and decodes every symbol before it gives one. So the few structures are read here.

// MaxObjectSize bounds a code object, and each of its sections when unpacked.
const MaxObjectSize = 512 << 20

const (
	headerSize  = 64
	segmentSize = 56
	sectionSize = 64
	symbolSize  = 24
	relaSize    = 24
)

var errNotCodeObject = errors.New("not a GPU code object")

var le = binary.LittleEndian

type segment struct {
	kind                elf.ProgType
	flags               elf.ProgFlag
	offset, addr        uint64
	fileSize, totalSize uint64
}

type section struct {
	name               string
	nameOffset         uint32
	kind               elf.SectionType
	flags              elf.SectionFlag
	addr, offset, size uint64
	link, info         uint32
}

func (s *section) isCode() bool { return s.flags&elf.SHF_EXECINSTR != 0 && s.size != 0 }

// layout is an ELF file's headers.
type layout struct {
	machine  elf.Machine
	flags    uint32
	segments []segment
	sections []section
	// nameSection is the index of the section that names the others.
	nameSection uint32
}

// readLayout reads the headers. A loaded copy has no section headers to read.
func readLayout(r io.ReaderAt, withSections bool) (*layout, error) {
	h, err := readUpTo(r, 0, headerSize)
	if err != nil {
		return nil, err
	}
	l := &layout{machine: elf.Machine(le.Uint16(h[18:])), flags: le.Uint32(h[48:]), nameSection: uint32(le.Uint16(h[62:]))}
	if string(h[:6]) != elf.ELFMAG+"\x02\x01" || l.machine != elf.EM_AMDGPU && l.machine != elf.EM_CUDA {
		return nil, errNotCodeObject
	}
	table, err := readUpTo(r, le.Uint64(h[32:]), uint64(le.Uint16(h[56:]))*segmentSize)
	// A cubin's program headers are of no use, so damage to them costs nothing.
	if err != nil && l.machine == elf.EM_AMDGPU {
		return nil, err
	}
	for ; len(table) >= segmentSize; table = table[segmentSize:] {
		l.segments = append(l.segments, segment{
			kind: elf.ProgType(le.Uint32(table)), flags: elf.ProgFlag(le.Uint32(table[4:])),
			offset: le.Uint64(table[8:]), addr: le.Uint64(table[16:]),
			fileSize: le.Uint64(table[32:]), totalSize: le.Uint64(table[40:]),
		})
	}
	if offset := le.Uint64(h[40:]); withSections && offset != 0 {
		return l, l.readSections(r, offset, uint64(le.Uint16(h[60:])))
	}
	return l, nil
}

func (l *layout) readSections(r io.ReaderAt, offset, count uint64) error {
	if count == 0 { // too many for the header's fields, so section 0 has them
		first, err := readUpTo(r, offset, sectionSize)
		if err != nil {
			return err
		}
		count = min(le.Uint64(first[32:]), MaxObjectSize)
		if l.nameSection == uint32(elf.SHN_XINDEX) {
			l.nameSection = le.Uint32(first[40:])
		}
	}
	table, err := readUpTo(r, offset, count*sectionSize)
	if err != nil {
		return err
	}
	l.sections = make([]section, count)
	for i := range l.sections {
		b := table[i*sectionSize:]
		l.sections[i] = section{
			nameOffset: le.Uint32(b), kind: elf.SectionType(le.Uint32(b[4:])), flags: elf.SectionFlag(le.Uint64(b[8:])),
			addr: le.Uint64(b[16:]), offset: le.Uint64(b[24:]), size: le.Uint64(b[32:]),
			link: le.Uint32(b[40:]), info: le.Uint32(b[44:]),
		}
	}
	return nil
}

// ranges returns the sorted addresses of all that is loaded, or of code alone.
func (l *layout) ranges(codeOnly bool) (all []wave.Range) {
	if l.machine == elf.EM_CUDA {
		// Only code sections have addresses, and those never loaded stay at 0.
		for i := range l.sections {
			if s := &l.sections[i]; s.isCode() && s.addr != 0 {
				all = append(all, wave.RangeOf(wave.Address(s.addr), s.size))
			}
		}
	} else {
		for _, s := range l.segments {
			if s.kind == elf.PT_LOAD && (!codeOnly || s.flags&elf.PF_X != 0) {
				all = append(all, wave.RangeOf(wave.Address(s.addr), s.totalSize))
			}
		}
	}
	slices.SortFunc(all, byStart)
	return all
}

// elfFile is a whole file in memory.
type elfFile struct {
	*layout
	data []byte
}

func parseELF(data []byte) (*elfFile, error) {
	l, err := readLayout(bytes.NewReader(data), true)
	if err != nil {
		return nil, err
	}
	f := &elfFile{l, data}
	names := string(f.linked(l.nameSection))
	for i := range l.sections {
		l.sections[i].name = stringAt(names, uint64(l.sections[i].nameOffset))
	}
	return f, nil
}

// slice returns a part of the file, or nil if it is not all there.
func (f *elfFile) slice(offset, size uint64) []byte { return cursor.At(f.data, offset).Bytes(size) }

// bytesOf returns a section's bytes as they lie in the file.
func (f *elfFile) bytesOf(s *section) []byte {
	if s.kind == elf.SHT_NOBITS {
		return nil
	}
	return f.slice(s.offset, s.size)
}

func (f *elfFile) linked(index uint32) []byte {
	if uint64(index) >= uint64(len(f.sections)) {
		return nil
	}
	return f.bytesOf(&f.sections[index])
}

// section returns the plain contents of the section of that name, or nil.
func (f *elfFile) section(name string) []byte {
	i := slices.IndexFunc(f.sections, func(s section) bool { return s.name == name })
	if i < 0 {
		return nil
	}
	data := f.bytesOf(&f.sections[i])
	if f.sections[i].flags&elf.SHF_COMPRESSED != 0 {
		return uncompressSection(data)
	}
	return data
}

func uncompressSection(data []byte) []byte {
	const (
		compressionHeaderSize = 24
		// Debug info shrinks about five times; far more is a bomb.
		maxRatio = 256
	)
	if len(data) < compressionHeaderSize {
		return nil
	}
	open := unpack.NewReader
	if elf.CompressionType(le.Uint32(data)) == elf.COMPRESS_ZLIB {
		open = zlib.NewReader
	}
	size := le.Uint64(data[8:])
	r, err := open(bytes.NewReader(data[compressionHeaderSize:]))
	if err != nil || size > maxRatio*uint64(len(data)) {
		return nil
	}
	defer r.Close()
	plain, _ := readStream(r, size)
	return plain
}

// at returns the file's bytes from an address to the end of its segment or section.
func (f *elfFile) at(addr uint64) []byte {
	if f.machine == elf.EM_CUDA {
		for i := range f.sections {
			if s := &f.sections[i]; s.isCode() && s.addr != 0 && addr-s.addr < s.size {
				return cursor.At(f.bytesOf(s), addr-s.addr).Rest()
			}
		}
		return nil
	}
	for _, s := range f.segments {
		if s.kind == elf.PT_LOAD && addr-s.addr < s.fileSize {
			return cursor.At(f.slice(s.offset, s.fileSize), addr-s.addr).Rest()
		}
	}
	return nil
}

// maxNameLength bounds a name, so that a table without NULs costs no more than its size.
const maxNameLength = 1 << 16

func stringAt(table string, offset uint64) string {
	if offset >= uint64(len(table)) {
		return ""
	}
	name, _, _ := strings.Cut(table[offset:min(uint64(len(table)), offset+maxNameLength)], "\x00")
	return name
}

func readUpTo(r io.ReaderAt, offset, size uint64) ([]byte, error) {
	if offset > 1<<62 {
		return nil, errCutOff
	}
	return readStream(io.NewSectionReader(r, int64(offset), int64(min(size, MaxObjectSize))), size)
}

var errCutOff = errors.New("cut off")

// readStream reads size bytes, or those that lead and an error. It allocates
// only as bytes arrive, since the size is a claim.
func readStream(r io.Reader, size uint64) ([]byte, error) {
	if size > MaxObjectSize {
		return nil, fmt.Errorf("%s is over the limit of %s", terminal.Size(size), terminal.Size(MaxObjectSize))
	}
	var data []byte
	for have := 0; have < int(size); have = len(data) {
		step := min(int(size)-have, max(7*have, 1<<20))
		data = slices.Grow(data, step)[:have+step]
		if n, err := io.ReadFull(r, data[have:]); err != nil {
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = errCutOff
			}
			return data[:have+n], err
		}
	}
	return data, nil
}
