package symbols

import (
	"debug/dwarf"
	"slices"
	"sort"
	"sync"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// debugInfo is a code object's DWARF. Each unit is read when an address in it is first asked about.
type debugInfo struct {
	contents *contents
	// data is nil if there is no readable .debug_info.
	data  *dwarf.Data
	units []*unit
	// spans says which unit covers which code.
	spans spans[*unit]

	line, addr []byte
	// The rest of the sections are unpacked or copied only if they are needed.
	frame, locationLists, oldLocationLists func() []byte
	strings, lineStrings                   func() string
	// bareTables are the line tables of an object that has no units to point to them.
	bareTables func() []*lineTable

	types memo[dwarf.Offset, *Type]
	names memo[dwarf.Offset, string]
	// files holds the sourceFile of each path in the line tables that have been read.
	files sync.Map
}

// unit is a compilation unit.
type unit struct {
	debug *debugInfo
	entry *dwarf.Entry
	// start and end are where the unit lies in .debug_info.
	start, end dwarf.Offset
	version    uint64
	// offsetSize is 8 in 64-bit DWARF, else 4.
	offsetSize uint64
	lines      func() *lineTable
	index      func() *unitIndex
	functions  memo[dwarf.Offset, *scope]
}

func newDebugInfo(c *contents) *debugInfo {
	f := c.file
	lazy := func(name string) func() []byte { return sync.OnceValue(func() []byte { return f.section(name) }) }
	text := func(name string) func() string {
		return sync.OnceValue(func() string { return string(f.section(name)) })
	}
	d := &debugInfo{
		contents: c, line: f.section(".debug_line"), addr: f.section(".debug_addr"),
		frame: lazy(".debug_frame"), locationLists: lazy(".debug_loclists"), oldLocationLists: lazy(".debug_loc"),
		strings: text(".debug_str"), lineStrings: text(".debug_line_str"),
	}
	d.bareTables = sync.OnceValue(func() (tables []*lineTable) {
		for programs := cursor.At(d.line, 0); programs.Len() > 0; {
			if t := d.readLineTable(programs, ""); len(t.sequences) > 0 {
				tables = append(tables, t)
			}
		}
		return tables
	})
	d.readUnits(f)
	d.spans.sort()
	return d
}

func (d *debugInfo) readUnits(f *elfFile) {
	defer keepOnPanic()
	info := f.section(".debug_info")
	data, err := dwarf.New(f.section(".debug_abbrev"), nil, nil, info, nil, nil, f.section(".debug_ranges"), f.section(".debug_str"))
	if err != nil {
		return
	}
	_ = data.AddSection(".debug_addr", d.addr) // it fails for no name
	for _, name := range []string{".debug_line_str", ".debug_str_offsets", ".debug_rnglists"} {
		_ = data.AddSection(name, f.section(name))
	}
	d.data = data
	// The headers are read here for what debug/dwarf keeps to itself: the version, and where a unit ends.
	for headers := cursor.At(info, 0); headers.Len() > 0; {
		start := dwarf.Offset(len(info) - headers.Len())
		header, offsetSize := headers.Unit()
		u := &unit{debug: d, start: start, version: header.Uint(2), offsetSize: offsetSize, end: dwarf.Offset(len(info) - headers.Len())}
		if u.version >= 5 {
			const unitCompile, unitSkeleton, signatureSize = 1, 4, 8
			if kind := header.Byte(); kind == unitSkeleton {
				header.Bytes(signatureSize)
			} else if kind != unitCompile {
				continue
			}
		}
		header.Bytes(offsetSize + 1) // the abbreviations' offset and an address's size
		if u.entry = d.entryAt(u.end - dwarf.Offset(header.Len())); u.entry == nil || header.Failed() {
			continue
		}
		u.lines, u.index = sync.OnceValue(u.readLines), sync.OnceValue(u.readIndex)
		d.units = append(d.units, u)
		d.spans.add(d.ranges(u.entry), u)
	}
}

func (u *unit) readLines() *lineTable {
	offset, ok := u.entry.Val(dwarf.AttrStmtList).(int64)
	if !ok {
		return &lineTable{}
	}
	dir, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	return u.debug.readLineTable(cursor.At(u.debug.line, uint64(offset)), dir)
}

// entryAt returns nil for an offset where no entry can be read.
func (d *debugInfo) entryAt(offset dwarf.Offset) (entry *dwarf.Entry) {
	defer keepOnPanic()
	r := d.data.Reader()
	r.Seek(offset)
	entry, _ = r.Next()
	return entry
}

// walk visits an entry and all below it. visit returns whether it wants the children.
func (d *debugInfo) walk(offset dwarf.Offset, visit func(e *dwarf.Entry, depth int) bool) {
	defer keepOnPanic()
	r := d.data.Reader()
	r.Seek(offset)
	// debug/dwarf's SkipChildren recurses, and follows a sibling link even backwards.
	for depth, wanted := 0, 0; ; {
		e, err := r.Next()
		switch {
		case e == nil || err != nil || e.Tag != 0 && e.Offset < offset:
			return
		case e.Tag == 0:
			depth--
			wanted = min(wanted, depth)
		default:
			offset = e.Offset + 1
			if depth == wanted && visit(e, depth) && e.Children && depth < maxEntryDepth {
				wanted++
			}
			if e.Children {
				depth++
			}
		}
		if depth <= 0 {
			return
		}
	}
}

const (
	maxEntryDepth = 512
	// maxLinks bounds a chain of references, which may be a loop.
	maxLinks = 8
)

// inherited returns an attribute of the entry, or of the declaration that it completes.
func inherited[T any](d *debugInfo, e *dwarf.Entry, attr dwarf.Attr) (value T, ok bool) {
	for range maxLinks {
		if e == nil {
			break
		}
		if value, ok = e.Val(attr).(T); ok {
			break
		}
		e = d.origin(e)
	}
	return value, ok
}

func (d *debugInfo) origin(e *dwarf.Entry) *dwarf.Entry {
	for _, attr := range []dwarf.Attr{dwarf.AttrAbstractOrigin, dwarf.AttrSpecification} {
		if offset, ok := e.Val(attr).(dwarf.Offset); ok {
			return d.entryAt(offset)
		}
	}
	return nil
}

func number(e *dwarf.Entry, attr dwarf.Attr) (uint64, bool) {
	switch n := e.Val(attr).(type) {
	case int64:
		return uint64(n), true
	case uint64:
		return n, true
	}
	return 0, false
}

// ranges returns an entry's code, less any that the linker dropped.
func (d *debugInfo) ranges(e *dwarf.Entry) (ranges []wave.Range) {
	if e.AttrField(dwarf.AttrLowpc) == nil && e.AttrField(dwarf.AttrRanges) == nil {
		return nil
	}
	defer keepOnPanic()
	pairs, _ := d.data.Ranges(e)
	for _, pair := range pairs {
		if pair[0] < pair[1] && d.contents.isCode(pair[0]) {
			ranges = append(ranges, wave.Range{Start: wave.Address(pair[0]), End: wave.Address(pair[1])})
		}
	}
	return ranges
}

// unitAt returns the unit that covers a code address, or nil.
func (d *debugInfo) unitAt(addr uint64) *unit {
	if u, ok := d.spans.at(addr); ok {
		return u
	}
	// NVIDIA's units give no ranges.
	for _, u := range d.units {
		if len(d.spans) == 0 {
			if seq, _ := u.lines().at(addr); seq != nil {
				return u
			}
		}
	}
	return nil
}

// unitOf returns the unit that holds an entry, or nil.
func (d *debugInfo) unitOf(offset dwarf.Offset) *unit {
	if i := sort.Search(len(d.units), func(i int) bool { return d.units[i].end > offset }); i < len(d.units) {
		return d.units[i]
	}
	return nil
}

// rowAt returns the line table's row for an address. The sequence is nil if there is none.
func (d *debugInfo) rowAt(addr uint64) (*lineTable, *sequence, int) {
	if u := d.unitAt(addr); u != nil {
		seq, i := u.lines().at(addr)
		return u.lines(), seq, i
	}
	if len(d.spans) == 0 {
		for _, t := range d.bareTables() {
			if seq, i := t.at(addr); seq != nil {
				return t, seq, i
			}
		}
	}
	return nil, nil, 0
}

func (d *debugInfo) lineTables() (tables []*lineTable) {
	if len(d.units) == 0 {
		return d.bareTables()
	}
	for _, u := range d.units {
		tables = append(tables, u.lines())
	}
	return tables
}

// spans maps ranges that do not overlap to values.
type spans[T any] []span[T]

type span[T any] struct {
	wave.Range
	value T
}

func (s *spans[T]) add(ranges []wave.Range, value T) {
	for _, r := range ranges {
		*s = append(*s, span[T]{r, value})
	}
}

func (s spans[T]) sort() {
	slices.SortStableFunc(s, func(a, b span[T]) int { return byStart(a.Range, b.Range) })
}

func (s spans[T]) at(addr uint64) (value T, ok bool) {
	i := sort.Search(len(s), func(i int) bool { return uint64(s[i].Start) > addr }) - 1
	if i < 0 || !s[i].Contains(wave.Address(addr)) {
		return value, false
	}
	return s[i].value, true
}
