package interp

import (
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Compilers keep lane masks whose inactive bits are undefined, and spill them: to a lane
// of a vector register, from there to another register, and on to scratch. Vector
// registers and memory do not track single bits, so what is known of such a
// word travels beside it. Without that, a replay would stop at the next branch.

// partly is a scalar register of which some bits are known and some are not.
func (s scalar) partly() bool { return s.unknown != 0 && s.unknown != ^uint32(0) }

// keepSpill records what is known of a lane that is marked unknown.
func (v *vector) keepSpill(lane int, s scalar) {
	if v.spills == nil {
		v.spills = new([64]scalar)
	}
	v.spills[lane] = s
	v.spilled |= 1 << lane
}

// scalar returns all that is known of one lane.
func (v *vector) scalar(lane int) scalar {
	if v.spilled.Has(lane) {
		return v.spills[lane]
	}
	unknown := 0xffff*bit(v.lowUnknown.Has(lane)) | 0xffff0000*bit(v.highUnknown.Has(lane))
	return scalar{v.lanes[lane], uint32(unknown), v.approximate.Has(lane)}
}

// withSpills makes a plain copy of a vector register carry its spilled words along.
func withSpills(in *isa.Instruction, move action) action {
	from, to := in.Src[0].Reg, in.Dst[0].Reg
	return func(m *Machine, w *Wave) Outcome {
		source := w.vector(from)
		spilled := source.spilled
		outcome := move(m, w)
		if spilled != 0 {
			active, _ := w.Exec()
			for lane := range (spilled & active).All() {
				w.vector(to).keepSpill(lane, source.spills[lane])
			}
		}
		return outcome
	}
}

// slot is a word of a lane's private memory.
type slot struct {
	lane int
	word wave.Address
}

// maxSpills bounds what a wave remembers of its scratch.
const maxSpills = 1 << 14

// dropSpills forgets the spilled words that a store or an atomic may overwrite.
func (w *Wave) dropSpills(a *Access) {
	if len(w.spills) == 0 || a.Kind == wave.Read {
		return
	}
	if a.UnknownAddress&^a.Local != 0 && a.Instruction.Access.Addressing != isa.GlobalAddress {
		clear(w.spills)
	}
	for lane := range a.Private.All() {
		for word := a.Address[lane] / 4; word <= (a.Address[lane]+wave.Address(a.Size)-1)/4; word++ {
			delete(w.spills, slot{lane, word})
		}
	}
}

// moveSpills follows a load or store of one register from or to scratch.
func (w *Wave) moveSpills(a *Access) {
	parts := a.Instruction.Access
	lanes := a.Private &^ (a.Maybe | a.UnknownAddress)
	if lanes == 0 || a.Size != 4 {
		return
	}
	switch {
	case a.Kind == wave.Write && len(w.spills) < maxSpills:
		v := w.vector(parts.Data.Reg)
		for lane := range (lanes & v.spilled).All() {
			if w.spills == nil {
				w.spills = map[slot]scalar{}
			}
			if a.Address[lane]%4 == 0 {
				w.spills[slot{lane, a.Address[lane] / 4}] = v.spills[lane]
			}
		}
	case a.Kind == wave.Read && len(w.spills) > 0:
		v := w.vector(parts.Result.Reg)
		for lane := range (lanes & v.unknown()).All() {
			if s, ok := w.spills[slot{lane, a.Address[lane] / 4}]; ok && a.Address[lane]%4 == 0 {
				v.keepSpill(lane, s)
			}
		}
	}
}
