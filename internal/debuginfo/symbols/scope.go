package symbols

import (
	"debug/dwarf"
	"slices"
	"sort"

	"gpudbg/internal/base/elfread"
	"gpudbg/wave"
)

// unitIndex is what one pass over a unit finds.
type unitIndex struct {
	functions spans[dwarf.Offset]
	// named lists, by offset, the namespaces, types and variables outside functions.
	named []namedEntry
}

type namedEntry struct {
	offset dwarf.Offset
	tag    dwarf.Tag
	name   string
	// parent is the index of the enclosing namespace or class, or -1.
	parent int
	// declaration is true for a type that is only declared.
	declaration bool
}

func (u *unit) readIndex() *unitIndex {
	index := &unitIndex{}
	parents := []int{-1}
	u.debug.walk(u.entry.Offset, func(e *dwarf.Entry, depth int) bool {
		parents = parents[:depth+1]
		parent, descend := parents[depth], true
		switch e.Tag {
		case dwarf.TagSubprogram:
			index.functions.add(u.debug.ranges(e), e.Offset)
			parent = -1
		case dwarf.TagVariable:
			if depth > 0 && e.AttrField(dwarf.AttrLocation) == nil && e.AttrField(dwarf.AttrConstValue) == nil || parent == -1 && depth > 1 {
				break
			}
			fallthrough
		case dwarf.TagNamespace, dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType,
			dwarf.TagEnumerationType, dwarf.TagTypedef, dwarf.TagBaseType:
			name, _ := inherited[string](u.debug, e, dwarf.AttrName)
			if name == "" && e.Tag == dwarf.TagNamespace {
				name = "(anonymous namespace)"
			}
			index.named = append(index.named, namedEntry{e.Offset, e.Tag, name, parent, e.Val(dwarf.AttrDeclaration) != nil})
			parent = len(index.named) - 1
		case dwarf.TagInlinedSubroutine:
			descend = false
		}
		parents = append(parents, parent)
		return descend
	})
	index.functions.sort()
	return index
}

// qualifiedName returns the name of named[i] with its namespaces and classes.
func (x *unitIndex) qualifiedName(i int) string {
	name := x.named[i].name
	for i = x.named[i].parent; i >= 0 && len(name) < elfread.MaxString; i = x.named[i].parent {
		if x.named[i].name != "" {
			name = x.named[i].name + "::" + name
		}
	}
	return name
}

func (x *unitIndex) find(offset dwarf.Offset) (int, bool) {
	i := sort.Search(len(x.named), func(i int) bool { return x.named[i].offset >= offset })
	return i, i < len(x.named) && x.named[i].offset == offset
}

// scope is a function, an inlined call or a block.
type scope struct {
	entry     *dwarf.Entry
	ranges    []wave.Range
	children  []*scope
	variables []*dwarf.Entry
}

func (s *scope) isCall() bool { return s.entry.Tag != dwarf.TagLexDwarfBlock }

func (s *scope) holds(addr uint64) bool {
	return slices.ContainsFunc(s.ranges, func(r wave.Range) bool { return r.Contains(wave.Address(addr)) })
}

// GCC wraps a template's parameter pack in an entry of its own.
const tagParameterPack = 0x4108

// function reads the tree of scopes of the function at an offset. It returns nil if it cannot.
func (u *unit) function(offset dwarf.Offset) *scope {
	return u.functions.get(offset, func() *scope {
		var path []*scope
		u.debug.walk(offset, func(e *dwarf.Entry, depth int) bool {
			path = path[:depth]
			switch {
			case depth == 0, e.Tag == dwarf.TagInlinedSubroutine, e.Tag == dwarf.TagLexDwarfBlock:
				s := &scope{entry: e, ranges: u.debug.ranges(e)}
				if depth > 0 {
					path[depth-1].children = append(path[depth-1].children, s)
				}
				path = append(path, s)
				return true
			case e.Tag == tagParameterPack:
				path = append(path, path[depth-1])
				return true
			case e.Tag == dwarf.TagFormalParameter, e.Tag == dwarf.TagVariable:
				path[depth-1].variables = append(path[depth-1].variables, e)
			}
			return false
		})
		if len(path) == 0 {
			return nil
		}
		return path[0]
	})
}

// scopesAt returns the scopes that hold an address, outermost first.
func (d *debugInfo) scopesAt(addr uint64) (u *unit, path []*scope) {
	if u = d.unitAt(addr); u == nil {
		return nil, nil
	}
	offset, ok := u.index().functions.at(addr)
	if !ok {
		return u, nil
	}
	for s := u.function(offset); s != nil; {
		path = append(path, s)
		i := slices.IndexFunc(s.children, func(child *scope) bool { return child.holds(addr) })
		if i < 0 {
			break
		}
		s = s.children[i]
	}
	return u, path
}

// attrOldLinkageName is DW_AT_MIPS_linkage_name, which NVIDIA's compiler writes.
const attrOldLinkageName = 0x2007

// functionName returns the demangled name of a function or an inlined call.
func (d *debugInfo) functionName(e *dwarf.Entry) string {
	key, ok := e.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
	if !ok {
		key = e.Offset
	}
	return d.names.get(key, func() string {
		for _, attr := range []dwarf.Attr{dwarf.AttrLinkageName, attrOldLinkageName, dwarf.AttrName} {
			if name, ok := inherited[string](d, e, attr); ok {
				return Demangle(name)
			}
		}
		return ""
	})
}
