// Package corefile reads the ELF container of a core dump: its segments and notes,
// and the Linux notes that describe a process. It knows the faults of the ROCm
// runtime's writer, but nothing of waves.
package corefile

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

const (
	// maxSegments is four times the largest vm.max_map_count that distributions set.
	maxSegments = 1 << 22
	// droppedMark, "DROPPED1", goes in p_paddr, which has no use in a core.
	droppedMark = 0x31444550504f5244
	// maxOffset keeps sums of offsets and sizes from overflowing.
	maxOffset = math.MaxInt64 / 4
)

// ErrNotCore is wrapped by the error for a file that is something else.
var ErrNotCore = errors.New("not a core dump")

// ErrEmpty is the error for a file without a byte.
var ErrEmpty = fmt.Errorf("is empty (core size limit 0, or a full disk?), so %w", ErrNotCore)

// ErrBadHeader is the error for a core whose list of segments cannot be found.
var ErrBadHeader = errors.New("its ELF header is damaged")

// ParseHeader checks a file's first bytes, and says what it is if it is no core.
func ParseHeader(head []byte) (elfread.Header, error) {
	h, err := elfread.ParseHeader(head)
	switch {
	case len(head) == 0:
		return h, ErrEmpty
	case errors.Is(err, elfread.ErrCutOff):
		return h, fmt.Errorf("cut off after %d bytes, inside its ELF header", len(head))
	case err != nil:
		return h, fmt.Errorf("%w: %w", ErrNotCore, err)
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
	Header       elfread.Header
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
	var head [elfread.HeaderSize]byte
	n, err := r.ReadAt(head[:], 0)
	if n < elfread.HeaderSize && !errors.Is(err, io.EOF) {
		return nil, err
	}
	h := new(Headers)
	if h.Header, err = ParseHeader(head[:n]); err != nil {
		return nil, err
	}
	count := h.Header.SegmentCount(r)
	if count > 0 && (h.Header.Phentsize != elfread.SegmentSize || h.Header.Phoff > maxOffset) || count > maxSegments {
		return nil, ErrBadHeader
	}
	h.End, h.Loads = int64(h.Header.Phoff), make([]Segment, 0, min(count, 1<<12))
	if h.Header.EachSegment(r, count, h.add) != nil {
		rest, _ := elfread.ReadAt(r, uint64(h.End), elfread.SegmentSize)
		return nil, fmt.Errorf("cut off after %d bytes, inside its list of %d segments", h.End+int64(len(rest)), count)
	}
	return h, nil
}

func (h *Headers) add(_ uint32, p elfread.Segment) {
	s := Segment{Range: wave.RangeOf(wave.Address(p.Address), p.MemorySize), Flags: p.Flags, Offset: int64(p.Offset), Size: int64(p.FileSize)}
	s.Dropped, s.headerAt = p.FileSize == 0 && p.Physical == droppedMark, h.End
	h.End += elfread.SegmentSize
	switch {
	case p.Offset > maxOffset || p.FileSize > maxOffset:
		h.Blank++
	case p.Type == elf.PT_NOTE:
		h.Notes = append(h.Notes, s)
	case p.Type == elf.PT_LOAD && p.FileSize <= s.Range.Size():
		// The runtime writes a shift as the alignment, and section flags as the flags.
		const runtimeAlignment = 4
		if s.FromRuntime = p.Align == runtimeAlignment; s.FromRuntime {
			s.Flags = elf.PF_R
			if elf.SectionFlag(p.Flags)&elf.SHF_WRITE != 0 {
				s.Flags |= elf.PF_W
			}
		}
		h.Loads = append(h.Loads, s)
	case p.Type == elf.PT_NULL || p.Type == elf.PT_LOAD:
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
