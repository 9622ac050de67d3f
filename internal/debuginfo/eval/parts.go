package eval

import (
	"errors"
	"fmt"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// PartCount returns how many members or elements a value has. A pointer has one, unless it is null or what it leads to is unknown.
func (v Value) PartCount() uint64 {
	switch {
	case v.Type == nil:
	case v.Type.Kind == symbols.Struct:
		return uint64(len(v.Type.Members()))
	case v.Type.Kind == symbols.Array:
		return v.Type.Count
	case v.Type.IsPointer() && v.Type.Elem().Size > 0:
		if s, err := v.Scalar(); err == nil && (s.Bits != 0 || v.Type.Space == wave.Local || v.Type.Space == wave.PrivateLane) {
			return 1
		}
	}
	return 0
}

// Part returns one of a value's parts, named as it would follow the value in an expression: "[3]" or ".x". What a pointer leads to is "[0]".
// A base class is "<Name>", and an anonymous member "<anonymous>".
func (s Scope) Part(v Value, i uint64) (part Variable) {
	switch {
	case i >= v.PartCount():
		return Variable{Err: errors.New("it has no such part here")}
	case v.Type.Kind == symbols.Struct:
		m := v.Type.Members()[i]
		if part = (Variable{Name: "." + m.Name, Value: v.member(m)}); m.Base {
			part.Name = "<" + describe(m.Type) + ">"
		} else if m.Name == "" {
			part.Name = "<anonymous>"
		}
	case v.Type.Kind == symbols.Array:
		part = Variable{Name: fmt.Sprintf("[%d]", i), Value: v.part(v.Type.Elem(), i*v.Type.Elem().Size)}
	default:
		part.Name = "[0]"
		part.Value, part.Err = (&evaluator{Scope: s}).dereference(v)
	}
	if part.Err == nil {
		part.Err = part.Value.check()
	}
	return part
}
