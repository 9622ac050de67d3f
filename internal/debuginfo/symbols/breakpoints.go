package symbols

import (
	"debug/dwarf"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"gpudbg/wave"
)

// The searches in this file load every object, since any may hold the answer.

// LineAddresses returns where to break for file:line, and the line that was used:
// the next one with code. file may be the end of a path. Each function and each
// inlined copy of one gets the line's first statement.
func (t *Table) LineAddresses(file string, line int) ([]wave.Address, int) {
	type site struct {
		object *Object
		addr   uint64
	}
	var sites []site
	best := math.MaxInt
	for _, o := range t.objects() {
		o.eachStatementOf(file, func(r row) {
			if n := int(r.line); n >= max(line, 1) && n <= best {
				if n < best {
					best, sites = n, nil
				}
				sites = append(sites, site{o, r.addr})
			}
		})
	}
	type copyOf struct {
		function *Function
		call     *scope
	}
	first := map[copyOf]wave.Address{}
	for _, s := range sites {
		addr := s.object.address(s.addr)
		key := copyOf{function: s.object.functionAt(addr)}
		if key.function == nil || s.object.debug() == nil {
			continue
		}
		_, scopes := s.object.debug().scopesAt(s.addr)
		for _, scope := range scopes {
			if scope.entry.Tag == dwarf.TagInlinedSubroutine {
				key.call = scope
			}
		}
		if addr == key.function.Start {
			addr = key.function.Body()
		}
		if earlier, ok := first[key]; !ok || addr < earlier {
			first[key] = addr
		}
	}
	if len(first) == 0 {
		return nil, 0
	}
	return slices.Compact(slices.Sorted(maps.Values(first))), best
}

func (o *Object) eachStatementOf(file string, visit func(row)) {
	debug := o.debug()
	if debug == nil {
		return
	}
	file = path.Clean(file)
	for _, table := range debug.lineTables() {
		matches := make([]bool, len(table.files))
		for i, f := range table.files {
			matches[i] = f.path == file || strings.HasSuffix(f.path, "/"+file)
		}
		for _, seq := range table.sequences {
			for _, r := range seq.rows {
				if r.isStatement && int(r.file) < len(matches) && matches[r.file] {
					visit(r)
				}
			}
		}
	}
}

// Body returns the address after the function's prologue, where its parameters
// can be read. It is the entry if the line table does not mark one.
func (f *Function) Body() wave.Address {
	if f.contents.file == nil {
		return f.Start
	}
	if _, seq, i := f.contents.debug().rowAt(f.symbol.start); seq != nil {
		for _, r := range seq.rows[i:] {
			if r.addr >= f.symbol.end {
				break
			}
			if r.prologueEnd {
				return f.Object.address(r.addr)
			}
		}
	}
	return f.Start
}

// FunctionsNamed returns the functions of that symbol or name; template arguments and namespaces may be left out.
func (t *Table) FunctionsNamed(name string) (found []*Function) {
	// A function's own identifier stands as it is in its symbol, which spares demangling most.
	identifier, _, _ := strings.Cut(withoutScopes(name), "<")
	if strings.Contains(identifier, "operator") || strings.ContainsAny(identifier, "~ :") {
		identifier = ""
	}
	for _, o := range t.objects() {
		c := o.load().contents
		if c == nil {
			continue
		}
		functions := c.symbols().functions
		for i := range functions {
			if s := &functions[i]; strings.Contains(s.name, identifier) {
				if f := o.function(c, s); s.name == name || IsFunction(f.Name, name) {
					found = append(found, f)
				}
			}
		}
	}
	return found
}

// FunctionAddresses returns where to break for a name: past the prologue, and in each inlined copy.
func (t *Table) FunctionAddresses(name string) (addresses []wave.Address) {
	for _, f := range t.FunctionsNamed(name) {
		addresses = append(addresses, f.Body())
	}
	for _, o := range t.objects() {
		debug := o.debug()
		if debug == nil {
			continue
		}
		var visit func(s *scope)
		visit = func(s *scope) {
			if s.entry.Tag == dwarf.TagInlinedSubroutine && len(s.ranges) > 0 && IsFunction(debug.functionName(s.entry), name) {
				addresses = append(addresses, o.LoadAddress+slices.MinFunc(s.ranges, byStart).Start)
			}
			for _, child := range s.children {
				visit(child)
			}
		}
		for _, u := range debug.units {
			for _, f := range u.index().functions {
				if s := u.function(f.value); s != nil {
					visit(s)
				}
			}
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
