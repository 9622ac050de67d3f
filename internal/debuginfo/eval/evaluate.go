package eval

import (
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// value evaluates a node, and follows a reference to what it stands for.
func (e *evaluator) value(n *node) (Value, error) {
	v, err := e.evaluate(n)
	if err == nil && v.Type.Kind == symbols.Reference {
		return e.dereference(v)
	}
	return v, err
}

// operand is value for arithmetic, in which an array in memory is its first element's address.
func (e *evaluator) operand(n *node) (Value, error) {
	v, err := e.value(n)
	if err == nil && v.Type.Kind == symbols.Array && v.where.Kind == location.Memory {
		return addressOf(v.part(v.Type.Elem(), 0))
	}
	return v, err
}

func (e *evaluator) integer(n *node) (int64, error) {
	v, err := e.value(n)
	if err != nil {
		return 0, err
	}
	if !v.Type.IsInteger() {
		return 0, fmt.Errorf("a whole number is needed, not a value of type %s", describe(v.Type))
	}
	s, err := v.Scalar()
	return int64(s.Bits), err
}

func (e *evaluator) truth(n *node) (bool, error) {
	v, err := e.operand(n)
	if err != nil {
		return false, err
	}
	return v.Truth()
}

func (e *evaluator) evaluate(n *node) (Value, error) {
	switch n.op {
	case opName:
		return e.name(n.text)
	case opDollar:
		return e.dollar(n.text)
	case opUnary:
		return e.unary(n.text, n.operands[0])
	case opBinary:
		return e.binary(n.text, n.operands[0], n.operands[1])
	case opChoice:
		yes, err := e.truth(n.operands[0])
		if err != nil {
			return Value{}, err
		} else if yes {
			return e.value(n.operands[1])
		}
		return e.value(n.operands[2])
	case opIndex:
		return e.index(n.operands[0], n.operands[1])
	case opSpan:
		first, err := e.integer(n.operands[1])
		last, errLast := e.integer(n.operands[2])
		if err = errors.Join(err, errLast); err != nil {
			return Value{}, err
		}
		return e.span(n.operands[0].text, first, last)
	case opMember:
		v, err := e.value(n.operands[0])
		if err != nil {
			return v, err
		}
		return e.member(v, n.text)
	case opCast, opSizeOfType:
		return e.cast(n)
	case opSameString:
		return e.sameString(n.operands)
	case opSpace:
		return e.inSpace(spaces[n.text], n.operands[0])
	}
	return n.constant, nil
}

func (e *evaluator) inSpace(space wave.Space, n *node) (Value, error) {
	v, err := e.operand(n)
	if err != nil {
		return v, err
	}
	_, address, err := v.Target()
	return fromBits(symbols.PointerTo(v.Type.Elem(), space), uint64(address)), err
}

func (e *evaluator) dereference(v Value) (Value, error) {
	t := v.Type.Elem()
	switch {
	case v.Type.Kind == symbols.Array:
		return v.part(t, 0), nil
	case v.Type.IsInteger():
		t = intType
	case !v.Type.IsPointer():
		return Value{}, fmt.Errorf("a value of type %s is not a pointer", describe(v.Type))
	case t.Size == 0 && t.Kind == symbols.Opaque:
		return Value{}, fmt.Errorf("what a pointer to %s leads to is unknown: cast it, as in *(float *)", describe(t))
	}
	space, address, err := v.Target()
	return e.inMemory(t, space, address), err
}

func addressOf(v Value) (Value, error) {
	switch {
	case v.where.Kind == location.Memory && v.bits == 0:
		return fromBits(symbols.PointerTo(v.Type, v.where.Space), v.where.Offset), nil
	case v.Location.Register != "":
		return Value{}, fmt.Errorf("the value has no address: it is in register %s", v.Location.Register)
	}
	return Value{}, errors.New("the value has no address: it is not in memory")
}

func (e *evaluator) index(base, subscript *node) (Value, error) {
	i, err := e.integer(subscript)
	if err != nil {
		return Value{}, err
	}
	if base.op == opDollar {
		if r, _ := e.register(base.text); r != nil && r.Lanes != nil {
			return e.registerValue([]*wave.Register{r}, int(i))
		}
	}
	v, err := e.value(base)
	if err != nil {
		return v, err
	}
	switch {
	case v.Type.Kind != symbols.Array && v.Type.Kind != symbols.Pointer:
		return Value{}, fmt.Errorf("a value of type %s cannot be indexed", describe(v.Type))
	case v.Type.Kind == symbols.Array && v.where.Kind != location.Memory && uint64(i) >= v.Type.Count:
		return Value{}, fmt.Errorf("index %d is outside the array of %d", i, v.Type.Count)
	}
	first, err := e.dereference(v)
	if err != nil {
		return first, err
	}
	return first.part(first.Type, uint64(i)*first.Type.Size), nil
}

const maxMemberSearch = 1 << 14

// findMember returns the path to a member, through base classes and anonymous structs; or nil.
func findMember(t *symbols.Type, name string) []symbols.Member {
	// Breadth first, so that a class's own member hides its base's.
	type candidate struct {
		t    *symbols.Type
		path []symbols.Member
	}
	const maxDepth = 32
	queue := []candidate{{t: t}}
	for i := 0; i < len(queue); i++ {
		for _, m := range queue[i].t.Members() {
			if m.Name == name {
				return append(queue[i].path, m)
			}
			if m.Name == "" && len(queue) < maxMemberSearch && len(queue[i].path) < maxDepth {
				queue = append(queue, candidate{m.Type, slices.Concat(queue[i].path, []symbols.Member{m})})
			}
		}
	}
	return nil
}

// member takes "." for "->", as GDB does.
func (e *evaluator) member(v Value, name string) (_ Value, err error) {
	if v.Type.IsPointer() {
		if v, err = e.dereference(v); err != nil {
			return v, err
		}
	}
	if axis := slices.Index([]string{"x", "y", "z", "w"}, name); axis >= 0 && v.Type.Kind == symbols.Array && uint64(axis) < v.Type.Count {
		return v.part(v.Type.Elem(), uint64(axis)*v.Type.Elem().Size), nil // a vector type
	}
	path := findMember(v.Type, name)
	if path == nil {
		return v, fmt.Errorf("type %s has no member %q", describe(v.Type), name)
	}
	for _, m := range path {
		v = v.member(m)
	}
	return v, nil
}

func (e *evaluator) cast(n *node) (Value, error) {
	t := e.namedType(n.typeName.name)
	if t == nil {
		return Value{}, fmt.Errorf("no type %q is known here", n.typeName.name)
	}
	var v Value
	var err error
	space := wave.Generic
	if n.op == opCast {
		evaluate := e.value
		if n.typeName.stars > 0 {
			evaluate = e.operand
		}
		if v, err = evaluate(n.operands[0]); err != nil {
			return v, err
		} else if v.Type.IsPointer() { // C has no way to say it, so a pointer keeps its space
			space = v.Type.Space
		}
	}
	for stars := n.typeName.stars; stars > 1; stars-- {
		t = symbols.PointerTo(t, wave.Generic)
	}
	if n.typeName.stars > 0 {
		t = symbols.PointerTo(t, space)
	}
	if n.typeName.count != nil {
		count, err := e.integer(n.typeName.count)
		if err != nil {
			return v, err
		}
		t = symbols.ArrayOf(t, uint64(count))
	}
	if n.op == opSizeOfType {
		return fromBits(unsignedLongType, t.Size), nil
	}
	return e.convert(v, t)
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
