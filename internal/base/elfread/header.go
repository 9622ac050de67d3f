// Package elfread decodes the structures of a 64-bit little-endian ELF file, and
// knows nothing of what they mean.
//
// debug/elf refuses a file whose tables are cut off and Triton's cubins for their
// version, cannot read a pipe or a loaded copy, and takes 340 MiB for the million
// sections of a full GPU's dump. Here a count or size is only a claim: it costs
// memory as bytes arrive, and what leads a cut-off table is still given.
package elfread

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
)

// The sizes of the structures.
const (
	HeaderSize  = 64
	SegmentSize = 56
	SectionSize = 64
	// IdentitySize is how much of a header Identify needs.
	IdentitySize = 20
)

// The reasons for refusing a file.
var (
	ErrNotELF      = errors.New("it is not an ELF file")
	ErrUnsupported = errors.New("it is not of a 64-bit little-endian machine")
	ErrCutOff      = errors.New("cut off")
)

var le = binary.LittleEndian

// Header is the start of a file.
type Header struct{ elf.Header64 }

// Identify returns the type and machine of a file that starts with these bytes, or zeros.
func Identify(start []byte) (elf.Type, elf.Machine) {
	if len(start) < IdentitySize || !bytes.HasPrefix(start, []byte(elf.ELFMAG)) {
		return elf.ET_NONE, elf.EM_NONE
	}
	return elf.Type(le.Uint16(start[16:])), elf.Machine(le.Uint16(start[18:]))
}

// ParseHeader decodes a file's first bytes.
func ParseHeader(start []byte) (h Header, err error) {
	if !bytes.HasPrefix(start, []byte(elf.ELFMAG)) {
		return h, ErrNotELF
	}
	if _, err := binary.Decode(start, le, &h.Header64); err != nil {
		return h, ErrCutOff
	}
	if elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(h.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return h, ErrUnsupported
	}
	return h, nil
}

// ReadHeader reads and decodes a file's first bytes.
func ReadHeader(r io.ReaderAt) (Header, error) {
	start, err := ReadAt(r, 0, HeaderSize)
	if err != nil {
		return Header{}, err
	}
	return ParseHeader(start)
}

// Segment is a program header.
type Segment struct {
	Type                      elf.ProgType
	Flags                     elf.ProgFlag
	Offset, Address, Physical uint64
	FileSize, MemorySize      uint64
	Align                     uint64
}

// manySegments in e_phnum says that the real count is in section 0 (PN_XNUM).
const manySegments = 0xffff

// SegmentCount returns the number of program headers. Linux puts one of 65,535 or
// more at the very end of a core, but the first segment's contents start right
// after the table, which tells the same of a file that is cut off or a stream.
func (h *Header) SegmentCount(r io.ReaderAt) uint64 {
	if h.Phnum != manySegments {
		return uint64(h.Phnum)
	}
	if first, ok := h.firstSection(r); ok {
		return uint64(first.Info)
	}
	if first, err := ReadAt(r, h.Phoff, SegmentSize); err == nil {
		if offset := le.Uint64(first[8:]); offset > h.Phoff {
			return max((offset-h.Phoff)/SegmentSize, manySegments)
		}
	}
	return manySegments
}

// EachSegment calls visit with each of the first count program headers that can be read.
func (h *Header) EachSegment(r io.ReaderAt, count uint64, visit func(index uint32, s Segment)) error {
	return eachEntry(r, h.Phoff, SegmentSize, 0, count, func(index uint32, b []byte) {
		visit(index, Segment{
			Type: elf.ProgType(le.Uint32(b)), Flags: elf.ProgFlag(le.Uint32(b[4:])),
			Offset: le.Uint64(b[8:]), Address: le.Uint64(b[16:]), Physical: le.Uint64(b[24:]),
			FileSize: le.Uint64(b[32:]), MemorySize: le.Uint64(b[40:]), Align: le.Uint64(b[48:]),
		})
	})
}

// Segments returns the program headers of a program or library, or with an error those that lead.
func (h *Header) Segments(r io.ReaderAt) (segments []Segment, err error) {
	err = h.EachSegment(r, uint64(h.Phnum), func(_ uint32, s Segment) { segments = append(segments, s) })
	return segments, err
}

// Section is a section header.
type Section struct {
	// Name is an offset in the section that holds the names.
	Name                  uint32
	Type                  elf.SectionType
	Flags                 elf.SectionFlag
	Address, Offset, Size uint64
	Link, Info            uint32
	Align, EntrySize      uint64
}

// IsCode reports whether the section holds instructions.
func (s *Section) IsCode() bool { return s.Flags&elf.SHF_EXECINSTR != 0 && s.Size != 0 }

// RawSection is a section header as it lies in the file, for those who skip most of a million.
type RawSection []byte

// Type returns the field of that name.
func (b RawSection) Type() elf.SectionType { return elf.SectionType(le.Uint32(b[4:])) }

// Link returns the field of that name.
func (b RawSection) Link() uint32 { return le.Uint32(b[40:]) }

// Decode returns all the fields.
func (b RawSection) Decode() Section {
	return Section{
		Name: le.Uint32(b), Type: b.Type(), Flags: elf.SectionFlag(le.Uint64(b[8:])),
		Address: le.Uint64(b[16:]), Offset: le.Uint64(b[24:]), Size: le.Uint64(b[32:]),
		Link: b.Link(), Info: le.Uint32(b[44:]), Align: le.Uint64(b[48:]), EntrySize: le.Uint64(b[56:]),
	}
}

func (h *Header) firstSection(r io.ReaderAt) (Section, bool) {
	b, err := ReadAt(r, h.Shoff, SectionSize)
	if h.Shoff == 0 || err != nil {
		return Section{}, false
	}
	return RawSection(b).Decode(), true
}

// SectionCount returns the number of section headers, and the index of the section
// that names them. Either is in the first header if it needs more than 16 bits.
func (h *Header) SectionCount(r io.ReaderAt) (count uint64, names uint32) {
	count, names = uint64(h.Shnum), uint32(h.Shstrndx)
	if h.Shoff == 0 {
		return 0, 0
	}
	if count == 0 {
		first, _ := h.firstSection(r)
		count = max(first.Size, 1)
	}
	if names == uint32(elf.SHN_XINDEX) {
		first, _ := h.firstSection(r)
		names = first.Link
	}
	return count, names
}

// EachSection calls visit with count section headers from first on. It must not keep their bytes.
func (h *Header) EachSection(r io.ReaderAt, first uint32, count uint64, visit func(index uint32, s RawSection)) error {
	return eachEntry(r, h.Shoff, SectionSize, first, count, visit)
}

// maxSections is far above what the largest library has.
const maxSections = 1 << 20

// Sections returns the section headers of a program or library, and the index of the one with their names.
func (h *Header) Sections(r io.ReaderAt) (sections []Section, names uint32, err error) {
	count, names := h.SectionCount(r)
	sections = make([]Section, 0, min(count, 1<<14))
	err = h.EachSection(r, 0, min(count, maxSections), func(_ uint32, s RawSection) { sections = append(sections, s.Decode()) })
	return sections, names, err
}

func eachEntry[Entry ~[]byte](r io.ReaderAt, table, size uint64, first uint32, count uint64, visit func(uint32, Entry)) error {
	// A buffer that stays in the processor's cache is faster than a larger one.
	buffer := make([]byte, min(count, 2048)*size)
	for index, end := uint64(first), uint64(first)+count; index < end; {
		if table > maxOffset {
			return ErrCutOff
		}
		chunk := buffer[:min(uint64(len(buffer)), (end-index)*size)]
		n, err := r.ReadAt(chunk, int64(table+index*size))
		for rest := chunk[:n]; uint64(len(rest)) >= size; rest, index = rest[size:], index+1 {
			visit(uint32(index), rest[:size])
		}
		if n < len(chunk) {
			return cutOff(err)
		}
	}
	return nil
}
