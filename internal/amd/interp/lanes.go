package interp

import (
	"math/bits"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// take copies one lane of another column.
func (c *column) take(lane int, from *column, fromLane int) {
	c.values[lane] = from.values[fromLane]
	move := func(to *wave.LaneMask, mask wave.LaneMask) { *to = *to&^(1<<lane) | mask>>fromLane&1<<lane }
	move(&c.low, from.low)
	move(&c.high, from.high)
	move(&c.approximate, from.approximate)
}

// compileCrossLane handles the instructions whose purpose is to move data between lanes or registers.
func compileCrossLane(in *isa.Instruction) action {
	if in.DPP != nil || in.SDWA {
		return nil
	}
	switch in.Name {
	case "v_readlane_b32", "v_readfirstlane_b32":
		return compileReadLane(in)
	case "v_writelane_b32":
		return compileWriteLane(in)
	case "v_swap_b32", "v_swap_b16":
		if !in.Src[0].IsVector() {
			return nil
		}
		there, back := *in, *in
		there.Name, back.Dst, back.Src = "v_mov_"+in.Name[len("v_swap_"):], in.Src, in.Dst
		return together(plainOp(&there, parseMnemonic(there.Name)), plainOp(&back, parseMnemonic(there.Name)))
	case "v_permlane64_b32":
		if in.Target.Lanes() == 32 {
			return always(Executed)
		}
		return gather(in, in.Src[0], nil, true, func(lane int, _ uint64) int { return lane ^ 32 })
	case "v_permlane16_b32", "v_permlanex16_b32":
		return compileRowPermute(in)
	case "v_permlane16_swap_b32":
		return compileLaneSwap(in, 16)
	case "v_permlane32_swap_b32":
		return compileLaneSwap(in, 32)
	case "ds_permute_b32":
		return compileScatter(in)
	case "ds_swizzle_b32":
		const rotateOrFFT = 0xc000
		if in.Immediate >= rotateOrFFT {
			return nil
		}
		return gather(in, in.Src[0], nil, false, func(lane int, _ uint64) int { return swizzle(in.Immediate, lane) })
	case "ds_bpermute_b32", "ds_bpermute_fi_b32":
		return gather(in, in.Src[1], in.Src[:1], in.Name == "ds_bpermute_fi_b32", func(lane int, address uint64) int {
			return addressedLane(in, lane, address)
		})
	}
	return nil
}

// addressedLane returns the lane that an LDS permutation's address names.
func addressedLane(in *isa.Instruction, lane int, address uint64) int {
	reach := in.Target.Lanes() - 1
	if generation := in.Target.Generation(); generation == isa.GFX10 || generation == isa.GFX11 {
		reach = 31 // Each half of a wave of 64 keeps to itself.
	}
	return lane&^reach | int((address+uint64(in.Immediate))/4)&reach
}

// compileScatter has each active lane send its data to a lane of its choice. The highest sender wins.
func compileScatter(in *isa.Instruction) action {
	address, data := newSource(in.Src[0], u32), newSource(in.Src[1], u32)
	return func(m *Machine, w *Wave) Outcome {
		to, from, r := &m.sources[0], &m.sources[1], &m.results[0]
		address.load(w, to, w.Target.Lanes(), false)
		data.load(w, from, w.Target.Lanes(), false)
		exec := w.read(w.mask(isa.ExecLo))
		r.column, r.lanes = zeroColumn, wave.LaneMask(exec.bits|exec.unknown)
		for lane := range r.lanes.All() {
			r.take(addressedLane(in, lane, to.values[lane]), from, lane)
		}
		unknown := lanesIf(exec.unknown != 0 || to.unknown()&r.lanes != 0)
		r.approximate |= lanesIf(exec.approximate || to.approximate&r.lanes != 0)
		w.vector(in.Dst[0].Reg).store(r, 0, r.low|unknown, r.high|unknown)
		return Executed
	}
}

// compileLaneSwap exchanges the odd runs of lanes of the first register with the even runs of the second.
func compileLaneSwap(in *isa.Instruction, run int) action {
	if !in.Src[0].IsVector() {
		return nil
	}
	x, y, writes := in.Dst[0].Reg, in.Src[0].Reg, in.Writes()
	return func(_ *Machine, w *Wave) Outcome {
		if active, _ := w.Exec(); active != allLanes { // What inactive lanes give is not modelled.
			w.Forget(writes)
			return Unsupported
		}
		for even := range 64 {
			if even&run == 0 {
				a, aQuality := w.Get(x, even+run)
				b, bQuality := w.Get(y, even)
				w.Set(x, even+run, b, bQuality)
				w.Set(y, even, a, aQuality)
			}
		}
		return Executed
	}
}

func swizzle(pattern uint16, lane int) int {
	p := int(pattern)
	if p>>15 != 0 {
		return lane&^3 | p>>(lane&3*2)&3
	}
	return lane&32 | ((lane&p|p>>5)^p>>10)&31
}

func compileRowPermute(in *isa.Instruction) action {
	const fetchInactive, boundControl = 1, 2
	otherRow := 16 * int(bit(in.Name == "v_permlanex16_b32"))
	run := gather(in, in.Src[0], in.Src[1:], in.OpSel&fetchInactive != 0, func(lane int, selectors uint64) int {
		return lane&^15 ^ otherRow | int(selectors>>(lane&15*4)&15)
	})
	return func(m *Machine, w *Wave) Outcome {
		if in.OpSel&(fetchInactive|boundControl) != 0 {
			return run(m, w)
		}
		// Without either, a lane whose source is inactive keeps its value.
		v := w.vector(in.Dst[0].Reg)
		before := *v
		run(m, w)
		kept := m.results[0].maybe
		for lane := range kept.All() {
			v.lanes[lane] = before.lanes[lane]
		}
		v.mark(kept, before.unknown(), before.approximate)
		return Executed
	}
}

// gather gives each active lane the data of the lane that choose names, or zero if
// that is inactive. choose gets the lane's value of up to two selectors, as one number.
// The lanes that got such a zero are left in the result's maybe.
func gather(in *isa.Instruction, data isa.Operand, selectors []isa.Operand, fetchInactive bool, choose func(lane int, selector uint64) int) action {
	sources := [3]source{newSource(data, u32)}
	for i, o := range selectors {
		sources[i+1] = newSource(o, u32)
	}
	return func(m *Machine, w *Wave) Outcome {
		for i := range sources {
			sources[i].load(w, &m.sources[i], w.Target.Lanes(), false)
		}
		low, high := &m.sources[1], &m.sources[2]
		exec := w.read(w.mask(isa.ExecLo))
		r := &m.results[0]
		r.lanes, r.maybe = wave.LaneMask(exec.bits|exec.unknown), 0
		unknown := low.unknown() | high.unknown() | wave.LaneMask(exec.unknown)
		for lane := range r.lanes.All() {
			from := choose(lane, high.values[lane]<<32|low.values[lane])
			if fetchInactive || r.lanes.Has(from) {
				r.take(lane, &m.sources[0], from)
				unknown |= wave.LaneMask(exec.unknown >> from & bit(!fetchInactive) << lane)
			} else {
				r.take(lane, &zeroColumn, 0)
				r.maybe |= 1 << lane
			}
		}
		r.maybe &^= unknown
		r.approximate |= low.approximate | high.approximate | lanesIf(exec.approximate)
		w.vector(in.Dst[0].Reg).store(r, 0, r.low|unknown, r.high|unknown)
		return Executed
	}
}

func compileReadLane(in *isa.Instruction) action {
	if !in.Src[0].IsVector() || in.Dst[0].IsVector() || len(in.Src) > 1 && in.Src[1].IsVector() {
		return nil
	}
	return func(_ *Machine, w *Wave) Outcome {
		var lane word
		if len(in.Src) > 1 {
			lane = w.read(in.Src[1])
		} else if exec := w.read(w.mask(isa.ExecLo)); exec.bits|exec.unknown != 0 {
			first := bits.TrailingZeros64(exec.bits | exec.unknown)
			lane = word{uint64(first), exec.unknown >> first & 1, exec.approximate}
		}
		n := int(lane.bits) & (w.Target.Lanes() - 1)
		s := w.vector(in.Src[0].Reg).scalar(n)
		w.write(in.Dst[0], word{uint64(s.bits), uint64(s.unknown) | -bit(lane.unknown != 0), lane.approximate || s.approximate})
		return Executed
	}
}

func compileWriteLane(in *isa.Instruction) action {
	if in.Src[0].IsVector() || in.Src[1].IsVector() {
		return nil
	}
	return func(_ *Machine, w *Wave) Outcome {
		value, lane := w.read(in.Src[0]), w.read(in.Src[1])
		if lane.unknown != 0 {
			w.Forget(in.Dst[0].Regs())
			return Executed
		}
		n, v := int(lane.bits)&(w.Target.Lanes()-1), w.vector(in.Dst[0].Reg)
		w.Set(in.Dst[0].Reg, n, uint32(value.bits), value.quality())
		if s := (scalar{uint32(value.bits), uint32(value.unknown), value.approximate}); s.partly() {
			v.keepSpill(n, s)
		}
		v.approximate |= lanesIf(lane.approximate)
		return Executed
	}
}
