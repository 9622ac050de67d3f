package eval

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
)

// arguments has the count that each function takes.
var arguments = map[string]int{"isnan": 1, "isinf": 1, "isfinite": 1, "$_streq": 2, "$_isvoid": 1}

// FunctionNames lists the functions that an expression may call.
func FunctionNames() []string { return slices.Sorted(maps.Keys(arguments)) }

var errUnset = errors.New("has not been set")

func (e *evaluator) call(name string, operands []*node) (Value, error) {
	if name == "$_streq" {
		return e.sameString(operands)
	}
	v, err := e.value(operands[0])
	switch {
	case name == "$_isvoid" && (err == nil || errors.Is(err, errUnset)):
		return boolean(err != nil), nil
	case err != nil:
		return v, err
	}
	found, err := anyFloat(registersAsFloat(v), func(f float64) bool {
		return name != "isinf" && math.IsNaN(f) || name != "isnan" && math.IsInf(f, 0)
	})
	return boolean(found != (name == "isfinite")), err
}

// anyFloat reports whether a number is such, or any element of an array of them.
func anyFloat(v Value, such func(float64) bool) (bool, error) {
	t := v.Type
	for depth := 0; t.Kind == symbols.Array && depth < maxNesting; depth++ {
		t = t.Elem()
	}
	if !t.IsFloat() {
		return false, fmt.Errorf("a floating-point number or an array of them is needed, not a value of type %s", describe(v.Type))
	}
	data, err := v.Bytes()
	for ; err == nil && uint64(len(data)) >= t.Size; data = data[t.Size:] {
		if s, _ := t.Decode(data); such(s.Float()) {
			return true, nil
		}
	}
	return false, err
}
