package interp

import (
	"math"
	"math/big"
	"strings"
)

// All floats are worked on as float64. For a sum or a product of narrower ones,
// rounding twice gives the same as rounding once. Explicit conversions keep
// Go from fusing operations.

func toReal(v uint64) float64   { return math.Float64frombits(v) }
func fromReal(x float64) uint64 { return math.Float64bits(x) }

func (f *function) unary(g func(float64) float64) {
	f.real = func(a, _, _ float64) float64 { return g(a) }
}

func (f *function) floating(stem string) {
	n := f.result
	switch stem {
	case "add":
		f.real = func(a, b, _ float64) float64 { return a + b }
	case "sub":
		f.real = func(a, b, _ float64) float64 { return a - b }
	case "subrev":
		f.real = func(a, b, _ float64) float64 { return b - a }
	case "mul":
		f.real = func(a, b, _ float64) float64 { return a * b }
	case "mul_legacy", "mul_dx9_zero":
		f.real = func(a, b, _ float64) float64 {
			if a == 0 || b == 0 {
				return 0
			}
			return a * b
		}
	case "fma", "fmac", "fmaak", "fmamk":
		f.accumulates, f.real = stem == "fmac", fusedFor(n)
	case "mad", "mac", "madak", "madmk":
		f.accumulates, f.flushes = stem == "mac", true
		f.real = func(a, b, c float64) float64 { return n.decode(n.flush(n.encode(a*b))) + c }
	case "trunc", "ceil", "floor", "rndne":
		f.unary(map[string]func(float64) float64{"trunc": math.Trunc, "ceil": math.Ceil, "floor": math.Floor, "rndne": math.RoundToEven}[stem])
	case "fract":
		belowOne := n.decode(n.encode(1) - 1)
		f.unary(func(a float64) float64 { return min(a-math.Floor(a), belowOne) })
	case "ldexp":
		f.sources[1] = number{signed, min(n.bits, 32)}
		f.value = func(a, b, _ uint64) uint64 { return fromReal(math.Ldexp(toReal(a), int(int32(b)))) }
	case "frexp_mant":
		f.unary(func(a float64) float64 { fraction, _ := math.Frexp(a); return fraction })
	case "frexp_exp":
		f.value = func(a, _, _ uint64) uint64 { _, exponent := math.Frexp(toReal(a)); return uint64(exponent) }
	case "pack":
		f.sources[0].class, f.sources[1].class = floatBits, floatBits
		f.moves, f.value = first|second, func(a, b, _ uint64) uint64 { return a | b<<16 }
	case "div_scale", "div_fmas", "div_fixup":
		f.division(stem)
	default:
		if f.extreme(stem); transcendentals[stem] != nil {
			f.unary(transcendentals[stem])
			f.approximate, f.flushes = true, f.result == f32
		}
	}
}

func fusedFor(n number) func(a, b, c float64) float64 {
	if n.bits == 64 {
		return math.FMA
	}
	return fusedNarrow
}

// fusedNarrow returns a×b+c for floats of at most 32 bits. It rounds to odd,
// so that rounding again to their width is as good as rounding once.
func fusedNarrow(a, b, c float64) float64 {
	product := float64(a * b)
	sum := product + c
	part := sum - product
	lost := (product - (sum - part)) + (c - part)
	v := fromReal(sum)
	switch {
	case v&1 != 0 || lost == 0 || math.IsNaN(lost):
		return sum
	case (lost > 0) == (sum > 0):
		return toReal(v + 1)
	}
	return toReal(v - 1)
}

// preferNumber returns the one of a and b that is not NaN, or else both.
func preferNumber(a, b float64) (float64, float64) {
	switch {
	case math.IsNaN(a):
		return b, b
	case math.IsNaN(b):
		return a, a
	}
	return a, b
}

func minNumber(a, b float64) float64 { a, b = preferNumber(a, b); return min(a, b) }
func maxNumber(a, b float64) float64 { a, b = preferNumber(a, b); return max(a, b) }

func (f *function) extreme(stem string) {
	least, most := minNumber, maxNumber
	if strings.Contains(stem, "imum") { // These let a NaN through.
		least = func(a, b float64) float64 { return min(a, b) }
		most = func(a, b float64) float64 { return max(a, b) }
	}
	switch strings.ReplaceAll(stem, "imum", "") {
	case "min":
		f.real = func(a, b, _ float64) float64 { return least(a, b) }
	case "max":
		f.real = func(a, b, _ float64) float64 { return most(a, b) }
	case "min3":
		f.real = func(a, b, c float64) float64 { return least(least(a, b), c) }
	case "max3":
		f.real = func(a, b, c float64) float64 { return most(most(a, b), c) }
	case "minmax":
		f.real = func(a, b, c float64) float64 { return most(least(a, b), c) }
	case "maxmin":
		f.real = func(a, b, c float64) float64 { return least(most(a, b), c) }
	case "med3":
		f.real = func(a, b, c float64) float64 {
			if math.IsNaN(a) || math.IsNaN(b) || math.IsNaN(c) {
				return least(least(a, b), c)
			}
			return max(min(a, b), min(max(a, b), c))
		}
	}
}

// transcendentals are approximated by the hardware. Angles are in turns.
var transcendentals = map[string]func(float64) float64{
	"rcp":       func(a float64) float64 { return 1 / a },
	"rcp_iflag": func(a float64) float64 { return 1 / a },
	"rsq":       func(a float64) float64 { return 1 / math.Sqrt(a) },
	"sqrt":      math.Sqrt,
	"exp":       math.Exp2,
	"log":       math.Log2,
	"sin":       func(a float64) float64 { return math.Sin(2 * math.Pi * math.Remainder(a, 1)) },
	"cos":       func(a float64) float64 { return math.Cos(2 * math.Pi * math.Remainder(a, 1)) },
}

// division holds the three instructions around the Newton steps of a division. The first
// scales the operands away from overflow and denormals, the second undoes
// that in the last step, and the third supplies the special cases.
func (f *function) division(stem string) {
	n := f.result
	scale := 2 * int(n.bits)
	switch stem {
	case "div_scale":
		f.real = func(a, denominator, numerator float64) float64 {
			if numerator == 0 || denominator == 0 {
				return math.NaN()
			}
			below, above := divisionScales(n, denominator, numerator)
			if a == denominator {
				return math.Ldexp(a, below*scale)
			}
			return math.Ldexp(a, above*scale)
		}
		f.flag = func(_, denominator, numerator uint64) bool {
			below, above := divisionScales(n, toReal(denominator), toReal(numerator))
			return below != above
		}
	case "div_fmas":
		f.real = fusedFor(n)
		f.realIfVCC = func(a, b, c float64) float64 {
			if math.Abs(c) >= 2 {
				return fusedScaled(n, a, b, c, scale)
			}
			return fusedScaled(n, a, b, c, -scale)
		}
	default:
		f.real = func(quotient, denominator, numerator float64) float64 {
			// For zeros, infinities, NaNs and results far out of range, the estimate is not used.
			plain := numerator / denominator
			if rounded := n.decode(n.encode(plain)); rounded == 0 || !isFinite(rounded) || !isFinite(quotient) {
				return plain
			}
			return math.Copysign(quotient, plain)
		}
	}
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// divisionScales returns how often to scale up the denominator and the numerator.
func divisionScales(n number, denominator, numerator float64) (below, above int) {
	if numerator == 0 || denominator == 0 {
		return 0, 0
	}
	bias := n.exponentBias()
	exponent := func(x float64) int { return int(n.encode(math.Abs(x)) >> n.fractionBits()) }
	smallest := math.Ldexp(1, 1-bias)
	tinyReciprocal, tinyQuotient := math.Abs(1/denominator) < smallest, math.Abs(numerator/denominator) < smallest
	switch {
	case exponent(numerator)-exponent(denominator) >= (bias+1)*3/4:
		return 1, 0
	case exponent(denominator) == 0:
		return 1, 1
	case tinyReciprocal && tinyQuotient:
		return -1, 0
	case tinyReciprocal:
		return -1, -1
	case tinyQuotient:
		return 0, 1
	case exponent(numerator) <= n.fractionBits()+int(n.bits/64):
		return 1, 1
	}
	return 0, 0
}

// fusedScaled returns (a×b+c)×2^scale with one rounding, even where that is a denormal.
func fusedScaled(n number, a, b, c float64, scale int) float64 {
	if n.bits != 64 {
		return math.Ldexp(fusedNarrow(a, b, c), scale)
	}
	if !isFinite(a) || !isFinite(b) || !isFinite(c) {
		return math.FMA(a, b, c)
	}
	const exact = 4400 // Enough bits for any sum of a product and a float64.
	sum := new(big.Float).SetPrec(exact).Mul(big.NewFloat(a), big.NewFloat(b))
	sum.Add(sum, big.NewFloat(c))
	x, _ := sum.SetMantExp(sum, scale).Float64()
	return x
}

func (f *function) convert(stem string) {
	to, from := f.result, f.sources[0]
	toInteger := func(round func(float64) float64) {
		least, most := to.limits()
		f.value = func(a, _, _ uint64) uint64 {
			if math.IsNaN(toReal(a)) {
				return 0
			}
			return uint64(int64(min(max(round(toReal(a)), float64(least)), float64(most))))
		}
	}
	pair := func(half func(v uint64) uint64) {
		f.result = u32
		f.value = func(a, b, _ uint64) uint64 { return half(a)&0xffff | half(b)<<16 }
	}
	switch {
	case stem == "cvt" && to.isFloat() == from.isFloat():
		f.value = func(a, _, _ uint64) uint64 { return a }
	case stem == "cvt" && to.isFloat():
		f.value = func(a, _, _ uint64) uint64 { return fromReal(float64(int64(a))) }
	case stem == "cvt":
		toInteger(math.Trunc)
	case stem == "cvt_flr" || stem == "cvt_floor":
		toInteger(math.Floor)
	case stem == "cvt_rpi" || stem == "cvt_nearest":
		toInteger(func(a float64) float64 { return math.Floor(a + 0.5) })
	case stem == "cvt_hi":
		f.sources[0] = u32
		f.value = func(a, _, _ uint64) uint64 { return fromReal(from.decode(a >> 16)) }
	case strings.HasPrefix(stem, "cvt_ubyte"):
		shift := 8 * (stem[len(stem)-1] - '0')
		f.sources[0] = number{unsigned, shift + 8}
		f.value = func(a, _, _ uint64) uint64 { return fromReal(float64(a >> shift)) }
	case to.bits != 16 || from.bits != 32 || to.isFloat() != from.isFloat():
	case stem == "cvt_pkrtz" || stem == "cvt_pk_rtz":
		pair(func(v uint64) uint64 { return to.encodeBiased(toReal(v), TowardZero) })
	case stem == "cvt_pk" && to.isFloat():
		pair(func(v uint64) uint64 { return to.encode(toReal(v)) })
	case stem == "cvt_pk":
		pair(to.saturate)
	}
}
