package isa

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"

	"gpudbg/internal/amd/isa/layout"
)

// recent holds instructions that have been decoded. Unwinding, replay and the interpreter
// go over the same code, and so do all the dumps of a job.
var recent [1 << recentBits]atomic.Pointer[decoded]

const recentBits = 13

type decoded struct {
	Instruction
	code [MaxSize]byte
}

// slotFor goes by the words that are surely the instruction's own, so not by its literal.
func (t Target) slotFor(code []byte) *atomic.Pointer[decoded] {
	var words [8]byte
	copy(words[:], code)
	key := binary.LittleEndian.Uint64(words[:])
	if e := layout.Find(int(t.Generation()), uint32(key)); e == nil || e.Length == 1 {
		key = uint64(uint32(key))
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	return &recent[(key+uint64(t.variant)<<20)*goldenRatio>>(64-recentBits)]
}

func (d *decoded) starts(t Target, code []byte) bool {
	return d != nil && d.Target == t && bytes.HasPrefix(code, d.code[:d.Size])
}
