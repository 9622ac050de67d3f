package symbols

import (
	"debug/dwarf"
	"slices"

	"gpudbg/wave"
)

// NoLineTable is in the warning about code that was built without lines.
const NoLineTable = "has no line table"

// Places returns pc's inline chain, innermost first; nil if nothing is known. Do not change it.
func (t *Table) Places(pc wave.Address) []Place {
	return t.places.get(pc, func() []Place {
		o := t.ObjectAt(pc)
		if o == nil {
			return nil
		}
		f, debug := o.functionAt(pc), o.debug()
		var chain []Place
		if debug != nil {
			chain = debug.chain(o.fileAddress(pc))
		}
		if f != nil {
			if chain == nil {
				chain = []Place{{}}
			}
			chain[len(chain)-1].Function = f.Name
		}
		for i := range chain {
			chain[i].Inlined = i < len(chain)-1
			chain[i].Toolchain = IsToolchain(chain[i].Function, chain[i].File)
		}
		if f != nil && debug != nil && !o.HasLines() && !chain[0].Toolchain {
			t.warn("%s %s: compile with %s to get source lines, which does not slow it down", o.Name(), NoLineTable, f.contents.dialect.lineFlag())
		}
		return chain
	})
}

func (d *debugInfo) chain(addr uint64) []Place {
	var place Place
	table, seq, i := d.rowAt(addr)
	if seq != nil {
		if chain := d.contents.dialect.inlineChain(d.contents, table, seq, i); len(chain) > 0 {
			return chain
		}
		place = table.place(seq.rows[i])
	}
	var chain []Place
	u, path := d.scopesAt(addr)
	for _, s := range slices.Backward(path) {
		if s.isCall() {
			place.Function = d.functionName(s.entry)
			chain = append(chain, place)
			place = u.callSite(s.entry)
		}
	}
	if chain == nil && seq != nil {
		return []Place{place}
	}
	return chain
}

func (u *unit) callSite(inlined *dwarf.Entry) (place Place) {
	if file, ok := number(inlined, dwarf.AttrCallFile); ok {
		place.File = u.lines().path(file)
	}
	line, _ := number(inlined, dwarf.AttrCallLine)
	column, _ := number(inlined, dwarf.AttrCallColumn)
	place.Line, place.Column = int(uint32(line)), int(uint16(column))
	return place
}
