package symbols

import (
	"debug/dwarf"
	"slices"
	"strings"
	"sync"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// debug/dwarf's own types lack C++: references, base classes and namespaces.

const (
	// attrAddressSpace is DW_AT_LLVM_address_space. Upstream LLVM puts the same numbers in DW_AT_address_class.
	attrAddressSpace = 0x3e10
	maxTypeDepth     = 64
	maxMembers       = 1 << 14

	encodingBoolean, encodingFloat, encodingSigned, encodingSignedChar = 2, 4, 5, 6
	encodingUnsigned, encodingUnsignedChar, encodingUTF                = 7, 8, 0x10
)

var unknownType = &Type{Name: "?"}

// AddressSpace returns the space that has a number in AMD's DWARF.
func AddressSpace(number uint64) (wave.Space, bool) {
	space, ok := map[uint64]wave.Space{0: wave.Global, 1: wave.Generic, 3: wave.Local, 5: wave.PrivateLane, 6: wave.PrivateWave}[number]
	return space, ok
}

// typeOf returns the type that an entry has, or refers to.
func (d *debugInfo) typeOf(e *dwarf.Entry, depth int) *Type {
	offset, ok := inherited[dwarf.Offset](d, e, dwarf.AttrType)
	if !ok {
		if e.AttrField(dwarf.AttrType) != nil { // in a type unit
			return unknownType
		}
		return Void
	}
	return d.typeAt(offset, depth+1)
}

func (d *debugInfo) typeAt(offset dwarf.Offset, depth int) *Type {
	if depth > maxTypeDepth {
		return unknownType
	}
	return d.types.get(offset, func() *Type {
		e := d.entryAt(offset)
		if e == nil {
			return unknownType
		}
		t := d.readType(e, depth)
		if len(t.Name) > elfread.MaxString {
			t.Name = t.Name[:elfread.MaxString]
		}
		return t
	})
}

func (d *debugInfo) readType(e *dwarf.Entry, depth int) *Type {
	size, _ := number(e, dwarf.AttrByteSize)
	switch e.Tag {
	case dwarf.TagBaseType:
		return baseType(e, size)
	case dwarf.TagTypedef:
		t := *d.typeOf(e, depth)
		t.Name = d.typeName(e)
		return &t
	case dwarf.TagConstType, dwarf.TagVolatileType:
		t, qualifier := *d.typeOf(e, depth), "const"
		if e.Tag == dwarf.TagVolatileType {
			qualifier = "volatile"
		}
		if strings.HasSuffix(t.Name, "*") {
			t.Name += qualifier
		} else {
			t.Name = qualifier + " " + t.Name
		}
		return &t
	case dwarf.TagRestrictType, dwarf.TagAtomicType:
		t := *d.typeOf(e, depth)
		return &t
	case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
		return pointerType(e, d.typeOf(e, depth))
	case dwarf.TagArrayType:
		return d.arrayType(e, depth)
	case dwarf.TagEnumerationType:
		return d.enumType(e, size, depth)
	case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
		return d.structType(e, size)
	case dwarf.TagSubroutineType:
		return &Type{Name: d.typeOf(e, depth).Name + " (…)"}
	}
	return &Type{Name: d.typeName(e), Size: size}
}

func (d *debugInfo) typeName(e *dwarf.Entry) string {
	name, ok := e.Val(dwarf.AttrName).(string)
	if !ok {
		return "{…}"
	}
	if u := d.unitOf(e.Offset); u != nil {
		if i, ok := u.index().find(e.Offset); ok {
			name = u.index().qualifiedName(i)
		}
	}
	return closeUp(name)
}

func baseType(e *dwarf.Entry, size uint64) *Type {
	name, _ := e.Val(dwarf.AttrName).(string)
	t := &Type{Name: name, Size: size, Character: name == "char" && size == 1}
	switch encoding, _ := number(e, dwarf.AttrEncoding); {
	case size == 0 || size > 8:
	case encoding == encodingBoolean:
		t.Kind = Bool
	case encoding == encodingFloat && name == "__bf16" && size == 2:
		t.Kind = BFloat
	case encoding == encodingFloat && (size == 2 || size == 4 || size == 8):
		t.Kind = Float
	case encoding == encodingSigned, encoding == encodingSignedChar:
		t.Kind = Signed
	case encoding == encodingUnsigned, encoding == encodingUnsignedChar, encoding == encodingUTF:
		t.Kind = Unsigned
	}
	return t
}

func pointerType(e *dwarf.Entry, elem *Type) *Type {
	t := PointerTo(elem, wave.Generic)
	if e.Tag != dwarf.TagPointerType {
		t.Kind, t.Name = Reference, declarator(elem.Name, "&")
	}
	for _, attr := range []dwarf.Attr{dwarf.AttrAddrClass, attrAddressSpace} {
		if n, ok := number(e, attr); ok {
			if space, ok := AddressSpace(n); ok {
				t.Space = space
			}
		}
	}
	if t.Space != wave.Generic && t.Space != wave.Global {
		t.Size = 4
	}
	return t
}

// children returns the entries right below e.
func (d *debugInfo) children(e *dwarf.Entry) (children []*dwarf.Entry) {
	d.walk(e.Offset, func(child *dwarf.Entry, depth int) bool {
		if depth == 1 && len(children) < maxMembers {
			children = append(children, child)
		}
		return depth == 0
	})
	return children
}

func (d *debugInfo) arrayType(e *dwarf.Entry, depth int) *Type {
	t := *d.typeOf(e, depth)
	array, dimensions := &t, d.children(e)
	for i := min(len(dimensions), maxTypeDepth) - 1; i >= 0; i-- {
		count, ok := number(dimensions[i], dwarf.AttrCount)
		if last, bounded := number(dimensions[i], dwarf.AttrUpperBound); !ok && bounded {
			count = last + 1
		}
		array = ArrayOf(array, count)
	}
	if size, ok := number(e, dwarf.AttrByteSize); ok { // a vector of three is padded to four
		array.Size = size
	}
	return array
}

func (d *debugInfo) enumType(e *dwarf.Entry, size uint64, depth int) *Type {
	t := &Type{Name: d.typeName(e), Kind: Signed, Size: size}
	if under := d.typeOf(e, depth); under.IsInteger() {
		t.Kind, t.Size = under.Kind, under.Size
	}
	if t.Size == 0 || t.Size > 8 {
		t.Kind = Opaque
	}
	for _, child := range d.children(e) {
		name, _ := child.Val(dwarf.AttrName).(string)
		if value, ok := number(child, dwarf.AttrConstValue); ok {
			t.Enumerators = append(t.Enumerators, Enumerator{name, int64(value)})
		}
	}
	return t
}

// halfClasses are the classes that wrap a 16-bit float, and read better as the number.
var halfClasses = map[string]TypeKind{
	"__half": Float, "c10::Half": Float, "Eigen::half": Float,
	"__hip_bfloat16": BFloat, "hip_bfloat16": BFloat, "__nv_bfloat16": BFloat, "c10::BFloat16": BFloat,
}

func (d *debugInfo) structType(e *dwarf.Entry, size uint64) *Type {
	t := &Type{Name: d.typeName(e), Size: size}
	if kind, ok := halfClasses[t.Name]; ok && (size == 2 || size == 0) {
		t.Kind, t.Size = kind, 2
	} else if e.Val(dwarf.AttrDeclaration) == nil {
		t.Kind, t.members = Struct, sync.OnceValue(func() []Member { return d.members(e) })
	}
	return t
}

func (d *debugInfo) members(parent *dwarf.Entry) (members []Member) {
	for _, e := range d.children(parent) {
		if e.Tag != dwarf.TagMember && e.Tag != dwarf.TagInheritance || e.Val(dwarf.AttrDeclaration) != nil {
			continue
		}
		m := Member{Type: d.typeOf(e, 0), Base: e.Tag == dwarf.TagInheritance}
		m.Name, _ = e.Val(dwarf.AttrName).(string)
		var ok bool
		if m.Offset, ok = memberOffset(e); !ok {
			continue
		}
		if bits, ok := number(e, dwarf.AttrBitSize); ok && bits <= 64 {
			start, ok := number(e, dwarf.AttrDataBitOffset)
			if fromTop, old := number(e, dwarf.AttrBitOffset); !ok && old {
				start = 8*(m.Offset+m.Type.Size) - fromTop - bits
			} else if !ok {
				start = 8 * m.Offset
			}
			m.Offset, m.BitOffset, m.BitSize = start/8, uint8(start%8), uint8(bits)
		}
		members = append(members, m)
	}
	return members
}

// memberOffset fails for a virtual base, whose place is computed.
func memberOffset(e *dwarf.Entry) (uint64, bool) {
	code, isExpression := e.Val(dwarf.AttrDataMemberLoc).([]byte)
	if !isExpression {
		offset, _ := number(e, dwarf.AttrDataMemberLoc)
		return offset, true
	}
	const opPlusUconst = 0x23
	c := cursor.At(code, 0)
	opcode, offset := c.Byte(), c.ULEB()
	return offset, opcode == opPlusUconst && c.Len() == 0
}

// TypeNamed returns a built-in type, or one of the compilation unit that holds pc. Else nil.
func (t *Table) TypeNamed(pc wave.Address, name string) *Type {
	if _, u := t.unitAt(pc); u != nil {
		if e := u.lookup(name, func(tag dwarf.Tag) bool { return tag != dwarf.TagVariable && tag != dwarf.TagNamespace }); e != nil {
			return u.debug.typeAt(e.Offset, 0)
		}
	}
	return Builtin(name)
}

// TypeNames lists the types that the compilation unit which holds pc defines.
func (t *Table) TypeNames(pc wave.Address) (names []string) {
	if _, u := t.unitAt(pc); u != nil {
		index := u.index()
		for i, named := range index.named {
			if named.tag != dwarf.TagVariable && named.tag != dwarf.TagNamespace && !named.declaration && named.name != "" && !strings.HasPrefix(named.name, "DW_ATE_") {
				names = append(names, index.qualifiedName(i))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
