package corefile

import (
	"debug/elf"
	"io"

	"gpudbg/internal/store/sparse"
)

// Gap returns the padding that the runtime's headers put between the note and the
// first load. The runtime does not write it to a pipe, so in a piped file every
// load's bytes come this much earlier than its header says.
func (h *Headers) Gap() int64 {
	if h.Machine() != elf.EM_AMDGPU || len(h.Notes) != 1 || len(h.Loads) == 0 || !h.Loads[0].FromRuntime {
		return 0
	}
	const alignment = 16
	if gap := h.Loads[0].Offset - (h.Notes[0].Offset + h.Notes[0].Size); gap > 0 && gap < alignment {
		return gap
	}
	return 0
}

// Piping is what is known of whether a file went through a pipe.
type Piping int

// The answers.
const (
	NotPiped Piping = iota
	Piped
	// MaybePiped is a cut-off file that holds no sign either way.
	MaybePiped
)

// DetectPiping tells whether the runtime wrote this file through a pipe.
func (h *Headers) DetectPiping(r io.ReaderAt, size int64) Piping {
	gap, length := h.Gap(), h.Length()
	if gap == 0 || size >= length {
		return NotPiped
	}
	var buffer [16]byte
	padding := buffer[:gap]
	if n, _ := r.ReadAt(padding, h.Loads[0].Offset-gap); n < len(padding) {
		return NotPiped // no load has any bytes
	} else if !sparse.IsZero(padding) {
		return Piped
	}
	// Loaded code starts with its ELF header.
	isCode := func(offset int64) bool {
		n, _ := r.ReadAt(buffer[:len(elf.ELFMAG)], offset)
		return string(buffer[:n]) == elf.ELFMAG
	}
	for _, s := range h.Loads {
		switch {
		case s.Offset > size:
		case isCode(s.Offset):
			return NotPiped
		case isCode(s.Offset - gap):
			return Piped
		}
	}
	// At the core size limit the runtime drops whole segments.
	for _, s := range h.Loads {
		switch size {
		case s.Offset + s.Size:
			return NotPiped
		case s.Offset + s.Size - gap:
			return Piped
		}
	}
	return MaybePiped
}

// RemoveGap moves the loads to where a piped file has them.
func (h *Headers) RemoveGap() {
	gap := h.Gap()
	for i := range h.Loads {
		h.Loads[i].Offset = max(h.Loads[i].Offset-gap, 0)
	}
}
