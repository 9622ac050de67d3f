package replay

import (
	"math"
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
)

// shape is how a 32-bit instruction combines its sources, which are numbered from 0.
type shape uint8

const (
	sum        shape = iota + 1 // of all
	difference                  // 0 - 1
	reversed                    // 1 - 0
	product                     // 0 × 1, plus 2 if there is one
	shift                       // 0 << 1, plus 2 if there is one
	shiftLast                   // 1 << 0
	sumShifted                  // (0 + 1) << 2
)

// shapes leaves out the additions with a carry, which are halves of 64-bit ones.
var shapes = map[string]shape{
	"s_add_i32": sum, "s_addk_i32": sum, "v_add_u32": sum, "v_add_i32": sum, "v_add3_u32": sum,
	"s_sub_i32": difference, "v_sub_u32": difference, "v_sub_i32": difference, "v_subrev_u32": reversed,
	"s_mul_i32": product, "s_mulk_i32": product, "v_mul_lo_u32": product, "v_mul_u32_u24": product, "v_mul_i32_i24": product,
	"v_mad_u32_u24": product, "v_mad_i32_i24": product, "v_mad_u64_u32": product,
	"s_lshl_b32": shift, "v_lshl_add_u32": shift, "v_lshl_or_b32": shift, "v_lshlrev_b32": shiftLast, "v_add_lshl_u32": sumShifted,
}

// newerNames gives the instructions of gfx10 and later their older names.
var newerNames = strings.NewReplacer("v_dual_", "v_", "_nc_", "_", "s_add_co_i32", "s_add_i32", "s_addk_co_i32", "s_addk_i32", "s_sub_co_i32", "s_sub_i32", "mad_co_", "mad_")

// arithmetic returns what an instruction is about to compute in one lane, without wrapping.
func (r *run) arithmetic(o *op, lane int) (finding.Wrap, bool) {
	if o.shape == 0 || o.DPP != nil || len(o.Dst) == 0 {
		return finding.Wrap{}, false
	}
	sources := o.Src
	if o.Format == isa.SOPK {
		sources = []isa.Operand{o.Dst[0], {Kind: isa.Integer, Value: uint64(int16(o.Immediate))}}
	}
	var n [3]int64
	for i, source := range sources[:min(len(sources), len(n))] {
		value, known := valueOf(r.state, source, lane)
		if n[i] = int64(int32(value)); !known {
			return finding.Wrap{}, false
		}
	}
	switch o.shape {
	case difference:
		return finding.Sum(o.pc, n[0], -n[1]), true
	case reversed:
		return finding.Sum(o.pc, n[1], -n[0]), true
	case product:
		return finding.Product(o.pc, n[0], n[1], n[2]), true
	case shift:
		return finding.Product(o.pc, n[0], 1<<(n[1]&31), n[2]), true
	case shiftLast:
		return finding.Product(o.pc, n[1], 1<<(n[0]&31), 0), true
	case sumShifted:
		return finding.Product(o.pc, n[0]+n[1], 1<<(n[2]&31), 0), true
	default:
		return finding.Sum(o.pc, n[0]+n[2], n[1]), true
	}
}

// wraps lists the 32-bit results on the way to the guilty address that did not fit, the earliest
// first. Each is changed by one in a run of its own, to see how far the address moves with it.
func (s *search) wraps(a *arrival) (found []finding.Wrap) {
	const most = 8
	type event struct {
		finding.Wrap
		step int
		op   *op
	}
	lane, _, _ := a.guilty.First()
	var events []event
	stacked := 0
	s.settled = true
	s.execute(a.variation, func(r *run) bool {
		o := s.program.at(r.state.PC)
		if o == nil || r.steps+1 >= a.guilty.step {
			return true
		}
		if o.Access != nil && !o.Access.IsScalar() && !strings.HasPrefix(o.Name, "global_") {
			stacked++
		}
		for active, _ := r.state.Exec(); o != nil && (active.Has(lane) || o.Format.IsScalar()); o = o.second {
			// Of an instruction in a loop, the last overflow is the one that the address has in it.
			if wrap, ok := r.arithmetic(o, lane); ok && wrap.MayHaveWrapped() {
				// Unoptimised code keeps everything on the stack.
				wrap.Optimised = stacked < r.steps/20+4
				wrap.Fused = len(o.Src) > 2 && o.shape != sum && o.shape != sumShifted && o.Src[2].Kind == isa.Register
				events = append(slices.DeleteFunc(events, func(e event) bool { return e.op == o }), event{wrap, r.steps + 1, o})
			}
		}
		return false
	})
	s.settled = false
	for _, e := range events[max(len(events)-most, 0):] {
		v := a.variation
		// One more than the largest number would wrap again.
		by := int64(1)
		if result := uint32(e.Exact() + e.Rest); result == math.MaxUint32 || result == math.MaxInt32 {
			by = -1
		}
		v.nudge = &resultNudge{e.step, e.op.Dst[0].Reg, lane, uint32(by)}
		if e.Scale = by * int64(a.gainOf(s.vary(a, v))); e.Scale > 0 {
			found = append(found, e.Wrap)
		}
	}
	return found
}

// resultNudge changes what an instruction has just written.
type resultNudge struct {
	step int
	reg  isa.Reg
	lane int
	by   uint32
}

func (n *resultNudge) apply(r *run) {
	if n != nil && n.step == r.steps {
		value, quality := r.state.Get(n.reg, n.lane)
		r.state.Set(n.reg, n.lane, value+n.by, quality)
	}
}
