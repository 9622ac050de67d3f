package frames

import (
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// scalar returns a word of an operand that is the same in all lanes.
func (s *state) scalar(o isa.Operand, word int) value {
	switch r := o.Reg + isa.Reg(word); {
	case o.Kind == isa.Register && r < isa.SCC:
		return s.scalars[r]
	case o.Kind == isa.Integer:
		return constant(int32(o.Value >> (32 * word)))
	case o.Kind == isa.Literal && word == 0:
		return constant(int32(o.Value))
	case o.Kind == isa.Absent, o.Kind == isa.Null:
		return constant(0)
	}
	return value{}
}

func (s *state) operand(o isa.Operand, word int) vector {
	if o.IsVector() {
		return s.vector(place{reg: o.Reg + isa.Reg(word)})
	}
	// Only a frame's own registers are worth following into vectors.
	if v := s.scalar(o, word); atEntry(returnLow).origin <= v.origin && v.origin <= atEntry(framePointer+1).origin {
		return vector{active: v, inactive: v}
	}
	return vector{}
}

// step applies the instruction at an offset in the function. It follows only what
// compilers use to save and restore registers; all else that is written becomes unknown.
//
// A call is taken to preserve all but its link register. That is true of whatever a
// function keeps across it, including registers beyond the calling convention's.
func (s *state) step(in *isa.Instruction, offset int32, lanes int) {
	exec := s.scalars[isa.ExecLo]
	scalars, vectors := s.results(in, offset, lanes)
	writes := in.Writes()
	for r := range writes.All() {
		switch p := (place{reg: r}); {
		case r < isa.SCC:
			s.scalars[r] = value{}
		case r.IsVector() && len(vectors) == 0:
			s.set(p, s.vector(p).assign(vector{}, exec))
		}
	}
	for _, result := range scalars {
		s.scalars[result.reg] = result.value
	}
	for _, result := range vectors {
		s.set(result.place, result.vector)
	}
	s.hasCalled = s.hasCalled || in.Flow == isa.Call
	for i, used := range writes.Union(in.Reads()) {
		s.loading[i] &^= used
	}
	if a := in.Access; a != nil && a.Addressing != isa.LocalAddress {
		s.loading = s.loading.Union(a.Result.Regs())
	}
}

type scalarResult struct {
	reg isa.Reg
	value
}

type vectorResult struct {
	place
	vector
}

func (s *state) results(in *isa.Instruction, offset int32, lanes int) (scalars []scalarResult, vectors []vectorResult) {
	if in.Access != nil {
		return nil, s.access(in, lanes)
	}
	if len(in.Dst) == 0 || in.Dst[0].Kind != isa.Register {
		return nil, nil
	}
	if in.Dst[0].IsVector() {
		return nil, s.vectorResults(in)
	}
	dst := in.Dst[0].Reg
	source := func(n, word int) value {
		if n >= len(in.Src) {
			return value{}
		}
		return s.scalar(in.Src[n], word)
	}
	result := func(values ...value) {
		for i, v := range values[:min(len(values), int(in.Dst[0].Count))] {
			if r := dst + isa.Reg(i); r < isa.SCC {
				scalars = append(scalars, scalarResult{r, v})
			}
		}
	}
	switch in.Name {
	case "s_mov_b32", "s_mov_b64":
		result(source(0, 0), source(0, 1))
	case "s_movk_i32":
		result(constant(int32(int16(in.Immediate))))
	case "s_add_i32", "s_add_u32", "s_add_co_i32", "s_add_co_u32", "s_add_nc_u64":
		result(source(0, 0).plus(source(1, 0)))
	case "s_addk_i32", "s_addk_co_i32":
		result(s.scalar(in.Dst[0], 0).plus(constant(int32(int16(in.Immediate)))))
	case "s_sub_i32", "s_sub_u32", "s_sub_co_i32", "s_sub_co_u32":
		if by := source(1, 0); by.origin == zero {
			result(source(0, 0).plus(constant(-by.offset)))
		}
	case "s_and_b32":
		if dst == framePointer && source(0, 0).origin == atEntry(stackPointer).origin && source(1, 0).origin == zero {
			result(value{origin: alignedStack})
		}
	case "s_getpc_b64":
		result(value{entryPC, offset + int32(in.Size)})
	case "v_readlane_b32":
		if lane := source(1, 0); lane.origin == zero {
			result(s.operand(in.Src[0], 0).lane(int(lane.offset)))
		}
	case "v_readfirstlane_b32":
		if v := s.operand(in.Src[0], 0); v.written == 0 && v.active.origin < atEntry(isa.V0).origin {
			result(v.active)
		}
	}
	if operation, _, ok := strings.Cut(in.Name, "_saveexec_"); ok {
		result(s.scalars[isa.ExecLo], s.scalars[isa.ExecHi])
		if all := constant(-1); source(0, 0) == all && operation == "s_or" {
			scalars = append(scalars, scalarResult{isa.ExecLo, all})
		} else if source(0, 0) == all && operation == "s_xor" {
			scalars = append(scalars, scalarResult{isa.ExecLo, value{origin: invertedExec}})
		}
	}
	return scalars, nil
}

func (s *state) vectorResults(in *isa.Instruction) []vectorResult {
	dst := place{reg: in.Dst[0].Reg}
	switch in.Name {
	case "v_writelane_b32":
		if lane := s.scalar(in.Src[1], 0); lane.origin == zero && uint32(lane.offset) < 64 {
			return []vectorResult{{dst, s.vector(dst).withLane(int(lane.offset), s.scalar(in.Src[0], 0))}}
		}
		return []vectorResult{{place: dst}}
	case "v_mov_b32", "v_accvgpr_write_b32", "v_accvgpr_read_b32", "v_accvgpr_mov_b32":
		if in.DPP == nil && !in.SDWA && in.Second == nil && !in.Src[0].Abs && !in.Src[0].Neg {
			return []vectorResult{{dst, s.vector(dst).assign(s.operand(in.Src[0], 0), s.scalars[isa.ExecLo])}}
		}
	}
	return nil
}

// slotOf returns the place in the frame that an access reaches, if that is the same for all lanes.
func (s *state) slotOf(a *isa.Access, lanes int) (slot value) {
	switch {
	case a.Vector.Kind != isa.Absent:
	case a.Addressing == isa.ScratchAddress:
		slot = s.scalar(a.Base, 0)
	case a.Addressing == isa.BufferAddress && s.scalar(a.Base, 0) == atEntry(isa.S0):
		// Here the stack pointer counts the bytes of all lanes.
		slot = s.scalar(a.ScalarOffset, 0)
		slot.offset /= int32(lanes)
	}
	if slot.origin != atEntry(stackPointer).origin && slot.origin != alignedStack {
		return value{}
	}
	return slot.plus(constant(a.Offset))
}

// access follows loads and stores in the frame. Stores through pointers are taken not to reach saved registers.
func (s *state) access(in *isa.Instruction, lanes int) (results []vectorResult) {
	a, exec := in.Access, s.scalars[isa.ExecLo]
	slot := s.slotOf(a, lanes)
	whole := a.Size%4 == 0 && slot.offset%4 == 0
	if !slot.known() {
		return nil
	}
	for word := range (int(slot.offset&3) + a.Size + 3) / 4 {
		inMemory := place{slot: value{slot.origin, slot.offset&^3 + 4*int32(word)}}
		switch {
		case a.Kind == wave.Write:
			var data vector
			if whole {
				data = s.operand(a.Data, word)
			}
			results = append(results, vectorResult{inMemory, s.vector(inMemory).assign(data, exec)})
		case a.Kind == wave.Read && whole && a.Result.IsVector() && a.Size == 4*int(a.Result.Count):
			dst := place{reg: a.Result.Reg + isa.Reg(word)}
			results = append(results, vectorResult{dst, s.vector(dst).assign(s.vector(inMemory), exec)})
		}
	}
	return results
}
