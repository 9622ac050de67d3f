package interp

import (
	"math"
	"strings"
)

// function is the arithmetic of an instruction, whether a scalar, a vector or a
// packed one carries it out. It works on widened values; see [number].
type function struct {
	stem    string
	result  number
	sources [3]number
	// At most one of value and real computes the result.
	value func(a, b, c uint64) uint64
	real  func(a, b, c float64) float64
	// realIfVCC replaces real in the lanes whose bit of vcc is set.
	realIfVCC func(a, b, c float64) float64
	// flag computes a comparison, a carry or the like.
	flag func(a, b, c uint64) bool
	// accumulates makes the destination's old value the last source.
	accumulates bool
	// approximate says that the hardware's result may differ in its last bits.
	approximate bool
	// flushes says that denormals count as zero whatever the mode.
	flushes bool

	// Compilers leave unused parts of registers undefined, so a result must not
	// become unknown through bits that cannot reach it. moves has bit n set if each
	// bit of the result depends on at most one bit of source n. carries says that
	// each bit depends only on those of the sources that are no higher.
	moves   uint8
	carries bool
}

// The sources of function.moves.
const (
	first = 1 << iota
	second
	third
)

// functionOf returns what a mnemonic computes from the given number of operands.
func functionOf(name mnemonic, operands int, table uint8) (function, bool) {
	f := function{stem: name.stem, result: name.result, sources: [3]number{name.source, name.source, name.source}}
	switch {
	case strings.HasPrefix(name.stem, "cmp"):
		f.compare(name.stem)
	case strings.HasPrefix(name.stem, "cvt"):
		f.convert(name.stem)
	case strings.HasPrefix(name.stem, "dot"):
		f.dot(name.stem)
	case name.source.isFloat():
		f.floating(name.stem)
	default:
		_ = f.bitwise(name.stem, table) || f.shifting(name.stem, operands) || f.arithmetic(name.stem) || f.counting(name.stem)
	}
	return f, f.value != nil || f.real != nil || f.flag != nil
}

// unknownBits returns the bits of an integer result that the sources' unknown bits can reach.
func (f *function) unknownBits(values, unknown [3]uint64) uint64 {
	var affected uint8
	for i, u := range unknown {
		if u != 0 {
			affected |= 1 << i
			values[i] &^= u
		}
	}
	switch {
	case affected == 0:
		return 0
	case f.carries:
		all := unknown[0] | unknown[1] | unknown[2]
		return all | -all
	case affected&^f.moves != 0:
		return ^uint64(0)
	}
	// Trying each source's unknown bits as all zeros and all ones covers every case.
	base := f.value(values[0], values[1], values[2])
	var varying uint64
	for set := affected; set != 0; set = (set - 1) & affected {
		try := values
		for i := range try {
			try[i] |= unknown[i] * uint64(set>>i&1)
		}
		varying |= base ^ f.value(try[0], try[1], try[2])
	}
	return varying
}

func bit(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// The outcomes of comparing two values.
const (
	less = 1 << iota
	equal
	greater
	unordered
)

// conditions has the outcomes for which each holds. An "n" before one negates it.
var conditions = map[string]uint8{
	"f":   0,
	"lt":  less,
	"eq":  equal,
	"le":  less | equal,
	"gt":  greater,
	"lg":  less | greater,
	"ne":  less | greater,
	"ge":  greater | equal,
	"o":   less | equal | greater,
	"u":   unordered,
	"t":   less | equal | greater | unordered,
	"tru": less | equal | greater | unordered,
}

func (f *function) compare(stem string) {
	_, condition, _ := strings.Cut(stem, "_")
	n := f.sources[0]
	if condition == "class" {
		f.sources[0].class, f.sources[1] = floatBits, number{unsigned, 16}
		f.flag = func(a, b, _ uint64) bool { return b>>classOf(n, a)&1 != 0 }
		return
	}
	outcomes, ok := conditions[condition]
	if rest, negated := strings.CutPrefix(condition, "n"); negated && !ok {
		outcomes, ok = conditions[rest]
		outcomes = ^outcomes
	}
	switch {
	case !ok:
	case n.isFloat():
		f.flag = func(a, b, _ uint64) bool {
			return outcomes&order(math.Float64frombits(a), math.Float64frombits(b)) != 0
		}
	case n.class == signed:
		f.flag = func(a, b, _ uint64) bool { return outcomes&order(int64(a), int64(b)) != 0 }
	default:
		f.flag = func(a, b, _ uint64) bool { return outcomes&order(a, b) != 0 }
	}
}

func order[T float64 | int64 | uint64](a, b T) uint8 {
	switch {
	case a < b:
		return less
	case a == b:
		return equal
	case a > b:
		return greater
	}
	return unordered
}

// classOf numbers a float's class: signalling and quiet NaN, then from −∞ up to +∞.
func classOf(n number, v uint64) int {
	fraction := n.fractionBits()
	magnitude := v & ones(n.bits-1)
	infinity := ones(n.bits-1) >> fraction << fraction
	var rank int
	switch {
	case magnitude > infinity:
		return int(magnitude >> (fraction - 1) & 1)
	case magnitude == infinity:
		rank = 3
	case magnitude>>fraction != 0:
		rank = 2
	case magnitude != 0:
		rank = 1
	}
	if magnitude != v {
		return 5 - rank
	}
	return 6 + rank
}
