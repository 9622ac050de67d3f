package eval

import (
	"fmt"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// resolve returns the type that is written. C has no way to say a pointer's space, so the outermost gets the one given.
func (e *evaluator) resolve(written typeName, space wave.Space) (*symbols.Type, error) {
	t := e.namedType(written.name)
	if t == nil {
		return nil, fmt.Errorf("no type %q is known here", written.name)
	}
	for i, step := range written.derived {
		switch {
		case step.text == "[":
			count, err := e.integer(step.operands[0])
			if err != nil {
				return nil, err
			}
			t = symbols.ArrayOf(t, uint64(count))
		case i == len(written.derived)-1:
			t = symbols.PointerTo(t, space)
		default:
			t = symbols.PointerTo(t, wave.Generic)
		}
	}
	return t, nil
}

func (e *evaluator) cast(n *node) (Value, error) {
	outermost := ""
	if derived := n.typeName.derived; len(derived) > 0 {
		outermost = derived[len(derived)-1].text
	}
	evaluate := e.value
	if outermost == "*" {
		evaluate = e.operand
	}
	v, err := evaluate(n.operands[0])
	if err != nil {
		return v, err
	}
	space := wave.Generic
	if v.Type.IsPointer() {
		space = v.Type.Space
	}
	t, err := e.resolve(n.typeName, space)
	if err != nil {
		return v, err
	}
	shift := func(from, to *symbols.Type) uint64 {
		if n.text == "reinterpret_cast" {
			return 0
		}
		up, _ := baseOffset(from, to, 0)
		down, _ := baseOffset(to, from, 0)
		return up - down
	}
	switch offset, isBase := baseOffset(v.Type, t, 0); {
	case outermost == "&":
		return v.part(t.Elem(), shift(v.Type, t.Elem())), nil
	case isBase:
		return v.part(t, offset), nil
	case t.IsPointer() && v.Type.IsPointer():
		s, err := v.Scalar()
		if s.Bits != 0 {
			s.Bits += shift(v.Type.Elem(), t.Elem())
		}
		return fromBits(t, s.Bits), err
	}
	return e.convert(v, t)
}

// baseOffset returns where a base class lies in a class.
func baseOffset(class, base *symbols.Type, depth int) (uint64, bool) {
	const deepest = 6 // Damaged debug info may derive a class from itself many times over.
	for _, m := range class.Members() {
		if !m.Base || depth == deepest {
			break // bases come first
		}
		if m.Type.Name == base.Name {
			return m.Offset, true
		}
		if offset, ok := baseOffset(m.Type, base, depth+1); ok {
			return m.Offset + offset, true
		}
	}
	return 0, false
}

// at is {type}address.
func (e *evaluator) at(n *node) (Value, error) {
	t, err := e.resolve(n.typeName, wave.Generic)
	if err != nil {
		return Value{}, err
	}
	v, err := e.operand(n.operands[0])
	if err != nil {
		return v, err
	}
	space, address, err := v.Target()
	return e.inMemory(t, space, address), err
}

// convert changes a number's type as C does. Anything else is the same bytes seen as the new type.
func (e *evaluator) convert(v Value, t *symbols.Type) (Value, error) {
	isScalar := func(t *symbols.Type) bool { return t.IsInteger() || t.IsFloat() || t.IsPointer() }
	if !isScalar(t) || !isScalar(v.Type) {
		if t.Size != v.Type.Size {
			return v, fmt.Errorf("a value of type %s cannot become %s, whose size differs", describe(v.Type), describe(t))
		}
		return v.part(t, 0), nil
	}
	s, err := v.Scalar()
	switch {
	case err != nil:
		return v, err
	case t.Kind == symbols.Bool:
		return boolean(s.Float() != 0), nil
	case t.IsFloat():
		return fromFloat(t, s.Float()), nil
	case v.Type.IsFloat() && t.Kind == symbols.Unsigned && s.Float() >= 0:
		s.Bits = uint64(s.Float())
	case v.Type.IsFloat():
		s.Bits = uint64(int64(s.Float()))
	case t.IsPointer() && v.Type.IsPointer():
		s.Bits, err = e.translate(s.Bits, v.Type.Space, t.Space)
	}
	return fromBits(t, s.Bits), err
}

// translate gives an address in another space, through the generic one.
func (e *evaluator) translate(address uint64, from, to wave.Space) (uint64, error) {
	isWide := func(s wave.Space) bool { return s == wave.Global || s == wave.Generic }
	if from == to || isWide(from) && isWide(to) {
		return address, nil
	}
	if e.Wave == nil {
		return 0, errNoWave
	}
	agent := e.Wave.Queue.Agent
	window := map[wave.Space]wave.Range{wave.Local: agent.LocalAperture, wave.PrivateLane: agent.PrivateAperture}[from]
	if to == wave.Generic && window.Size() > 0 {
		return uint64(window.Start) + address, nil
	}
	if space, inner := agent.Resolve(wave.Address(address)); from == wave.Generic && space == to {
		return uint64(inner), nil
	}
	return 0, fmt.Errorf("%s#%#x has no address in %s", from, address, to)
}
