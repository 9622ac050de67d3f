// Package wavelist prints all that a snapshot holds: GPUs, queues, dispatches and
// waves, as text or JSON. It draws no conclusions.
package wavelist

import (
	"crypto/sha256"
	"encoding/hex"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// Options says what to add to a listing.
type Options struct {
	Registers, LDS bool
	// All lifts the limits that keep text to one screen.
	All     bool
	Palette terminal.Palette
	Width   int
}

// ldsHasher remembers the last workgroup, whose waves come together.
type ldsHasher struct {
	group *wave.Workgroup
	hash  wave.Optional[string]
}

func (h *ldsHasher) of(w *wave.Wave) wave.Optional[string] {
	if w.Workgroup != h.group {
		h.group, h.hash = w.Workgroup, wave.Optional[string]{}
		lds := make([]byte, w.Workgroup.LocalSize)
		if _, err := w.ReadAt(lds, wave.Local, 0, 0); err == nil {
			sum := sha256.Sum256(lds)
			h.hash = wave.Known(hex.EncodeToString(sum[:]))
		}
	}
	return h.hash
}
