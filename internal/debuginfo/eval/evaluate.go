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
	case opCast:
		return e.cast(n)
	case opAt:
		return e.at(n)
	case opSizeOfType:
		t, err := e.resolve(n.typeName, wave.Generic)
		if err != nil {
			return Value{}, err
		}
		return fromBits(unsignedLongType, t.Size), nil
	case opCall:
		return e.call(n.text, n.operands)
	case opAssign:
		return e.assign(n)
	case opComma:
		var v Value
		var err error
		for i := 0; i < len(n.operands) && err == nil; i++ {
			v, err = e.value(n.operands[i])
		}
		return v, err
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
