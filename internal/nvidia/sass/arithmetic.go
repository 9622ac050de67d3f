package sass

// result computes what the instruction at a moment wrote to one of its results.
func (r *Recovery) result(at moment, register Register) value {
	in := r.code.instructions[at.step]
	half := int(register.Number - in.destination().Number)
	switch {
	case in.incomplete:
		return value{}
	case register.File >= Predicate:
		return r.predicateResult(at, register)
	case in.wide():
		return r.wideResult(at).half(half)
	}
	a, b, c := in.sources()
	switch in.operation() {
	case opIADD3, opIADD, opLEA:
		return r.sum(at).half(0)
	case opMOV:
		return r.read(at, b)
	case opR2UR:
		// The compiler moves only what the lanes agree on, or lets them take turns.
		return r.read(at, a)
	case opSEL:
		if first := r.condition(at, predicateIn); first.ok {
			return r.read(at, [2]source{b, a}[first.n&1])
		}
	case opVIADD:
		if in.bits(73, 3) == 0 && !in.bit(highBit) {
			return r.addend(at, a).plus(r.addend(at, b)).half(0)
		}
	case opIMNMX:
		return r.extreme(at, r.read(at, a).extended(in.bit(signedBit)), r.read(at, b).extended(in.bit(signedBit)), true).half(0)
	case opVIMNMX:
		if in.bits(73, 4) == 0 {
			return r.extreme(at, r.read(at, a).extended(in.bit(72)), r.read(at, b).extended(in.bit(72)), true).half(0)
		}
	case opIABS:
		v := r.read(at, b)
		return word(uint32(max(int32(v.n), -int32(v.n))), v.ok)
	case opIMAD:
		return r.product(at).plus(r.addend(at, c)).plus(r.carry(at, predicateIn)).half(0)
	case opIMADWide:
		return r.product(at).plus(r.wideAddend(at, c)).plus(r.carry(at, predicateIn)).half(half)
	case opIMADHigh:
		return r.product(at).plus(r.wideAddend(at, c)).plus(r.carry(at, predicateIn)).half(1)
	case opLOP3:
		return lookUp(uint8(in.bits(72, 8)), r.read(at, a), r.read(at, b), r.read(at, c))
	case opSHF:
		return r.shift(at)
	case opSGXT:
		v, width := r.read(at, a), r.read(at, b)
		if unused := 32 - width.n; width.ok && unused < 32 {
			return value{uint64(int64(value{v.n << unused & (1<<32 - 1), true}.extended(in.bit(signedBit)).n) >> unused), v.ok}.half(0)
		}
	case opPRMT:
		if in.bits(72, 3) == 0 {
			return permute(r.read(at, c).above(r.read(at, a)), r.read(at, b))
		}
	case opHFMA2, opHFMA2MMA:
		// -0 × 0 + n is how the compiler loads a number with an idle unit.
		if a.register.constant() && a.negated && b.kind == inRegister && b.register.constant() && c.kind == immediate {
			return r.read(at, c)
		}
	case opI2F, opMUFU, opF2I:
		return r.estimate(at)
	case opCS2R:
		return value{0, in.bits(72, 8) == zeroRegister && in.bit(highBit)}
	case opS2R, opS2UR:
		return r.special(in)
	case opLDC, opULDC, opLDCU:
		return r.loadConstant(at, half)
	case opLDG, opLDS, opLDL, opLD:
		return r.load(at, half)
	}
	return value{}
}

func (r *Recovery) predicateResult(at moment, register Register) value {
	in := r.code.instructions[at.step]
	if in.operation() != opIADD3 && register != in.predicate(predicateOut) {
		return value{}
	}
	switch in.operation() {
	case opIADD3, opIADD, opLEA:
		// With two carries, which of them takes a sum's first is not known here.
		sum, alone := r.sum(at), in.operation() != opIADD3 || in.predicate(secondOut).constant()
		if first := register == in.predicate(predicateOut); !alone && r.carriesAreSummed(at.step) {
			return truth(first && sum.n>>32 > 0 || sum.n>>32 > 1, sum.ok && !in.wide())
		}
		return value{sum.n >> 32, sum.ok && !in.wide() && (sum.n>>32 == 0 || sum.n>>32 == 1 && alone)}
	case opISETP:
		return r.compare(at)
	case opLOP3:
		a, b, c := in.sources()
		v := lookUp(uint8(in.bits(72, 8)), r.read(at, a), r.read(at, b), r.read(at, c))
		return truth(v.n != 0, v.ok && !in.bit(highBit) && in.bits(predicateIn, 4) == falsePredicate)
	case opPLOP3:
		last := r.condition(at, 68)
		if in.bit(67) {
			last = r.register(at, Register{UniformPredicate, uint8(in.bits(68, 3))})
			last.n ^= in.bits(71, 1)
		}
		v := lookUp(uint8(in.bits(72, 5)<<3|in.bits(64, 3)), r.condition(at, predicateIn), r.condition(at, 77), last)
		return value{v.n & 1, v.ok}
	}
	return value{}
}

// carriesAreSummed reports whether the first to use an addition's two carries takes both, so that their order is of no account.
func (r *Recovery) carriesAreSummed(add step) bool {
	first, second := r.code.instructions[add].predicate(predicateOut), r.code.instructions[add].predicate(secondOut)
	for _, in := range r.code.instructions[add+1 : min(int(add)+64, len(r.code.instructions))] {
		if x, y := in.predicate(predicateIn), in.predicate(77); in.operation() == opIADD3 && in.bit(extendedBit) && (x == first || y == first) {
			return x == second || y == second
		}
	}
	return false
}

// wideResult computes an instruction that works on pairs of registers.
func (r *Recovery) wideResult(at moment) value {
	in := r.code.instructions[at.step]
	a, b, c := in.sources()
	switch in.operation() {
	case opMOV, opMOV64:
		if in.form() == 2 {
			return known(in.bits(firstSource, 64))
		}
		return r.pair(at, b)
	case opSEL:
		if first := r.condition(at, predicateIn); first.ok && first.n == 0 && b.kind == immediate {
			return known(in.bits(wideSource, 64))
		} else if first.ok {
			return r.pair(at, [2]source{b, a}[first.n&1])
		}
	case opIADD:
		return r.wideAddend(at, a).plus(r.wideAddend(at, b)).plus(r.carry(at, predicateIn))
	case opIADD3:
		return r.wideAddend(at, a).plus(r.wideAddend(at, b)).plus(r.wideAddend(at, c)).plus(r.carry(at, predicateIn)).plus(r.carry(at, 77))
	case opIMNMX:
		return r.extreme(at, r.pair(at, a), r.pair(at, b), in.bit(signedBit))
	}
	return value{}
}

// extreme is the lesser of two numbers if the instruction's predicate holds, and else the greater.
func (r *Recovery) extreme(at moment, x, y value, signed bool) value {
	lesser := r.condition(at, predicateIn)
	ok := x.ok && y.ok && lesser.ok
	if less := signed && int64(x.n) < int64(y.n) || !signed && x.n < y.n; less == (lesser.n == 1) {
		return value{x.n, ok}
	}
	return value{y.n, ok}
}

// permute is PRMT: each digit of the selector picks a byte, or its sign.
func permute(bytes, selector value) value {
	var n uint64
	for i := range 4 {
		digit := selector.n >> (4 * i)
		picked := uint8(bytes.n >> (8 * (digit & 7)))
		if digit&8 != 0 {
			picked = uint8(int8(picked) >> 7)
		}
		n |= uint64(picked) << (8 * i)
	}
	return value{n, bytes.ok && selector.ok}
}

// sum is IADD3 or LEA, with the carry above bit 31.
func (r *Recovery) sum(at moment) value {
	in := r.code.instructions[at.step]
	a, b, c := in.sources()
	if in.operation() == opIADD3 {
		return r.addend(at, a).plus(r.addend(at, b)).plus(r.addend(at, c)).plus(r.carry(at, predicateIn)).plus(r.carry(at, 77))
	}
	if in.op == opIADD {
		return r.addend(at, a).plus(r.addend(at, b)).plus(r.carry(at, predicateIn))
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
	x, y := r.read(at, a).extended(in.bit(signedBit)), r.read(at, b).extended(in.bit(signedBit))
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
	x, y, other := r.read(at, a).extended(in.bit(signedBit)), r.read(at, b).extended(in.bit(signedBit)), r.condition(at, predicateIn)
	if in.wide() {
		// With the top bits flipped, unsigned numbers compare as signed ones.
		x, y = r.pair(at, a), r.pair(at, b)
		flip := (1 - in.bits(signedBit, 1)) << 63
		x.n, y.n = x.n^flip, y.n^flip
	}
	left, right := int64(x.n), int64(y.n)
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
