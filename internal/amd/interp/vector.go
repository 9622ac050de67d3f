package interp

import (
	"math/bits"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// vectorOp computes a value, a flag or both in each lane.
type vectorOp struct {
	function
	rounding
	operands []source
	dpp      *isa.DPP
	// dst is a vector register, or absent. unused says what becomes of the bits around its part.
	dst    isa.Operand
	unused isa.Unused
	// flags are the masks that receive the flag.
	flags []isa.Operand
}

// result is what a vectorOp has computed and not yet written.
type result struct {
	column
	flag word
	// lanes are written, or may be; maybe are those of which that is unknown.
	lanes, maybe wave.LaneMask
}

var zeroColumn column

func (o *vectorOp) run(m *Machine, w *Wave) Outcome {
	o.evaluate(m, w, &m.results[0])
	o.commit(w, &m.results[0])
	return Executed
}

// together runs two operations that both read before either writes.
func together(x, y *vectorOp) action {
	if x == nil || y == nil {
		return nil
	}
	return func(m *Machine, w *Wave) Outcome {
		x.evaluate(m, w, &m.results[0])
		y.evaluate(m, w, &m.results[1])
		x.commit(w, &m.results[0])
		y.commit(w, &m.results[1])
		return Executed
	}
}

func (o *vectorOp) evaluate(m *Machine, w *Wave, r *result) {
	exec := w.read(w.mask(isa.ExecLo))
	maybe := wave.LaneMask(exec.unknown)
	r.lanes = wave.LaneMask(exec.bits) | maybe
	count := bits.Len64(uint64(r.lanes))
	if o.dpp != nil {
		count = w.Target.Lanes()
	}
	in := [3]*column{&zeroColumn, &zeroColumn, &zeroColumn}
	for i := range o.operands {
		s := &o.operands[i]
		in[i] = &m.sources[i]
		s.load(w, in[i], count, s.flushed(w.Mode, o.flushes))
	}
	if o.dpp != nil {
		disabled, unsure := shuffle(o.dpp, in[0], exec, count)
		r.lanes, maybe = r.lanes&^disabled, maybe|unsure
	}
	unknown := in[0].unknown() | in[1].unknown() | in[2].unknown()
	r.low, r.high = unknown, unknown
	r.approximate = in[0].approximate | in[1].approximate | in[2].approximate | lanesIf(exec.approximate)
	if len(o.flags) > 0 {
		r.flag = word{unknown: uint64((unknown | maybe) & r.lanes), approximate: r.approximate&r.lanes != 0 || exec.approximate}
		for lane := range count {
			r.flag.bits |= bit(o.flag(in[0].values[lane&63], in[1].values[lane&63], in[2].values[lane&63])) << (lane & 63)
		}
		r.flag.bits &= uint64(r.lanes)
	}
	if o.dst.Kind != isa.Absent {
		o.compute(m, w, r, &in, count)
		if unknown&r.lanes != 0 && !o.clamp {
			o.refine(r, &in)
		}
		r.low, r.high, r.maybe = r.low|maybe, r.high|maybe, maybe
		if m.Raise != nil && o.raises() {
			for lane := range (r.lanes &^ r.unknown()).All() {
				o.raise(m, 1<<lane, [3]uint64{in[0].values[lane], in[1].values[lane], in[2].values[lane]}, r.values[lane])
			}
		}
	}
}

func (o *vectorOp) compute(m *Machine, w *Wave, r *result, in *[3]*column, count int) {
	values, a, b, c := r.values[:count], in[0].values[:count], in[1].values[:count], in[2].values[:count]
	if f := o.value; f != nil {
		for lane := range values {
			values[lane] = f(a[lane], b[lane], c[lane])
		}
	} else {
		f := o.real
		for lane := range values {
			values[lane] = fromReal(f(toReal(a[lane]), toReal(b[lane]), toReal(c[lane])))
		}
	}
	if o.realIfVCC != nil {
		vcc := w.read(w.mask(isa.VCCLo))
		for lane := range (wave.LaneMask(vcc.bits) & r.lanes).All() {
			values[lane] = fromReal(o.realIfVCC(toReal(a[lane]), toReal(b[lane]), toReal(c[lane])))
		}
		r.low, r.high = r.low|wave.LaneMask(vcc.unknown), r.high|wave.LaneMask(vcc.unknown)
		r.approximate |= lanesIf(vcc.approximate)
	}
	switch {
	case o.result.isFloat():
		r.approximate |= o.narrowAll(m, w, values)
	case o.clamp:
		for lane, value := range values {
			values[lane] = o.result.saturate(value)
		}
	}
}

// refine finds the halves of the result that are known although a source is not.
func (o *vectorOp) refine(r *result, in *[3]*column) {
	if o.carries {
		r.low = 0
		for i := range o.operands {
			r.low |= in[i].low | in[i].high&lanesIf(o.result.bits == 64 && o.operands[i].bits < 64)
		}
		return
	}
	if o.moves == 0 {
		return
	}
	low, high := o.result.halves()
	for lane := range (r.unknown() & r.lanes).All() {
		var values, unknown [3]uint64
		for i := range o.operands {
			s := &o.operands[i]
			lowBits, highBits := s.halves()
			values[i] = in[i].values[lane]
			unknown[i] = s.extend(lowBits*bit(in[i].low.Has(lane)) | highBits*bit(in[i].high.Has(lane)))
		}
		varying := o.unknownBits(values, unknown) & ones(o.result.bits)
		r.low &^= wave.LaneMask(bit(varying&low == 0) << lane)
		r.high &^= wave.LaneMask(bit(varying&high == 0) << lane)
	}
}

func (o *vectorOp) commit(w *Wave, r *result) {
	switch {
	case o.dst.Kind == isa.Absent:
	case o.result.bits == 64:
		w.vector(o.dst.Reg).store(r, 0, r.low, r.low)
		w.vector(o.dst.Reg+1).store(r, 32, r.high, r.high)
	case o.dst.Part == isa.Whole:
		w.vector(o.dst.Reg).store(r, 0, r.low, r.high)
	default:
		o.commitPart(w.vector(o.dst.Reg), r)
	}
	for _, mask := range o.flags {
		w.write(mask, r.flag)
	}
}

// store writes a word of the result to the lanes that take part.
func (v *vector) store(r *result, shift uint8, lowUnknown, highUnknown wave.LaneMask) {
	if r.lanes&(r.lanes+1) == 0 {
		for lane, value := range r.values[:r.lanes.Count()] {
			v.lanes[lane&63] = uint32(value >> (shift & 63))
		}
	} else {
		for lane := range r.lanes.All() {
			v.lanes[lane] = uint32(r.values[lane] >> shift)
		}
	}
	v.lowUnknown = v.lowUnknown&^r.lanes | lowUnknown&r.lanes
	v.highUnknown = v.highUnknown&^r.lanes | highUnknown&r.lanes
	v.approximate = v.approximate&^r.lanes | r.approximate&r.lanes
	v.spilled &^= r.lanes
}

func (o *vectorOp) commitPart(v *vector, r *result) {
	shift, width := span(o.dst.Part)
	for lane := range r.lanes.All() {
		part := r.values[lane] & ones(width)
		switch o.unused {
		case isa.SignExtendUnused:
			r.values[lane] = signExtend(part, width) << shift
		case isa.PreserveUnused:
			r.values[lane] = uint64(v.lanes[lane])&^(ones(width)<<shift) | part<<shift
		default:
			r.values[lane] = part << shift
		}
	}
	// Index 0 is the half that holds the part, and 1 the other.
	halves := [2]wave.LaneMask{r.low, r.low & lanesIf(o.unused == isa.SignExtendUnused)}
	upper := shift / 16
	if o.unused == isa.PreserveUnused {
		old := [2]wave.LaneMask{v.lowUnknown, v.highUnknown}
		halves = [2]wave.LaneMask{r.low | old[upper]&lanesIf(width < 16), old[1-upper]}
		r.approximate |= v.approximate
	} else {
		halves[1] |= r.maybe // The other half changes only if the lane is active.
	}
	v.store(r, 0, halves[upper], halves[1-upper])
}
