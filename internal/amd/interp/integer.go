package interp

import (
	"math/bits"
	"strings"
)

func (f *function) bitwise(stem string, table uint8) bool {
	switch stem {
	case "mov", "movk", "sext", "accvgpr_read", "accvgpr_write", "accvgpr_mov":
		f.value = func(a, _, _ uint64) uint64 { return a }
	case "not":
		f.value = func(a, _, _ uint64) uint64 { return ^a }
	case "and":
		f.value = func(a, b, _ uint64) uint64 { return a & b }
	case "or", "or3":
		f.value = func(a, b, c uint64) uint64 { return a | b | c }
	case "xor", "xor3":
		f.value = func(a, b, c uint64) uint64 { return a ^ b ^ c }
	case "nand":
		f.value = func(a, b, _ uint64) uint64 { return ^(a & b) }
	case "nor":
		f.value = func(a, b, _ uint64) uint64 { return ^(a | b) }
	case "xnor":
		f.value = func(a, b, _ uint64) uint64 { return ^(a ^ b) }
	case "andn2", "and_not1":
		f.value = func(a, b, _ uint64) uint64 { return a &^ b }
	case "andn1", "and_not0":
		f.value = func(a, b, _ uint64) uint64 { return b &^ a }
	case "orn2", "or_not1":
		f.value = func(a, b, _ uint64) uint64 { return a | ^b }
	case "orn1", "or_not0":
		f.value = func(a, b, _ uint64) uint64 { return ^a | b }
	case "and_or":
		f.value = func(a, b, c uint64) uint64 { return a&b | c }
	case "bfi":
		f.value = func(a, b, c uint64) uint64 { return a&b | c&^a }
	case "bitop3":
		f.value = func(a, b, c uint64) (result uint64) {
			for row := range uint64(8) {
				result |= (a ^ (row>>2&1 - 1)) & (b ^ (row>>1&1 - 1)) & (c ^ (row&1 - 1)) & -uint64(table>>row&1)
			}
			return result
		}
	case "cndmask":
		f.sources[2] = number{laneBit, 1}
		f.value = func(a, b, c uint64) uint64 { return a&(c-1) | b&-c }
	case "cselect", "cmov", "cmovk":
		f.accumulates = stem != "cselect"
		f.value = func(a, b, c uint64) uint64 { return a&-c | b&(c-1) }
	case "bfrev", "brev":
		width := f.result.bits
		f.value = func(a, _, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - width) }
	case "pack_ll", "pack_lh", "pack_hl", "pack_hh":
		f.sources = [3]number{u32, u32, u32}
		low, high := 16*bit(stem[5] == 'h'), 16*bit(stem[6] == 'h')
		f.value = func(a, b, _ uint64) uint64 { return a>>low&0xffff | b>>high<<16 }
	default:
		return false
	}
	f.moves = first | second | third
	return true
}

func (f *function) shifting(stem string, operands int) bool {
	n := f.sources[0]
	count := uint64(n.bits - 1)
	f.moves = first
	switch stem {
	case "lshl":
		f.value = func(a, b, _ uint64) uint64 { return a << (b & count) }
	case "lshr":
		f.value = func(a, b, _ uint64) uint64 { return a >> (b & count) }
	case "ashr":
		f.value = func(a, b, _ uint64) uint64 { return uint64(int64(a) >> (b & count)) }
	case "lshlrev":
		f.moves, f.value = second, func(a, b, _ uint64) uint64 { return b << (a & count) }
	case "lshrrev":
		f.moves, f.value = second, func(a, b, _ uint64) uint64 { return b >> (a & count) }
	case "ashrrev":
		f.moves, f.value = second, func(a, b, _ uint64) uint64 { return uint64(int64(b) >> (a & count)) }
	case "lshl_or":
		f.moves, f.value = first|third, func(a, b, c uint64) uint64 { return a<<(b&count) | c }
	case "alignbit":
		f.moves, f.value = first|second, func(a, b, c uint64) uint64 { return (a<<32 | b) >> (c & 31) }
		f.sources[2].bits = 16
	case "alignbyte":
		f.moves, f.value = first|second, func(a, b, c uint64) uint64 { return (a<<32 | b) >> (c & 3 * 8) }
		f.sources[2].bits = 16
	case "perm":
		f.moves, f.value = first|second, permuteBytes
	case "bfe":
		f.value = func(a, b, c uint64) uint64 { return extract(n, a, b&count, c&count) }
		if operands == 2 {
			f.value = func(a, b, _ uint64) uint64 { return extract(n, a, b&count, min(b>>16&0x7f, 64)) }
		}
	case "bfm":
		f.moves, f.value = 0, func(a, b, _ uint64) uint64 { return (1<<(a&count) - 1) << (b & count) }
	case "bitset0":
		f.accumulates, f.moves, f.value = true, second, func(a, b, _ uint64) uint64 { return b &^ (1 << (a & count)) }
	case "bitset1":
		f.accumulates, f.moves, f.value = true, second, func(a, b, _ uint64) uint64 { return b | 1<<(a&count) }
	case "bitcmp0", "bitcmp1":
		want := bit(stem == "bitcmp1")
		f.flag = func(a, b, _ uint64) bool { return a>>(b&count)&1 == want }
	default:
		f.moves = 0
		return false
	}
	return true
}

func extract(n number, v, offset, width uint64) uint64 {
	switch {
	case width == 0:
		return 0
	case n.class == signed:
		return signExtend(uint64(int64(v)>>offset), uint8(width))
	}
	return v >> offset & ones(uint8(width))
}

func permuteBytes(a, b, selectors uint64) (result uint64) {
	all := a<<32 | b
	for i := range 4 {
		chosen := uint64(0xff)
		switch selector := selectors >> (8 * i) & 0xff; {
		case selector < 8:
			chosen &= all >> (8 * selector)
		case selector < 12:
			chosen *= all >> (16*(selector-8) + 15) & 1
		case selector == 12:
			chosen = 0
		}
		result |= chosen << (8 * i)
	}
	return result
}

func (f *function) arithmetic(stem string) bool {
	count := uint64(f.result.bits - 1)
	switch stem {
	case "add", "add_co", "addc", "addc_co", "add_co_ci", "add3", "addk", "addk_co":
		f.value = func(a, b, c uint64) uint64 { return a + b + c }
	case "sub", "sub_co", "subb", "subb_co", "sub_co_ci":
		f.value = func(a, b, c uint64) uint64 { return a - b - c }
	case "subrev", "subrev_co", "subbrev_co", "subrev_co_ci":
		f.value = func(a, b, c uint64) uint64 { return b - a - c }
	case "lshl1_add", "lshl2_add", "lshl3_add", "lshl4_add":
		shift := stem[4] - '0'
		f.value = func(a, b, _ uint64) uint64 { return a<<shift + b }
	case "lshl_add":
		f.value = func(a, b, c uint64) uint64 { return a<<(b&count) + c }
	case "add_lshl":
		f.value = func(a, b, c uint64) uint64 { return (a + b) << (c & count) }
	case "xad":
		f.value = func(a, b, c uint64) uint64 { return a ^ b + c }
	case "mul", "mul_lo", "mulk", "mad", "mad_co", "mad_legacy":
		f.sources[2] = f.result
		f.value = func(a, b, c uint64) uint64 { return a*b + c }
	default:
		return f.ordering(stem)
	}
	f.carries = true
	f.accumulates = strings.HasPrefix(stem, "addk") || stem == "mulk"
	if strings.HasPrefix(stem, "addc") || strings.HasPrefix(stem, "subb") || strings.HasSuffix(stem, "_ci") {
		f.sources[2] = number{laneBit, 1}
	}
	// The flag is the carry of an unsigned result, and the overflow of a signed one.
	n, value := f.result, f.value
	f.flag = func(a, b, c uint64) bool { v := value(a, b, c); return n.extend(v) != v }
	if n.bits == 64 {
		f.flag = func(a, b, c uint64) bool {
			_, carry := bits.Add64(a*b, c, 0)
			if n.class == signed { // It is then bit 64 of the 65-bit sum.
				return (a*b>>63+c>>63+carry)&1 != 0
			}
			return carry != 0
		}
	}
	return true
}

// ordering holds the functions that compare. None has 64 bits, so a widened value always fits an int64.
func (f *function) ordering(stem string) bool {
	ordered := func(g func(a, b, c int64) int64) {
		f.value = func(a, b, c uint64) uint64 { return uint64(g(int64(a), int64(b), int64(c))) }
	}
	switch stem {
	case "min":
		f.value = func(a, b, _ uint64) uint64 { return uint64(min(int64(a), int64(b))) }
		f.flag = func(a, b, _ uint64) bool { return int64(a) < int64(b) }
	case "max":
		f.value = func(a, b, _ uint64) uint64 { return uint64(max(int64(a), int64(b))) }
		f.flag = func(a, b, _ uint64) bool { return int64(a) > int64(b) }
	case "min3":
		ordered(func(a, b, c int64) int64 { return min(a, b, c) })
	case "max3":
		ordered(func(a, b, c int64) int64 { return max(a, b, c) })
	case "med3":
		ordered(func(a, b, c int64) int64 { return max(min(a, b), min(max(a, b), c)) })
	case "minmax":
		ordered(func(a, b, c int64) int64 { return max(min(a, b), c) })
	case "maxmin":
		ordered(func(a, b, c int64) int64 { return min(max(a, b), c) })
	case "abs", "absdiff":
		ordered(func(a, b, _ int64) int64 { d := int64(int32(a - b)); return max(d, -d) })
	case "sad":
		width := f.result.bits
		f.result, f.sources = u32, [3]number{u32, u32, u32}
		f.value = func(a, b, c uint64) uint64 {
			for at := uint8(0); at < 32; at += width {
				x, y := a>>at&ones(width), b>>at&ones(width)
				c += max(x, y) - min(x, y)
			}
			return c
		}
	case "mul_hi":
		f.value = func(a, b, _ uint64) uint64 { return a * b >> 32 }
	default:
		return false
	}
	return true
}

func (f *function) counting(stem string) bool {
	const none = ^uint64(0)
	n := f.sources[0]
	switch stem {
	case "bcnt", "bcnt1":
		f.value = func(a, b, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) + b }
	case "bcnt0":
		f.value = func(a, _, _ uint64) uint64 { return uint64(int(n.bits) - bits.OnesCount64(a)) }
	case "mbcnt_lo", "mbcnt_hi":
		half := 32 * bit(stem == "mbcnt_hi")
		f.sources[2] = number{laneNumber, 8}
		f.value = func(a, b, lane uint64) uint64 { return uint64(bits.OnesCount64(a<<half&(1<<lane-1))) + b }
	case "ff0", "ff1", "ffbl", "ctz":
		invert := -bit(stem == "ff0") & ones(n.bits)
		f.value = func(a, _, _ uint64) uint64 {
			if a == invert {
				return none
			}
			return uint64(bits.TrailingZeros64(a ^ invert))
		}
	case "ffbh", "flbit", "clz", "cls":
		f.value = func(a, _, _ uint64) uint64 {
			if n.class == signed && int64(a) < 0 {
				a = ^a
			}
			if a == 0 {
				return none
			}
			return uint64(int(n.bits) - bits.Len64(a))
		}
	default:
		return false
	}
	return true
}

// dot sums the products of the pieces of two words onto a third.
func (f *function) dot(stem string) {
	piece := f.sources[0]
	// The mnemonics without a known type of piece, such as iu8 and fp8, have a longer stem.
	if f.result.bits != 32 || len(strings.TrimSuffix(strings.TrimSuffix(stem, "acc"), "c")) != len("dot2") {
		return
	}
	f.accumulates = strings.HasSuffix(stem, "c")
	f.sources = [3]number{u32, u32, f.result}
	if piece.isFloat() {
		f.approximate = true
		f.value = func(a, b, c uint64) uint64 {
			low, high := piece.decode(a&0xffff)*piece.decode(b&0xffff), piece.decode(a>>16)*piece.decode(b>>16)
			return fromReal(low + high + toReal(c))
		}
		return
	}
	f.value = func(a, b, c uint64) uint64 {
		for at := uint8(0); at < 32; at += piece.bits {
			c += piece.extend(a>>at) * piece.extend(b>>at)
		}
		return c
	}
}
