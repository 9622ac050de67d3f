package sass

import "gpudbg/wave"

type sourceKind uint8

const (
	inRegister sourceKind = iota
	inConstant
	immediate
)

// source is an operand of an arithmetic instruction.
type source struct {
	kind     sourceKind
	register Register
	// number is the immediate, or the offset in the bank.
	number, bank uint32
	negated      bool
}

// plus returns the nth word of a wide operand.
func (s source) plus(n int) source {
	switch s.kind {
	case inRegister:
		s.register = s.register.plus(n)
	case inConstant:
		s.number += uint32(4 * n)
	case immediate:
		s.number = uint32(int64(int32(s.number)) >> (32 * n))
	}
	return s
}

// operation returns the opcode, with a uniform instruction taken for its twin.
func (in Instruction) operation() opcode {
	if in.uniform() && in.opcode() != opULDC {
		return in.opcode() &^ uniformTwin
	}
	return in.opcode()
}

func (in Instruction) constant() source {
	return source{kind: inConstant, number: uint32(in.bits(38, 16)), bank: uint32(in.bits(54, 5))}
}

// sources returns the three operands. The form says what the wide field holds,
// and whether it is the second or the third.
func (in Instruction) sources() (a, b, c source) {
	a = source{register: in.register(firstSource), negated: in.bit(72)}
	last := source{register: in.register(lastSource), negated: in.bit(75)}
	wide := source{register: in.register(wideSource)}
	form := in.bits(formField, 3)
	switch form {
	case 2, 4:
		wide = source{kind: immediate, number: uint32(in.bits(wideSource, 32))}
	case 3, 5:
		wide = in.constant()
	case 6, 7:
		wide.register = in.uniformRegister(wideSource)
	}
	wide.negated = wide.kind != immediate && in.bit(63)
	if form == 2 || form == 3 || form == 7 {
		return a, last, wide
	}
	return a, wide, last
}

// read returns an operand without its negation.
func (r *Recovery) read(at moment, s source) value {
	switch s.kind {
	case inConstant:
		return word(r.lane.Constant(s.bank, s.number))
	case immediate:
		return known(uint64(s.number))
	}
	return r.register(at, s.register)
}

// The modifiers of integer instructions, by bit.
const (
	signedBit   = 73
	extendedBit = 74 // .X: takes a carry, and negation only inverts
	highBit     = 80
)

// addend returns an operand as an adder sees it.
func (r *Recovery) addend(at moment, s source) value {
	v := r.read(at, s)
	if s.negated {
		v.n = uint64(^uint32(v.n)) + 1 - r.code.instructions[at.step].bits(extendedBit, 1)
	}
	return v
}

func (r *Recovery) carry(at moment, field uint) value {
	if !r.code.instructions[at.step].bit(extendedBit) {
		return known(0)
	}
	return r.condition(at, field)
}

func truth(condition, ok bool) value {
	if condition {
		return value{1, ok}
	}
	return value{0, ok}
}

// result computes what the instruction at a moment wrote to one of its results.
func (r *Recovery) result(at moment, register Register) value {
	in := r.code.instructions[at.step]
	isPredicate := register.File >= Predicate
	if in.incomplete || isPredicate && in.operation() != opIADD3 && register != in.predicate(predicateOut) {
		return value{}
	}
	switch in.operation() {
	case opIADD3, opLEA:
		sum := r.sum(at)
		if !isPredicate {
			return sum.half(0)
		}
		// With two carries, which of them takes a sum's first is not known here.
		alone := in.operation() == opLEA || in.predicate(secondOut).constant()
		return value{sum.n >> 32, sum.ok && (sum.n>>32 == 0 || sum.n>>32 == 1 && alone)}
	case opISETP:
		return r.compare(at)
	}
	if isPredicate {
		return value{}
	}
	a, b, c := in.sources()
	half := int(register.Number - in.destination().Number)
	switch in.operation() {
	case opMOV:
		return r.read(at, b)
	case opR2UR:
		return value{}
	case opSEL:
		if first := r.condition(at, predicateIn); first.ok {
			return r.read(at, [2]source{b, a}[first.n&1])
		}
	case opVIADD:
		if in.bits(72, 4) == 0 && !b.negated {
			return r.read(at, a).plus(r.read(at, b)).half(0)
		}
	case opIMAD:
		return r.product(at).plus(r.addend(at, c)).plus(r.carry(at, predicateIn)).half(0)
	case opIMADWide:
		if !c.negated {
			return r.product(at).plus(r.read(at, c.plus(1)).above(r.read(at, c))).plus(r.carry(at, predicateIn)).half(half)
		}
	case opLOP3:
		return lookUp(uint8(in.bits(72, 8)), r.read(at, a), r.read(at, b), r.read(at, c))
	case opSHF:
		return r.shift(at)
	case opHFMA2, opHFMA2MMA:
		// -0 × 0 + n is how the compiler loads a number with an idle unit.
		if a.register.constant() && a.negated && b.kind == inRegister && b.register.constant() && c.kind == immediate {
			return r.read(at, c)
		}
	case opCS2R:
		return value{0, in.bits(72, 8) == zeroRegister && in.bit(highBit)}
	case opS2R, opS2UR:
		return r.special(in)
	case opLDC, opULDC:
		return r.loadConstant(at, half)
	case opLDG, opLDS, opLDL, opLD:
		if address := r.address(at); address.ok && in.accessSize() >= 4 {
			v := word(r.lane.Memory(in.space(), wave.Address(address.n)+wave.Address(4*half)))
			r.Reloaded = r.Reloaded || v.ok
			return v
		}
	}
	return value{}
}

// sum is IADD3 or LEA, with the carry above bit 31.
func (r *Recovery) sum(at moment) value {
	in := r.code.instructions[at.step]
	a, b, c := in.sources()
	if in.operation() == opIADD3 {
		return r.addend(at, a).plus(r.addend(at, b)).plus(r.addend(at, c)).plus(r.carry(at, predicateIn)).plus(r.carry(at, 77))
	}
	if a.negated {
		return value{}
	}
	shifted, half := r.read(at, a), int(in.bits(highBit, 1))
	if in.bit(signedBit) {
		shifted.n = uint64(int32(shifted.n))
	} else if half == 1 {
		shifted = r.read(at, c).above(shifted)
	}
	shifted.n <<= in.bits(75, 5)
	return shifted.half(half).plus(r.addend(at, b)).plus(r.carry(at, predicateIn))
}

func (r *Recovery) product(at moment) value {
	in := r.code.instructions[at.step]
	a, b, _ := in.sources()
	x, y := r.read(at, a), r.read(at, b)
	if in.bit(signedBit) {
		x.n, y.n = uint64(int32(x.n)), uint64(int32(y.n))
	}
	return value{x.n * y.n, x.ok && y.ok && !b.negated}
}

// lookUp applies a truth table of three inputs to each bit.
func lookUp(table uint8, a, b, c value) value {
	var n uint64
	for i := range 32 {
		n |= uint64(table>>(a.n>>i&1<<2|b.n>>i&1<<1|c.n>>i&1)&1) << i
	}
	return value{n, a.ok && b.ok && c.ok}
}

// shift is SHF, which shifts two registers as one and keeps a half.
func (r *Recovery) shift(at moment) value {
	in := r.code.instructions[at.step]
	a, b, c := in.sources()
	both, count := r.read(at, c).above(r.read(at, a)), r.read(at, b)
	unsigned, narrow, right := in.bit(73), in.bit(74), in.bit(76)
	both.ok = both.ok && count.ok && (count.n < 32 || !narrow && count.n < 64)
	switch {
	case !right:
		both.n <<= count.n
	case unsigned:
		both.n >>= count.n
	default:
		both.n = uint64(int64(both.n) >> count.n)
	}
	return both.half(int(in.bits(highBit, 1)))
}

// compare is ISETP's first result.
func (r *Recovery) compare(at moment) value {
	in := r.code.instructions[at.step]
	a, b, _ := in.sources()
	x, y, other := r.read(at, a), r.read(at, b), r.condition(at, predicateIn)
	left, right := int64(x.n), int64(y.n)
	if in.bit(signedBit) {
		left, right = int64(int32(left)), int64(int32(right))
	}
	// The comparison is a mask of less, equal and greater.
	v := truth(left < right && in.bit(76) || left == right && in.bit(77) || left > right && in.bit(78), x.ok && y.ok && other.ok)
	if in.bit(72) && left == right {
		// .EX compares high halves, and takes the low halves' answer if they are equal.
		low := r.condition(at, 68)
		v = value{low.n, v.ok && low.ok}
	}
	v.n = [4]uint64{v.n & other.n, v.n | other.n, v.n ^ other.n}[in.bits(74, 2)]
	return v
}

// The special registers that a dump records, each followed by y and z.
const (
	threadIndexX = 0x21
	blockIndexX  = 0x25
)

func (r *Recovery) special(in Instruction) value {
	thread, block, ok := r.lane.Position()
	switch number := in.bits(72, 8); {
	case number-threadIndexX < 3:
		return word(thread[number-threadIndexX], ok)
	case number-blockIndexX < 3:
		return word(block[number-blockIndexX], ok)
	}
	return value{}
}

func (r *Recovery) loadConstant(at moment, half int) value {
	in := r.code.instructions[at.step]
	index := known(0)
	if in.opcode() == opLDC {
		index = r.register(at, in.register(firstSource))
	}
	if !index.ok || in.accessSize() < 4 || in.bit(hasUniformBit) || in.bits(78, 2) != 0 {
		return value{}
	}
	s := in.constant().plus(half)
	return word(r.lane.Constant(s.bank, s.number+uint32(index.n)))
}
