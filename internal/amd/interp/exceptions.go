package interp

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"gpudbg/wave"
)

// Exception is arithmetic that made a NaN or an infinity out of what was none.
type Exception struct {
	// Reason is an invalid operation, a division by zero or an overflow.
	Reason wave.StopReasons
	// Lanes is the one lane that raised it, or every active lane for a scalar instruction.
	Lanes    wave.LaneMask
	function *function
	operands [3]float64
	result   float64
}

// notations has $1 to $3 for the operands.
var notations = map[string]string{
	"add": "$1 + $2", "sub": "$1 - $2", "subrev": "$2 - $1", "mul": "$1 * $2", "div_fixup": "$3 / $2", "ldexp": "ldexp($1, ...)",
	"rcp": "1 / $1", "rsq": "1 / sqrt($1)", "sqrt": "sqrt($1)", "log": "log2($1)", "exp": "exp2($1)", "sin": "sin($1)", "cos": "cos($1)",
	"fract": "fract($1)", "cvt": "$1",
}

// String gives the operation as in a program: "inf - inf".
func (e Exception) String() string {
	notation := cmp.Or(notations[e.function.stem], "$1 * $2 + $3")
	for i, x := range e.operands {
		notation = strings.Replace(notation, "$"+strconv.Itoa(i+1), floatText(x, e.function.sources[i]), 1)
	}
	notation = strings.NewReplacer("+ -", "- ", "- -", "+ ").Replace(notation)
	if e.Reason == wave.StopFPOverflow {
		return notation + " is too large for " + strconv.Itoa(int(e.function.result.bits)) + " bits"
	}
	return notation + " gives " + floatText(e.result, e.function.result)
}

func floatText(x float64, n number) string {
	return strings.NewReplacer("+Inf", "inf", "Inf", "inf").Replace(strconv.FormatFloat(x, 'g', -1, max(int(n.bits), 32)))
}

// raises reports whether the function can raise an exception. The steps inside a division leave that to its last.
func (f *function) raises() bool {
	_, noted := notations[f.stem]
	return f.result.isFloat() && f.sources[0].isFloat() && (noted || strings.HasPrefix(f.stem, "fma") || strings.HasPrefix(f.stem, "ma") && f.flushes)
}

// raise tells the machine if one result, already narrowed, is an exception.
func (f *function) raise(m *Machine, lanes wave.LaneMask, sources [3]uint64, result uint64) {
	e := Exception{Lanes: lanes, function: f, result: f.result.decode(result)}
	if isFinite(e.result) {
		return
	}
	finite := true
	for i, bits := range sources {
		if !f.sources[i].isFloat() || i == 0 && f.stem == "div_fixup" {
			continue
		}
		if e.operands[i] = toReal(bits); math.IsNaN(e.operands[i]) {
			return
		}
		finite = finite && isFinite(e.operands[i])
	}
	pole := map[string]float64{"rcp": e.operands[0], "rsq": e.operands[0], "log": e.operands[0], "div_fixup": e.operands[1]}
	switch at, has := pole[f.stem]; {
	case math.IsNaN(e.result):
		e.Reason = wave.StopFPInvalidOperation
	case !finite:
		return
	case has && at == 0:
		e.Reason = wave.StopFPDivideByZero
	default:
		e.Reason = wave.StopFPOverflow
	}
	m.Raise(e)
}
