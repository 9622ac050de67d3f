package elfread

import (
	"debug/elf"
	"errors"
	"io"
	"iter"
	"slices"
)

// maxOffset keeps sums of offsets and sizes from overflowing.
const maxOffset = 1 << 61

func cutOff(err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutOff
	}
	return err
}

// Read returns size bytes, or those that lead and an error.
func Read(r io.Reader, size uint64) (data []byte, err error) {
	for have := 0; uint64(have) < size; have = len(data) {
		step := int(min(size-uint64(have), uint64(max(7*have, 1<<20))))
		data = slices.Grow(data, step)[:have+step]
		if n, err := io.ReadFull(r, data[have:]); err != nil {
			return data[:have+n], cutOff(err)
		}
	}
	return data, nil
}

// ReadAt is Read from an offset on.
func ReadAt(r io.ReaderAt, offset, size uint64) ([]byte, error) {
	if offset > maxOffset || size > maxOffset {
		return nil, ErrCutOff
	}
	return Read(io.NewSectionReader(r, int64(offset), int64(size)), size)
}

// MaxString bounds a name, so that a table without NULs costs no more than its size.
const MaxString = 1 << 16

// String returns the entry at an offset in a string table, or nothing. It is a part of the table.
func String[Table string | []byte](table Table, offset uint64) Table {
	rest := table[min(offset, uint64(len(table))):]
	end := 0
	for end < min(len(rest), MaxString) && rest[end] != 0 {
		end++
	}
	return rest[:end]
}

// Symbol is an entry of a symbol table.
type Symbol struct {
	Name        uint32
	Type        elf.SymType
	Other       uint8
	Section     elf.SectionIndex
	Value, Size uint64
}

// SymbolTable is the contents of a section of symbols.
type SymbolTable []byte

const symbolSize = 24

// Len returns the number of symbols.
func (t SymbolTable) Len() uint32 { return uint32(len(t) / symbolSize) }

// At returns a symbol, or the zero value if there is no such.
func (t SymbolTable) At(index uint32) Symbol {
	if index >= t.Len() {
		return Symbol{}
	}
	b := t[int(index)*symbolSize:]
	return Symbol{le.Uint32(b), elf.ST_TYPE(b[4]), b[5], elf.SectionIndex(le.Uint16(b[6:])), le.Uint64(b[8:]), le.Uint64(b[16:])}
}

// Relocation says what a loader changes.
type Relocation struct {
	Offset       uint64
	Type, Symbol uint32
	Addend       uint64
}

// IsRelocations reports whether the section lists relocations.
func (s *Section) IsRelocations() bool {
	return s.Type == elf.SHT_REL || s.Type == elf.SHT_RELA //nolint:misspell // ELF's own name
}

// Relocations yields the entries of a section that IsRelocations.
func (s *Section) Relocations(contents []byte) iter.Seq[Relocation] {
	const plainSize, addendSize = 16, 8
	size := plainSize + addendSize
	if s.Type == elf.SHT_REL {
		size = plainSize
	}
	return func(yield func(Relocation) bool) {
		for b := contents; len(b) >= size; b = b[size:] {
			r := Relocation{Offset: le.Uint64(b), Type: le.Uint32(b[8:]), Symbol: le.Uint32(b[12:])}
			if size > plainSize {
				r.Addend = le.Uint64(b[plainSize:])
			}
			if !yield(r) {
				return
			}
		}
	}
}
