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

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// MaxObjectSize bounds a code object, and each of its sections when unpacked.
const MaxObjectSize = 512 << 20

var errNotCodeObject = errors.New("not a GPU code object")

var le = binary.LittleEndian

// layout is an ELF file's headers.
type layout struct {
	machine  elf.Machine
	segments []elfread.Segment
	sections []elfread.Section
	// nameSection is the index of the section that names the others.
	nameSection uint32
}

// readLayout reads the headers. A loaded copy has no section headers to read.
func readLayout(r io.ReaderAt, withSections bool) (*layout, error) {
	start, err := elfread.ReadAt(r, 0, elfread.HeaderSize)
	if err != nil {
		return nil, err
	}
	header, err := elfread.ParseHeader(start)
	l := &layout{machine: elf.Machine(header.Machine)}
	if err != nil || dialects[l.machine] == nil {
		return nil, errNotCodeObject
	}
	// A cubin's program headers are of no use, so damage to them costs nothing.
	if l.segments, err = header.Segments(r); err != nil && l.machine != elf.EM_CUDA {
		return nil, err
	}
	if withSections {
		l.sections, l.nameSection, err = header.Sections(r)
		return l, err
	}
	return l, nil
}

// ranges returns the sorted addresses of all that is loaded, or of code alone.
func (l *layout) ranges(codeOnly bool) (all []wave.Range) {
	if l.machine == elf.EM_CUDA {
		// Only code sections have addresses, and those never loaded stay at 0.
		for i := range l.sections {
			if s := &l.sections[i]; s.IsCode() && s.Address != 0 {
				all = append(all, wave.RangeOf(wave.Address(s.Address), s.Size))
			}
		}
	} else {
		for _, s := range l.segments {
			if s.Type == elf.PT_LOAD && (!codeOnly || s.Flags&elf.PF_X != 0) {
				all = append(all, wave.RangeOf(wave.Address(s.Address), s.MemorySize))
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
	// names is the table of the sections' names.
	names string
}

func parseELF(data []byte) (*elfFile, error) {
	l, err := readLayout(bytes.NewReader(data), true)
	if err != nil {
		return nil, err
	}
	f := &elfFile{layout: l, data: data}
	f.names = string(f.linked(l.nameSection))
	return f, nil
}

// slice returns a part of the file, or nil if it is not all there.
func (f *elfFile) slice(offset, size uint64) []byte { return cursor.At(f.data, offset).Bytes(size) }

// bytesOf returns a section's bytes as they lie in the file.
func (f *elfFile) bytesOf(s *elfread.Section) []byte {
	if s.Type == elf.SHT_NOBITS {
		return nil
	}
	return f.slice(s.Offset, s.Size)
}

func (f *elfFile) linked(index uint32) []byte {
	if uint64(index) >= uint64(len(f.sections)) {
		return nil
	}
	return f.bytesOf(&f.sections[index])
}

// section returns the plain contents of the section of that name, or nil.
func (f *elfFile) section(name string) []byte {
	i := slices.IndexFunc(f.sections, func(s elfread.Section) bool { return elfread.String(f.names, uint64(s.Name)) == name })
	if i < 0 {
		return nil
	}
	data := f.bytesOf(&f.sections[i])
	if f.sections[i].Flags&elf.SHF_COMPRESSED != 0 {
		return uncompressSection(data)
	}
	return data
}

// Debug info shrinks about five times; far more is a bomb.
const maxRatio = 256

func uncompressSection(data []byte) []byte {
	const compressionHeaderSize = 24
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
			if s := &f.sections[i]; s.IsCode() && s.Address != 0 && addr-s.Address < s.Size {
				return cursor.At(f.bytesOf(s), addr-s.Address).Rest()
			}
		}
		return nil
	}
	for _, s := range f.segments {
		if s.Type == elf.PT_LOAD && addr-s.Address < s.FileSize {
			return cursor.At(f.slice(s.Offset, s.FileSize), addr-s.Address).Rest()
		}
	}
	return nil
}

// readStream reads size bytes, or those that lead and an error.
func readStream(r io.Reader, size uint64) ([]byte, error) {
	if size > MaxObjectSize {
		return nil, fmt.Errorf("%s is over the limit of %s", terminal.Size(size), terminal.Size(MaxObjectSize))
	}
	return elfread.Read(r, size)
}
