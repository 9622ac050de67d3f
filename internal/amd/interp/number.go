package interp

import (
	"math"
	"slices"
	"strings"
)

// number is the type in which an instruction reads or writes a value. While it is
// worked on, an integer is widened to 64 bits and a float to a float64's bits.
type number struct {
	class class
	bits  uint8
}

type class uint8

const (
	unsigned class = iota
	signed
	float
	// brain is bfloat16.
	brain
	// floatBits is a float that is moved or inspected, and so is neither widened nor flushed.
	floatBits
	// laneBit is the lane's own bit of a scalar mask.
	laneBit
	// laneNumber is no operand, but the number of the lane.
	laneNumber
)

var (
	u32 = number{unsigned, 32}
	i32 = number{signed, 32}
	f16 = number{float, 16}
	f32 = number{float, 32}
)

func (n number) isFloat() bool { return n.class == float || n.class == brain }

func ones(bits uint8) uint64 { return 1<<bits - 1 }

func signExtend(v uint64, bits uint8) uint64 { return uint64(int64(v<<(64-bits)) >> (64 - bits)) }

// extend widens an integer.
func (n number) extend(v uint64) uint64 {
	if n.class == signed {
		return signExtend(v, n.bits)
	}
	return v & ones(n.bits)
}

// limits returns the range of an integer type of at most 32 bits.
func (n number) limits() (least, most int64) {
	if n.class == signed {
		return -1 << (n.bits - 1), 1<<(n.bits-1) - 1
	}
	return 0, 1<<n.bits - 1
}

func (n number) saturate(v uint64) uint64 {
	least, most := n.limits()
	return uint64(min(max(int64(v), least), most))
}

// fractionBits returns the number of stored bits of a float's significand.
func (n number) fractionBits() int {
	switch {
	case n.class == brain:
		return 7
	case n.bits == 16:
		return 10
	case n.bits == 32:
		return 23
	}
	return 52
}

func (n number) exponentBias() int { return 1<<(int(n.bits)-n.fractionBits()-2) - 1 }

// flush turns a denormal into a zero of the same sign.
func (n number) flush(v uint64) uint64 {
	if v&ones(n.bits-1)>>n.fractionBits() == 0 {
		return v & (1 << (n.bits - 1))
	}
	return v
}

// decode returns the value of a float's bits.
func (n number) decode(v uint64) float64 {
	switch {
	case n.bits == 32:
		return float64(math.Float32frombits(uint32(v)))
	case n.bits == 64:
		return math.Float64frombits(v)
	case n.class == brain:
		return float64(math.Float32frombits(uint32(v) << 16))
	}
	sign, exponent, fraction := v>>15&1<<63, v>>10&31, v&0x3ff
	switch exponent {
	case 0:
		return math.Float64frombits(sign | math.Float64bits(float64(fraction)*0x1p-24))
	case 31:
		return math.Float64frombits(sign | 0x7ff<<52 | fraction<<42)
	}
	return math.Float64frombits(sign | (exponent+1023-15)<<52 | fraction<<42)
}

// encode rounds x to the nearest float of this type.
func (n number) encode(x float64) uint64 {
	switch n.bits {
	case 32:
		return uint64(math.Float32bits(float32(x)))
	case 64:
		return math.Float64bits(x)
	}
	fraction, bias := n.fractionBits(), n.exponentBias()
	sign, infinity := math.Float64bits(x)>>63<<15, uint64(2*bias+1)<<fraction
	switch {
	case math.IsNaN(x):
		return sign | infinity | 1<<(fraction-1)
	case math.IsInf(x, 0):
		return sign | infinity
	}
	exponent := max(int(math.Float64bits(x)>>52&0x7ff)-1023, 1-bias)
	// The significand's leading 1 adds itself to the exponent, as does a carry from rounding.
	significand := uint64(math.RoundToEven(math.Ldexp(math.Abs(x), fraction-exponent)))
	return sign | min(uint64(exponent+bias-1)<<fraction+significand, infinity)
}

// encodeBiased rounds x in the given direction.
func (n number) encodeBiased(x float64, bias Bias) uint64 {
	v := n.encode(x)
	if bias == Nearest || x == 0 || math.IsInf(x, 0) {
		return v
	}
	// A float64 result has no spare bits that would say which way it was rounded.
	rounded, wide := math.Abs(n.decode(v)), n.bits == 64 && !math.IsNaN(x)
	switch {
	case bias == TowardZero && (rounded > math.Abs(x) || wide):
		return v - 1
	case bias == AwayFromZero && (rounded < math.Abs(x) || wide):
		return v + 1
	}
	return v
}

// flushes says whether a mode makes zeros of this type's denormal sources and results.
func (n number) flushes(mode uint32) (sources, results bool) {
	if n.class == brain {
		return false, false
	}
	if mode >>= modeDenormalShift; n.bits != 32 {
		mode >>= 2
	}
	return mode&1 == 0, mode&2 == 0
}

// mnemonic is an instruction's name taken apart: v_mul_hi_u32_u24 has the
// stem "mul_hi", the result u32 and sources u24.
type mnemonic struct {
	stem           string
	result, source number
}

func parseMnemonic(name string) mnemonic {
	m := mnemonic{result: u32, source: u32}
	var stem []string
	typed := false
	for i, word := range strings.Split(name, "_") {
		n, isType := parseNumber(word)
		switch {
		case isType && !typed:
			m.result, m.source, typed = n, n, true
		case isType:
			m.source = n
		// These words tell encodings apart, not meanings.
		case i > 0 && word != "dual" && word != "nc" && word != "num" && word != "s":
			stem = append(stem, word)
		}
	}
	m.stem = strings.Join(stem, "_")
	return m
}

func parseNumber(word string) (number, bool) {
	if word == "bf16" {
		return number{brain, 16}, true
	}
	if len(word) < 2 {
		return number{}, false
	}
	size := slices.Index([]string{"4", "8", "16", "24", "32", "64"}, word[1:])
	if size < 0 {
		return number{}, false
	}
	kind := strings.IndexByte("buif", word[0])
	return number{class(max(kind-1, 0)), [...]uint8{4, 8, 16, 24, 32, 64}[size]}, kind >= 0
}
