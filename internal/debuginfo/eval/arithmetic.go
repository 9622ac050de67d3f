package eval

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func (e *evaluator) unary(op string, n *node) (Value, error) {
	if op == "!" {
		yes, err := e.truth(n)
		return boolean(!yes), err
	}
	v, err := e.value(n)
	switch {
	case op == "sizeof" && v.Type != nil && (err == nil || n.op == opName): // even of a variable that is gone
		return fromBits(unsignedLongType, v.Type.Size), nil
	case err != nil:
		return v, err
	case op == "*":
		return e.dereference(v)
	case op == "&":
		return addressOf(v)
	}
	s, err := v.Scalar()
	switch {
	case err != nil:
		return v, err
	case op == "+" && !v.Type.IsInteger():
		return fromBits(v.Type, s.Bits), nil
	case op == "-" && v.Type.IsFloat():
		return fromFloat(v.Type, -s.Float()), nil
	case !v.Type.IsInteger():
		return v, fmt.Errorf("%s does not apply to type %s", op, describe(v.Type))
	}
	t := promoted(v.Type)
	if 0 < v.bits && v.bits < 32 {
		t = intType
	}
	return fromBits(t, map[string]uint64{"+": s.Bits, "-": -s.Bits, "~": ^s.Bits}[op]), nil
}

// promoted is the type in which C computes with an integer or an address.
func promoted(t *symbols.Type) *symbols.Type {
	switch {
	case t.IsPointer(), t.Size == 8 && t.Kind == symbols.Unsigned:
		return unsignedLongType
	case t.Size == 8:
		return longType
	case t.Size == 4 && t.Kind == symbols.Unsigned:
		return unsignedType
	}
	return intType
}

// common is the type of C's usual arithmetic conversions.
func common(a, b *symbols.Type) *symbols.Type {
	switch {
	case a.IsFloat() && a.Size == 8, b.IsFloat() && b.Size == 8:
		return doubleType
	case a.IsFloat(), b.IsFloat():
		return floatType
	}
	if a, b = promoted(a), promoted(b); a.Size > b.Size || a.Size == b.Size && a.Kind == symbols.Unsigned {
		return a
	}
	return b
}

func (e *evaluator) binary(op string, left, right *node) (Value, error) {
	switch op {
	case "&&", "||":
		yes, err := e.truth(left)
		if err == nil && yes == (op == "&&") {
			yes, err = e.truth(right)
		}
		return boolean(yes), err
	case "@":
		return e.repeat(left, right)
	}
	var operands [2]symbols.Scalar
	for i, n := range []*node{left, right} {
		v, err := e.operand(n)
		if err == nil {
			operands[i], err = v.Scalar()
		}
		if err != nil {
			return v, err
		}
		if 0 < v.bits && v.bits < 32 { // C promotes a narrow bit field, even an unsigned one, to int
			operands[i].Type = intType
		}
	}
	a, b := operands[0], operands[1]
	if op == "+" && b.Type.IsPointer() {
		a, b = b, a
	}
	if a.Type.IsPointer() && b.Type.IsPointer() && a.Type.Space != b.Type.Space {
		var errA, errB error
		a.Bits, errA = e.translate(a.Bits, a.Type.Space, wave.Generic)
		b.Bits, errB = e.translate(b.Bits, b.Type.Space, wave.Generic)
		if err := cmp.Or(errA, errB); err != nil {
			return Value{}, err
		}
	}
	t := common(a.Type, b.Type)
	switch {
	case a.Type.IsPointer() && (op == "+" || op == "-"):
		return pointerArithmetic(op, a, b)
	case t.IsFloat():
		return floatArithmetic(op, t, a.Float(), b.Float())
	case op == "<<" || op == ">>":
		return shift(op, a, b)
	}
	a, _ = fromBits(t, a.Bits).Scalar()
	b, _ = fromBits(t, b.Bits).Scalar()
	if t.Kind == symbols.Signed {
		return integerArithmetic(op, t, int64(a.Bits), int64(b.Bits))
	}
	return integerArithmetic(op, t, a.Bits, b.Bits)
}

// repeat is GDB's "first@count".
func (e *evaluator) repeat(first, count *node) (Value, error) {
	v, err := e.value(first)
	if err != nil {
		return v, err
	}
	n, err := e.integer(count)
	if err == nil && (n < 1 || v.where.Kind != location.Memory) {
		err = errors.New("@ needs a value in memory and a count above 0, as in *p@4")
	}
	if err != nil {
		return v, err
	}
	return v.part(symbols.ArrayOf(v.Type, uint64(n)), 0), nil
}

func pointerArithmetic(op string, p, n symbols.Scalar) (Value, error) {
	size := p.Type.Elem().Size
	if size == 0 && p.Type.Elem().Name != "void" && p.Type.Elem().Name != "const void" {
		return Value{}, fmt.Errorf("the size of %s is unknown: cast the pointer first", describe(p.Type.Elem()))
	}
	switch size = min(max(size, 1), math.MaxInt64); {
	case n.Type.IsPointer() && op == "-":
		return Integer(int64(p.Bits-n.Bits) / int64(size)), nil
	case !n.Type.IsInteger():
		return Value{}, fmt.Errorf("a value of type %s cannot move a pointer", describe(n.Type))
	case op == "-":
		n.Bits = -n.Bits
	}
	return fromBits(p.Type, p.Bits+n.Bits*size), nil
}

func shift(op string, a, count symbols.Scalar) (Value, error) {
	t := promoted(a.Type)
	if count.Bits >= 64 {
		return Value{}, fmt.Errorf("a shift by %s is outside 0 to 63", count)
	}
	// C leaves this undefined, and whoever writes $s5<<32 means the wide result.
	if count.Bits >= 8*t.Size {
		t = map[symbols.TypeKind]*symbols.Type{symbols.Signed: longType, symbols.Unsigned: unsignedLongType}[t.Kind]
	}
	switch {
	case op == "<<":
		return fromBits(t, a.Bits<<count.Bits), nil
	case t.Kind == symbols.Signed:
		return fromBits(t, uint64(int64(a.Bits)>>count.Bits)), nil
	}
	return fromBits(t, a.Bits>>count.Bits), nil
}

func compare[N int64 | uint64 | float64](op string, a, b N) (Value, bool) {
	result, ok := map[string]bool{"==": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}[op]
	return boolean(result), ok
}

func floatArithmetic(op string, t *symbols.Type, a, b float64) (Value, error) {
	if t.Size == 4 {
		a, b = float64(float32(a)), float64(float32(b))
	}
	if v, ok := compare(op, a, b); ok {
		return v, nil
	}
	result, ok := map[string]float64{"+": a + b, "-": a - b, "*": a * b, "/": a / b}[op]
	if !ok {
		return Value{}, fmt.Errorf("%s needs whole numbers", op)
	}
	return fromFloat(t, result), nil
}

func integerArithmetic[N int64 | uint64](op string, t *symbols.Type, a, b N) (Value, error) {
	if v, ok := compare(op, a, b); ok {
		return v, nil
	}
	switch {
	case b == 0 && (op == "/" || op == "%"):
		return Value{}, errors.New("division by zero")
	case op == "/":
		return fromBits(t, uint64(a/b)), nil
	case op == "%":
		return fromBits(t, uint64(a%b)), nil
	}
	return fromBits(t, uint64(map[string]N{"+": a + b, "-": a - b, "*": a * b, "&": a & b, "|": a | b, "^": a ^ b}[op])), nil
}
