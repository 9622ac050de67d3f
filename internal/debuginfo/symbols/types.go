package symbols

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gpudbg/wave"
)

// TypeKind says how a type's bytes are read.
type TypeKind uint8

// The kinds of type. A typedef or qualified type has the kind of what it stands for.
const (
	// Opaque is void, a function, or a type that is only declared.
	Opaque TypeKind = iota
	Bool
	Signed
	Unsigned
	// Float is an IEEE number of 2, 4 or 8 bytes.
	Float
	// BFloat is the upper half of a 4-byte Float.
	BFloat
	Pointer
	Reference
	Array
	// Struct is a class or union too.
	Struct
)

// Type is a C++ type. It never changes, and may be shared by several tables.
type Type struct {
	// Name is how C++ spells it, such as "const float *".
	Name string
	Kind TypeKind
	Size uint64
	// Count is the length of an Array.
	Count uint64
	// Character is true for char, whose arrays and pointers hold text.
	Character bool
	// Space is where a Pointer or Reference leads.
	Space wave.Space
	// Enumerators name the values of an enum, whose Kind is Signed or Unsigned.
	Enumerators []Enumerator

	elem *Type
	// Members are read only when they are asked for, as they may lead back here.
	members func() []Member
}

// Enumerator is a named value of an enum.
type Enumerator struct {
	Name  string
	Value int64
}

// Member is a field or a base class of a Struct.
type Member struct {
	// Name is empty for a base class and for an anonymous struct or union.
	Name   string
	Type   *Type
	Offset uint64
	// BitSize is 0 except for a bit field, which starts BitOffset bits after Offset.
	BitOffset, BitSize uint8
	// Base is true for a base class.
	Base bool
}

// Void is the type of nothing.
var Void = &Type{Name: "void"}

// Elem returns what a Pointer or Reference leads to, or an Array holds; else Void.
func (t *Type) Elem() *Type { return cmp.Or(t.elem, Void) }

// Members returns the parts of a Struct.
func (t *Type) Members() []Member {
	if t.members == nil {
		return nil
	}
	return t.members()
}

// ScalarAt returns the number or pointer that holds the byte at an offset in t: its path, such as
// ".pos[1]", its type, and the byte's offset in it. The type is nil in padding, a union or a bit field.
func (t *Type) ScalarAt(offset uint64) (path string, scalar *Type, within uint64) {
	const deepest = 16 // Damaged debug info may nest a type in itself.
	for range deepest {
		switch {
		case offset >= t.Size:
			return "", nil, 0
		case t.Size <= 8 && (t.IsInteger() || t.IsFloat() || t.IsPointer()):
			return path, t, offset
		case t.Kind == Array && t.Elem().Size != 0:
			t = t.Elem()
			path, offset = fmt.Sprintf("%s[%d]", path, offset/t.Size), offset%t.Size
			continue
		}
		holders := slices.DeleteFunc(slices.Clone(t.Members()), func(m Member) bool {
			return offset-m.Offset >= m.Type.Size || m.Base && len(m.Type.Members()) == 0
		})
		if len(holders) != 1 || holders[0].BitSize != 0 {
			break
		}
		if holders[0].Name != "" {
			path += "." + holders[0].Name
		}
		t, offset = holders[0].Type, offset-holders[0].Offset
	}
	return "", nil, 0
}

// IsInteger reports whether t is a whole number, a bool or an enum.
func (t *Type) IsInteger() bool { return t.Kind == Signed || t.Kind == Unsigned || t.Kind == Bool }

// IsFloat reports whether t is a floating-point number.
func (t *Type) IsFloat() bool { return t.Kind == Float || t.Kind == BFloat }

// IsPointer reports whether t's bytes are an address.
func (t *Type) IsPointer() bool { return t.Kind == Pointer || t.Kind == Reference }

// PointerTo returns the type of a 64-bit pointer into an address space.
func PointerTo(elem *Type, space wave.Space) *Type {
	return &Type{Name: declarator(elem.Name, "*"), Kind: Pointer, Size: 8, Space: space, elem: elem}
}

// ArrayOf returns the type of count elements in a row.
func ArrayOf(elem *Type, count uint64) *Type {
	// The new dimension is the outermost, which C++ writes first.
	base := elem.Name
	for inner := elem; inner.Kind == Array && strings.HasSuffix(base, "]") && strings.Contains(base, "["); inner = inner.Elem() {
		base = base[:strings.LastIndexByte(base, '[')]
	}
	size := elem.Size * count
	if count != 0 && size/count != elem.Size {
		size = ^uint64(0)
	}
	name := fmt.Sprintf("%s[%d]%s", base, count, elem.Name[len(base):])
	return &Type{Name: name, Kind: Array, Size: size, Count: count, elem: elem}
}

// StructOf returns a struct with no padding after its last member.
func StructOf(name string, members ...Member) *Type {
	t := &Type{Name: name, Kind: Struct, members: func() []Member { return members }}
	for _, m := range members {
		t.Size = max(t.Size, m.Offset+m.Type.Size)
	}
	return t
}

func declarator(name, mark string) string {
	if strings.HasSuffix(name, "*") {
		return name + mark
	}
	// A pointer to an array is "float (*)[4]".
	if at := strings.LastIndexByte(name, '>') + 1; strings.HasSuffix(name, "]") && strings.Contains(name[at:], "[") {
		at += strings.IndexByte(name[at:], '[')
		if inner, ok := strings.CutSuffix(name[:at], "*)"); ok {
			return inner + "*" + mark + ")" + name[at:]
		}
		return name[:at] + " (" + mark + ")" + name[at:]
	}
	return name + " " + mark
}

var builtins = sync.OnceValue(func() map[string]*Type {
	types := map[string]*Type{"void": Void}
	add := func(kind TypeKind, size uint64, names ...string) {
		for _, name := range names {
			types[name] = &Type{Name: name, Kind: kind, Size: size, Character: name == "char"}
		}
	}
	add(Bool, 1, "bool")
	add(Signed, 1, "char", "signed char", "int8_t", "i8")
	add(Signed, 2, "short", "short int", "int16_t", "i16")
	add(Signed, 4, "int", "signed", "signed int", "int32_t", "i32")
	add(Signed, 8, "long", "long int", "long long", "long long int", "int64_t", "ptrdiff_t", "intptr_t", "ssize_t", "i64")
	add(Unsigned, 1, "unsigned char", "uchar", "uint8_t", "u8")
	add(Unsigned, 2, "unsigned short", "ushort", "uint16_t", "u16")
	add(Unsigned, 4, "unsigned", "unsigned int", "uint", "uint32_t", "u32")
	add(Unsigned, 8, "unsigned long", "unsigned long long", "ulong", "uint64_t", "size_t", "uintptr_t", "u64")
	add(Float, 2, "_Float16", "half", "__half", "__fp16", "f16")
	add(BFloat, 2, "__bf16", "bfloat16", "std::bfloat16_t", "bf16")
	add(Float, 4, "float", "f32")
	add(Float, 8, "double", "f64")
	return types
})

// Builtin returns a type that needs no debug info: "unsigned int", "uint64_t", "bf16". Else nil.
func Builtin(name string) *Type { return builtins()[name] }
