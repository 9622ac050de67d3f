package sass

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

func (in Instruction) constant() source {
	offset := in.bits(38, 16)
	if in.op == opLDCU {
		offset = in.bits(37, 17)
	}
	return source{kind: inConstant, number: uint32(offset), bank: uint32(in.bits(54, 5))}
}

// sources returns the three operands. The form says what the wide field holds,
// and whether it is the second or the third.
func (in Instruction) sources() (a, b, c source) {
	a = source{register: in.register(firstSource), negated: in.bit(72)}
	last := source{register: in.register(lastSource), negated: in.bit(75)}
	wide := source{register: in.register(wideSource)}
	form := in.form()
	if operation := in.operation(); in.wide() && (operation == opSEL || operation == opMOV) {
		// The 64-bit forms take the numbers that these two have no use for.
		form = [8]uint64{0, 1, 4, 1, 4, 5, 6, 6}[form]
	}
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

func (r *Recovery) pair(at moment, s source) value { return r.read(at, s.plus(1)).above(r.read(at, s)) }

func (r *Recovery) wideAddend(at moment, s source) value {
	v := r.pair(at, s)
	if s.negated {
		v.n = ^v.n + 1 - r.code.instructions[at.step].bits(extendedBit, 1)
	}
	return v
}
