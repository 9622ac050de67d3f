// Package corefile reads the ELF container of a core dump: its segments and notes,
// and the Linux notes that describe a process. It knows the faults of the ROCm
// runtime's writer, but nothing of waves.
//
// debug/elf is not used because it refuses a file whose segments or section table
// are cut off, and cannot read a pipe.
package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"gpudbg/wave"
)

const (
	// HeaderSize is the size of an ELF64 header.
	HeaderSize        = 64
	programHeaderSize = 56
	// manySegments in e_phnum says that the real count is in section 0 (PN_XNUM).
	manySegments = 0xffff
	// maxSegments is four times the largest vm.max_map_count that distributions set.
	maxSegments = 1 << 22
	// droppedMark, "DROPPED1", goes in p_paddr, which has no use in a core.
	droppedMark = 0x31444550504f5244
	// maxOffset keeps sums of offsets and sizes from overflowing.
	maxOffset = math.MaxInt64 / 4

	tarMagic, tarMagicAt = "ustar", 257
)

// ErrNotCore is wrapped by the error for a file that is something else.
var ErrNotCore = errors.New("not a core dump")

// ErrEmpty is the error for a file without a byte.
var ErrEmpty = fmt.Errorf("is empty (core size limit 0, or a full disk?), so %w", ErrNotCore)

// ErrBadHeader is the error for a core whose list of segments cannot be found.
var ErrBadHeader = errors.New("its ELF header is damaged")

// ParseHeader checks a file's first bytes, and says what it is if it is no core.
func ParseHeader(head []byte) (elf.Header64, error) {
	var h elf.Header64
	switch {
	case len(head) == 0:
		return h, ErrEmpty
	case !bytes.HasPrefix(head, []byte(elf.ELFMAG)) && bytes.HasPrefix(head[min(len(head), tarMagicAt):], []byte(tarMagic)):
		return h, fmt.Errorf("%w: it is a tar archive; unpack it first", ErrNotCore)
	case !bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		return h, fmt.Errorf("%w: it is not an ELF file", ErrNotCore)
	}
	if _, err := binary.Decode(head, binary.LittleEndian, &h); err != nil {
		return h, fmt.Errorf("cut off after %d bytes, inside its ELF header", len(head))
	}
	switch {
	case elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(h.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return h, fmt.Errorf("%w of a 64-bit little-endian machine", ErrNotCore)
	case elf.Type(h.Type) != elf.ET_CORE:
		return h, fmt.Errorf("%w: it is a program, library or code object, which a dump finds by itself or through --search-path", ErrNotCore)
	}
	return h, nil
}

// Segment is a program header.
type Segment struct {
	wave.Range
	Flags elf.ProgFlag
	// Offset and Size say where the header puts the bytes. The file may end before that.
	Offset, Size int64
	// FromRuntime is true for a segment that the ROCm runtime wrote. Its Flags have been translated.
	FromRuntime bool
	// Dropped is true if `gpucore collect` had no room for its bytes.
	Dropped bool
	// headerAt is the offset of the program header.
	headerAt int64
}

// Headers is what comes before a core's contents.
type Headers struct {
	Header       elf.Header64
	Notes, Loads []Segment
	// Blank counts headers that are all zeros or make no sense. Old runtimes leave
	// them so for segments that did not fit the core size limit.
	Blank int
	// End is the offset after the last program header.
	End int64
}

// Machine returns the file's machine type.
func (h *Headers) Machine() elf.Machine { return elf.Machine(h.Header.Machine) }

// ReadHeaders reads the ELF header and the program headers.
func ReadHeaders(r io.ReaderAt) (*Headers, error) {
	var head [tarMagicAt + len(tarMagic)]byte
	n, err := r.ReadAt(head[:], 0)
	if n < HeaderSize && !errors.Is(err, io.EOF) {
		return nil, err
	}
	h := new(Headers)
	if h.Header, err = ParseHeader(head[:n]); err != nil {
		return nil, err
	}
	count := int64(h.Header.Phnum)
	if count == manySegments {
		count = extendedCount(r, &h.Header)
	}
	if count > 0 && (h.Header.Phentsize != programHeaderSize || h.Header.Phoff > maxOffset) || count > maxSegments {
		return nil, ErrBadHeader
	}
	h.End = int64(h.Header.Phoff) + count*programHeaderSize
	// Reading in steps keeps a false count from costing memory.
	buffer := make([]byte, programHeaderSize*min(count, 1024))
	for at := int64(h.Header.Phoff); at < h.End; at += int64(len(buffer)) {
		chunk := buffer[:min(int64(len(buffer)), h.End-at)]
		if n, _ := r.ReadAt(chunk, at); n < len(chunk) {
			return nil, fmt.Errorf("cut off after %d bytes, inside its list of %d segments", at+int64(n), count)
		}
		for next := 0; next < len(chunk); next += programHeaderSize {
			h.add(chunk[next:], at+int64(next))
		}
	}
	return h, nil
}

// extendedCount finds the number of segments when there are 65,535 or more. Linux
// puts it at the very end of the file, but the first segment's contents start
// right after the table, which tells the same of a file that is cut off or a stream.
func extendedCount(r io.ReaderAt, h *elf.Header64) int64 {
	var word [8]byte
	const infoInSection, offsetInProgram = 44, 8
	if h.Shoff != 0 && h.Shoff <= maxOffset {
		if n, _ := r.ReadAt(word[:4], int64(h.Shoff)+infoInSection); n == 4 {
			return int64(binary.LittleEndian.Uint32(word[:]))
		}
	}
	if n, _ := r.ReadAt(word[:], int64(min(h.Phoff, maxOffset))+offsetInProgram); n == len(word) {
		if count := (binary.LittleEndian.Uint64(word[:]) - h.Phoff) / programHeaderSize; count >= manySegments && count <= maxSegments {
			return int64(count)
		}
	}
	return manySegments
}

func (h *Headers) add(raw []byte, at int64) {
	le := binary.LittleEndian
	kind, flags := elf.ProgType(le.Uint32(raw)), le.Uint32(raw[4:])
	offset, address, size, memorySize, align := le.Uint64(raw[8:]), le.Uint64(raw[16:]), le.Uint64(raw[32:]), le.Uint64(raw[40:]), le.Uint64(raw[48:])
	s := Segment{Range: wave.RangeOf(wave.Address(address), memorySize), Flags: elf.ProgFlag(flags), Offset: int64(offset), Size: int64(size)}
	s.Dropped, s.headerAt = size == 0 && le.Uint64(raw[24:]) == droppedMark, at
	switch {
	case offset > maxOffset || size > maxOffset:
		h.Blank++
	case kind == elf.PT_NOTE:
		h.Notes = append(h.Notes, s)
	case kind == elf.PT_LOAD && size <= s.Range.Size():
		// The runtime writes a shift as the alignment, and section flags as the flags.
		const runtimeAlignment = 4
		if s.FromRuntime = align == runtimeAlignment; s.FromRuntime {
			s.Flags = elf.PF_R
			if elf.SectionFlag(flags)&elf.SHF_WRITE != 0 {
				s.Flags |= elf.PF_W
			}
		}
		h.Loads = append(h.Loads, s)
	case kind == elf.PT_NULL || kind == elf.PT_LOAD:
		h.Blank++
	}
}

// Length returns the size that the headers give the file.
func (h *Headers) Length() int64 {
	end := h.End
	for _, segments := range [][]Segment{h.Notes, h.Loads} {
		for _, s := range segments {
			if s.Size > 0 {
				end = max(end, s.Offset+s.Size)
			}
		}
	}
	return end
}

// Rewrite stores a load's Offset, Size and Dropped in its program header.
func (s *Segment) Rewrite(w io.WriterAt) error {
	fields := [...]uint64{uint64(s.Offset), uint64(s.Start), 0, uint64(s.Size)}
	if s.Dropped {
		fields[2], fields[3] = droppedMark, 0
	}
	const firstField = 8
	return binary.Write(io.NewOffsetWriter(w, s.headerAt+firstField), binary.LittleEndian, fields)
}
