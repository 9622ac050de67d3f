package interp

import (
	"math"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// word is a scalar value of up to 64 bits, with the bits that are unknown.
type word struct {
	bits, unknown uint64
	approximate   bool
}

var unknownWord = word{unknown: ^uint64(0)}

func (v word) quality() Quality { return qualityOf(v.unknown != 0, v.approximate) }

// nonzero returns, as one bit, whether any bit is set.
func (v word) nonzero() word {
	if v.bits&^v.unknown != 0 {
		return word{bits: 1, approximate: v.approximate}
	}
	return word{unknown: bit(v.unknown != 0), approximate: v.approximate}
}

func (v word) not() word {
	v.bits = ^v.bits & 1 &^ v.unknown
	return v
}

func registers(first isa.Reg, count int) isa.Operand {
	return isa.Operand{Kind: isa.Register, Reg: first, Count: uint8(count)}
}

func (w *Wave) mask(first isa.Reg) isa.Operand { return registers(first, w.Target.MaskWords()) }

// read returns the first two words of an operand that is no vector register. An absent one is zero.
func (w *Wave) read(o isa.Operand) word {
	switch o.Kind {
	case isa.Register:
		low := w.scalars[o.Reg]
		v := word{uint64(low.bits), uint64(low.unknown), low.approximate}
		if o.Count > 1 {
			high := w.scalars[o.Reg+1]
			v = word{v.bits | uint64(high.bits)<<32, v.unknown | uint64(high.unknown)<<32, v.approximate || high.approximate}
		}
		return v
	case isa.Special:
		return w.special(isa.SpecialSource(o.Value), o.Count)
	case isa.Integer, isa.Float, isa.Literal:
		return word{bits: constant(o, number{unsigned, 32 * min(o.Count, 2)})}
	default:
		return word{}
	}
}

func (w *Wave) special(source isa.SpecialSource, count uint8) word {
	base := w.LocalBase
	switch source {
	case isa.VCCIsZero:
		return w.read(w.mask(isa.VCCLo)).nonzero().not()
	case isa.ExecIsZero:
		return w.read(w.mask(isa.ExecLo)).nonzero().not()
	case isa.SCCValue:
		return w.read(registers(isa.SCC, 1))
	case isa.PrivateBase:
		base = w.PrivateBase
	case isa.SharedBase:
	default:
		return unknownWord
	}
	if !base.Known || count < 2 {
		return unknownWord
	}
	return word{bits: uint64(base.Value)}
}

// write sets one or two scalar registers, if the operand names any.
func (w *Wave) write(o isa.Operand, v word) {
	if o.Kind != isa.Register {
		return
	}
	v.bits &^= v.unknown
	w.scalars[o.Reg] = scalar{uint32(v.bits), uint32(v.unknown), v.approximate}
	if o.Count > 1 {
		w.scalars[o.Reg+1] = scalar{uint32(v.bits >> 32), uint32(v.unknown >> 32), v.approximate}
	}
}

// constant returns a constant's bits as an instruction that reads type n sees them.
func constant(o isa.Operand, n number) uint64 {
	isFloat := n.isFloat() || n.class == floatBits
	switch {
	case o.Kind == isa.Float && o.Count > 1:
		return o.Value
	case o.Kind == isa.Float && isFloat && n.bits == 16:
		return n.encode(toReal(o.Value))
	case o.Kind == isa.Float:
		return uint64(math.Float32bits(float32(toReal(o.Value))))
	case o.Count == 1:
		return o.Value & math.MaxUint32
	case o.Kind == isa.Literal && isFloat:
		return o.Value << 32
	case o.Kind == isa.Literal && n.class == signed:
		return signExtend(o.Value, 32)
	}
	return o.Value
}

// source is an operand and the type in which it is read.
type source struct {
	isa.Operand
	number
	// shift and width select the operand's part.
	shift, width uint8
}

func newSource(o isa.Operand, n number) source {
	if o.Count < 2 {
		n.bits = min(n.bits, 32) // The count of a 64-bit shift, say.
	}
	if o.Kind == isa.Integer || o.Kind == isa.Float || o.Kind == isa.Literal {
		o.Kind, o.Value = isa.Integer, constant(o, n)
	}
	s := source{Operand: o, number: n}
	s.shift, s.width = span(o.Part)
	return s
}

func span(part isa.Part) (shift, width uint8) {
	switch part {
	case isa.Whole:
		return 0, 64
	case isa.LowHalf, isa.HighHalf:
		return 16 * uint8(part-isa.LowHalf), 16
	default:
		return 8 * uint8(part-isa.Byte0), 8
	}
}

// pick selects the part and widens it as an integer. It also serves for a mask of unknown bits.
func (s *source) pick(raw uint64) uint64 {
	raw = raw >> s.shift & ones(s.width)
	if s.SignExtend {
		raw = signExtend(raw, s.width)
	}
	return s.extend(raw)
}

// widen turns an operand's raw bits into the value that a function takes.
func (s *source) widen(raw uint64, flush bool) uint64 {
	v := s.pick(raw)
	if s.Abs {
		v &^= 1 << (s.bits - 1)
	}
	if s.Neg {
		v ^= 1 << (s.bits - 1)
	}
	if !s.isFloat() {
		return v
	}
	if flush {
		v = s.flush(v)
	}
	return fromReal(s.decode(v))
}

func (s *source) flushed(mode uint32, always bool) bool {
	if !s.isFloat() {
		return false
	}
	sources, _ := s.flushes(mode)
	return sources || always
}

// scalar reads a source that is the same in every lane.
func (s *source) scalar(w *Wave, flush bool) word {
	v := word{bits: s.Value}
	if s.Kind != isa.Integer {
		v = w.read(s.Operand)
	}
	return word{s.widen(v.bits, flush), s.pick(v.unknown), v.approximate}
}

// column is a value for each lane. low and high are the lanes in which the
// lower and the upper half of the type's bits are unknown.
type column struct {
	values                 [64]uint64
	low, high, approximate wave.LaneMask
}

func (c *column) unknown() wave.LaneMask { return c.low | c.high }

// halves returns the masks of the two halves of a type. One of 16 bits or fewer is all low.
func (n number) halves() (low, high uint64) {
	low = ones(16)
	if n.bits == 64 {
		low = ones(32)
	}
	return low, ^low
}

// load reads the source in the first count lanes.
func (s *source) load(w *Wave, c *column, count int, flush bool) {
	values := c.values[:count]
	switch {
	case s.class == laneNumber:
		for lane := range values {
			values[lane] = uint64(lane)
		}
		c.low, c.high, c.approximate = 0, 0, 0
	case s.IsVector():
		s.loadVector(w, c, values, flush)
	case s.class == laneBit:
		v := w.read(s.Operand)
		for lane := range values {
			values[lane] = v.bits >> lane & 1
		}
		c.low, c.high, c.approximate = wave.LaneMask(v.unknown), 0, lanesIf(v.approximate)
	default:
		v := s.scalar(w, flush)
		for lane := range values {
			values[lane] = v.bits
		}
		low, high := s.halves()
		c.low, c.high, c.approximate = lanesIf(v.unknown&low != 0), lanesIf(v.unknown&high != 0), lanesIf(v.approximate)
	}
}

func (s *source) loadVector(w *Wave, c *column, values []uint64, flush bool) {
	v := w.vector(s.Reg)
	raw := v.lanes[:len(values)]
	c.low, c.high, c.approximate = v.lowUnknown, v.highUnknown, v.approximate
	if s.shift >= 16 {
		c.low = c.high
	}
	switch {
	case s.SignExtend && s.width <= 16:
		c.high = c.low
	case s.width <= 16 || s.bits <= 16:
		c.high = c.low & lanesIf(s.class == signed)
	}
	plain := s.Part == isa.Whole && !s.Abs && !s.Neg && !flush
	switch {
	case s.bits == 64:
		upper := w.vector(s.Reg + 1)
		c.low, c.high, c.approximate = v.unknown(), upper.unknown(), v.approximate|upper.approximate
		for lane, low := range raw {
			values[lane] = uint64(upper.lanes[lane&63])<<32 | uint64(low)
		}
		if !plain {
			for lane, value := range values {
				values[lane] = s.widen(value, flush)
			}
		}
	case plain && s.number == u32:
		for lane, value := range raw {
			values[lane] = uint64(value)
		}
	case plain && s.number == i32:
		for lane, value := range raw {
			values[lane] = uint64(int32(value))
		}
	case plain && s.number == f32:
		for lane, value := range raw {
			values[lane] = fromReal(float64(math.Float32frombits(value)))
		}
	default:
		for lane, value := range raw {
			values[lane] = s.widen(uint64(value), flush)
		}
	}
}
