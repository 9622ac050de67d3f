package symbols

import (
	"debug/dwarf"
	"slices"
	"strings"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// Variable is a parameter or variable, as it is at one address of the code.
type Variable struct {
	Name      string
	Type      *Type
	Parameter bool
	// Constant holds the value of a variable that the compiler folded away.
	Constant []byte
	// Location has no Code if the variable is not kept at this address.
	Location Expression
	// FrameBase is that of the real function around it.
	FrameBase Expression
	// Listed is true if Location came from a list, and so holds for just this part
	// of the code. Otherwise the compiler claims it for the whole scope, prologue included.
	Listed bool
	// Span is that part of the code.
	Span wave.Range
	// Static is true for a function's own static or __shared__ variable, where that shows.
	Static bool
	// Left is true if the wave has gone on out of the variable's scope.
	Left bool

	// addressClass is how a cubin says which memory the variable is in.
	addressClass uint64
}

// Expression is a DWARF expression with the tables that its operands refer to.
type Expression struct {
	Code []byte
	// LoadAddress is added to the file's addresses in it.
	LoadAddress wave.Address
	unit        *unit
}

// IndexedAddress returns an entry of the unit's address table.
func (e Expression) IndexedAddress(index uint64) (uint64, bool) {
	if e.unit == nil {
		return 0, false
	}
	return e.unit.indexedAddress(index)
}

// BaseType returns the type at an offset in the unit, or nil.
func (e Expression) BaseType(offset uint64) *Type {
	if e.unit == nil {
		return nil
	}
	return e.unit.debug.typeAt(e.unit.start+dwarf.Offset(offset), 0)
}

func (u *unit) indexedAddress(index uint64) (uint64, bool) {
	base, _ := number(u.entry, dwarf.AttrAddrBase)
	c := cursor.At(u.debug.addr, base+8*index)
	addr := c.Uint(8)
	return addr, !c.Failed()
}

func (t *Table) unitAt(pc wave.Address) (*Object, *unit) {
	if o := t.ObjectAt(pc); o != nil {
		if o.functionAt(pc); o.debug() != nil { // which may find the file to be of another build
			return o, o.debug().unitAt(o.fileAddress(pc))
		}
	}
	return nil, nil
}

// Variables lists those in scope at one level of pc's inline chain, innermost block
// first and parameters in order. Their locations are those at now, which is pc or where the
// wave has got to since. It reports false if debug info does not describe the function.
func (t *Table) Variables(pc wave.Address, level int, now wave.Address) ([]Variable, bool) {
	o, u := t.unitAt(pc)
	if u == nil {
		return nil, false
	}
	addr := o.fileAddress(now)
	_, path := u.debug.scopesAt(o.fileAddress(pc))
	var variables []Variable
	for _, s := range slices.Backward(path) {
		if level == 0 {
			base, _, _ := u.locationAt(path[0].entry, dwarf.AttrFrameBase, addr)
			entries := u.declaredIn(s)
			statics := staticCount(entries)
			for i, e := range entries {
				v := u.variable(e, addr, o.LoadAddress)
				v.Static = i < statics
				v.FrameBase, v.Left = Expression{base, o.LoadAddress, u}, !s.holds(addr)
				variables = append(variables, v)
			}
			if s.isCall() {
				// -gline-tables-only describes inlined calls, but leaves out even where they were declared.
				_, described := inherited[int64](u.debug, s.entry, dwarf.AttrDeclLine)
				return variables, described || len(variables) > 0
			}
		} else if s.isCall() {
			level--
		}
	}
	return nil, false
}

// staticCount returns how many of a scope's variables are static. Clang lists those before the parameters, and the others after.
func staticCount(declared []*dwarf.Entry) int {
	return max(slices.IndexFunc(declared, func(e *dwarf.Entry) bool { return e.Tag == dwarf.TagFormalParameter }), 0)
}

// declaredIn returns a scope's variables. An inlined or out-of-line copy lists only
// those that it keeps, so the rest, and their order, come from the abstract original.
func (u *unit) declaredIn(s *scope) []*dwarf.Entry {
	offset, ok := s.entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
	if !ok {
		return s.variables
	}
	original := u.function(offset)
	if original == nil {
		return s.variables
	}
	all, position := slices.Clone(original.variables), map[dwarf.Offset]int{}
	for i, e := range all {
		position[e.Offset] = i
	}
	for _, e := range s.variables {
		origin, _ := e.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if i, ok := position[origin]; ok {
			all[i] = e
		} else {
			all = append(all, e)
		}
	}
	return all
}

func (u *unit) variable(e *dwarf.Entry, addr uint64, loadAddress wave.Address) Variable {
	v := Variable{Type: u.debug.typeOf(e, 0), Parameter: e.Tag == dwarf.TagFormalParameter}
	v.Name, _ = inherited[string](u.debug, e, dwarf.AttrName)
	v.addressClass, _ = number(e, dwarf.AttrAddrClass)
	v.Location = Expression{LoadAddress: loadAddress, unit: u}
	v.Location.Code, v.Span, v.Listed = u.locationAt(e, dwarf.AttrLocation, addr)
	v.Span = wave.RangeOf(v.Span.Start+loadAddress, v.Span.Size())
	if n, ok := number(e, dwarf.AttrConstValue); ok {
		v.Constant = le.AppendUint64(nil, n)
	} else {
		v.Constant, _ = e.Val(dwarf.AttrConstValue).([]byte)
	}
	return v
}

// parameters returns those of the function that starts at an address.
func (d *debugInfo) parameters(entry uint64) (parameters []Variable) {
	u, path := d.scopesAt(entry)
	if len(path) == 0 {
		return nil
	}
	for _, e := range u.declaredIn(path[0]) {
		if e.Tag == dwarf.TagFormalParameter {
			parameters = append(parameters, u.variable(e, entry, 0))
		}
	}
	return parameters
}

// Global returns a variable outside any function, from the compilation unit that holds pc.
func (t *Table) Global(pc wave.Address, name string) (Variable, bool) {
	if o, u := t.unitAt(pc); u != nil {
		if e := u.lookup(name, func(tag dwarf.Tag) bool { return tag == dwarf.TagVariable }); e != nil {
			return u.variable(e, o.fileAddress(pc), o.LoadAddress), true
		}
	}
	return Variable{}, false
}

// Enumerator returns the value of an enum's constant, from the compilation unit that holds pc.
func (t *Table) Enumerator(pc wave.Address, name string) (Scalar, bool) {
	_, u := t.unitAt(pc)
	if u == nil {
		return Scalar{}, false
	}
	for _, named := range u.index().named {
		if named.tag != dwarf.TagEnumerationType {
			continue
		}
		enum := u.debug.typeAt(named.offset, 0)
		for _, e := range enum.Enumerators {
			if enum.IsInteger() && strings.HasSuffix("::"+enum.Name+"::"+e.Name, "::"+name) {
				return Scalar{enum, uint64(e.Value)}, true
			}
		}
	}
	return Scalar{}, false
}

// lookup finds a definition by its whole name, or else by an end of it that is no other's.
func (u *unit) lookup(name string, wanted func(dwarf.Tag) bool) *dwarf.Entry {
	index := u.index()
	var partial []dwarf.Offset
	for i, named := range index.named {
		if !wanted(named.tag) || named.declaration || named.name == "" || !strings.HasSuffix(name, named.name) {
			continue
		}
		if whole := index.qualifiedName(i); whole == strings.TrimPrefix(name, "::") {
			return u.debug.entryAt(named.offset)
		} else if strings.HasSuffix(whole, "::"+name) {
			partial = append(partial, named.offset)
		}
	}
	if len(partial) != 1 {
		return nil
	}
	return u.debug.entryAt(partial[0])
}
