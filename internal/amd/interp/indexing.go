package interp

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
)

// displaced returns an instruction whose registers lie further on: its sources'
// by the first three distances, and its result's by the last. It returns nil if one leaves its file.
func displaced(in *isa.Instruction, distances [4]uint32) *isa.Instruction {
	moved := *in
	moved.Src, moved.Dst = slices.Clone(in.Src), slices.Clone(in.Dst)
	fits := true
	move := func(o *isa.Operand, distance uint32) {
		if distance == 0 || o.Kind != isa.Register || o.IsVector() == in.Format.IsScalar() {
			return
		}
		limit := isa.VCCLo
		if o.IsVector() {
			limit = o.Reg&^0xff + 0x100
		}
		fits = fits && uint64(o.Reg)+uint64(distance)+uint64(o.Count) <= uint64(limit)
		o.Reg += isa.Reg(distance)
	}
	for i := range min(len(moved.Src), 3) {
		move(&moved.Src[i], distances[i])
	}
	if len(moved.Dst) > 0 {
		move(&moved.Dst[0], distances[3])
	}
	if !fits {
		return nil
	}
	return &moved
}

// runDisplaced runs in with the registers that an index in m0 selects. If that
// is unknown or out of range, any register in reach may have been written.
func runDisplaced(m *Machine, w *Wave, in *isa.Instruction, distances [4]uint32, reach isa.RegSet) Outcome {
	moved := displaced(in, distances)
	_, quality := w.Get(isa.M0, 0)
	if moved == nil || quality == Unknown {
		w.Forget(reach)
		if quality == Unknown {
			return Executed
		}
		return Unsupported
	}
	w.ApproximatePath = w.ApproximatePath || quality == Approximate
	return orUnsupported(compile(moved), moved)(m, w)
}

func compileRelativeMove(in *isa.Instruction) action {
	if strings.Contains(in.Name, "_2_") {
		return nil
	}
	move, reach := *in, in.Writes()
	move.Name = in.Name[:2] + "mov" + in.Name[strings.LastIndexByte(in.Name, '_'):]
	source, result := uint32(bit(strings.Contains(in.Name, "rels"))), uint32(bit(strings.Contains(in.Name, "d_")))
	return func(m *Machine, w *Wave) Outcome {
		index := w.scalars[isa.M0].bits
		return runDisplaced(m, w, &move, [4]uint32{index * source, 0, 0, index * result}, reach)
	}
}

// gfx9's indexing mode keeps its index in the low byte of m0, and here the operands that it applies to.
const indexedOperandsShift = 12

// indexed returns the action of a vector instruction while gfx9's indexing mode is on.
func indexed(w *Wave, in *isa.Instruction) action {
	m0 := w.scalars[isa.M0]
	var distances [4]uint32
	for i := range distances {
		distances[i] = m0.bits & 0xff * (m0.bits >> (indexedOperandsShift + i) & 1)
	}
	reach := in.Writes()
	if len(in.Dst) > 0 && in.Dst[0].IsVector() && (m0.bits|m0.unknown)>>(indexedOperandsShift+3)&1 != 0 {
		reach.Add(in.Dst[0].Reg, int(0x100-in.Dst[0].Reg&0xff))
	}
	return func(m *Machine, w *Wave) Outcome {
		// Only the index and the choice of operands matter, and the rest of m0 is often unknown.
		const used = 0xff | 0xf<<indexedOperandsShift
		w.scalars[isa.M0].unknown &= used
		defer func() { w.scalars[isa.M0] = m0 }()
		return runDisplaced(m, w, in, distances, reach)
	}
}

func compileIndexingControl(in *isa.Instruction) action {
	setBits := func(w *Wave, mask uint32, v word) {
		m0 := &w.scalars[isa.M0]
		*m0 = scalar{m0.bits&^mask | uint32(v.bits)&mask, m0.unknown&^mask | uint32(v.unknown)&mask, m0.approximate || v.approximate}
	}
	const operands = 0xf << indexedOperandsShift
	return func(_ *Machine, w *Wave) Outcome {
		switch strings.TrimPrefix(in.Name, "s_set_gpr_idx_") {
		case "on":
			w.Mode |= modeIndexing
			setBits(w, operands, word{bits: in.Src[1].Value << indexedOperandsShift})
			setBits(w, 0xff, w.read(in.Src[0]))
		case "idx":
			setBits(w, 0xff, w.read(in.Src[0]))
		case "mode":
			setBits(w, operands, word{bits: uint64(in.Immediate) << indexedOperandsShift})
		default:
			w.Mode &^= modeIndexing
		}
		return Executed
	}
}
