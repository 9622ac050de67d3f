package symbols

import (
	"debug/dwarf"
	"slices"
)

// choice is the entries of debug info that describe some functions: their scopes and variables, and all that those refer to.
type choice struct {
	debug  *debugInfo
	wanted map[dwarf.Offset]bool
	units  map[*unit]bool
	work   []dwarf.Offset
}

func (d *debugInfo) choose(functions []*symbol) *choice {
	c := &choice{debug: d, wanted: map[dwarf.Offset]bool{}, units: map[*unit]bool{}}
	for _, f := range functions {
		u := d.unitAt(f.start)
		if u == nil {
			continue
		}
		if offset, ok := u.index().functions.at(f.start); ok {
			c.work = append(c.work, offset)
		}
		for _, named := range u.index().named {
			if named.tag == dwarf.TagVariable && !c.units[u] && d.entryAt(named.offset).AttrField(dwarf.AttrLocation) != nil {
				c.work = append(c.work, named.offset)
			}
		}
		c.units[u] = true
	}
	for ; len(c.work) > 0; c.work = c.work[1:] {
		next := c.work[0]
		if u := d.unitOf(next); u != nil && !c.wanted[next] && next > u.entry.Offset {
			c.units[u] = true
			d.walk(next, c.take)
		}
	}
	return c
}

// partsOfEntries are the tags of what belongs to the entry above it. A class's methods and inner types do not.
var partsOfEntries = []dwarf.Tag{
	dwarf.TagInlinedSubroutine, dwarf.TagLexDwarfBlock, dwarf.TagFormalParameter, dwarf.TagVariable, tagParameterPack,
	dwarf.TagMember, dwarf.TagInheritance, dwarf.TagEnumerator, dwarf.TagSubrangeType,
}

func (c *choice) take(e *dwarf.Entry, depth int) bool {
	if depth > 0 && !slices.Contains(partsOfEntries, e.Tag) {
		return false
	}
	c.wanted[e.Offset] = true
	for _, field := range e.Field {
		if target, ok := field.Val.(dwarf.Offset); ok && field.Attr != dwarf.AttrSibling && !c.wanted[target] {
			c.work = append(c.work, target)
		}
	}
	return true
}
