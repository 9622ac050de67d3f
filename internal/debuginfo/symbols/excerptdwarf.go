package symbols

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"slices"

	"gpudbg/wave"
)

// The forms that are written, beside those of line tables.
const formAddr, formSdata, formRefAddr, formSectionOffset, formExpression, formFlagPresent = 0x01, 0x0d, 0x10, 0x17, 0x18, 0x19

// dwarfExcerpt writes a choice again as DWARF 4, which needs no tables of indexes.
type dwarfExcerpt struct {
	*choice
	functions                               []*symbol
	info, abbrev, line, ranges, lists, text []byte
	shapes, texts                           map[string]int
	// moved has each entry's new offset, and links the old target of the reference at each place in info.
	moved map[dwarf.Offset]int
	links map[int]dwarf.Offset
}

// excerpt returns the sections that describe some functions, by name.
func (d *debugInfo) excerpt(functions []*symbol) map[string][]byte {
	x := &dwarfExcerpt{
		choice: d.choose(functions), functions: functions,
		shapes: map[string]int{}, texts: map[string]int{}, moved: map[dwarf.Offset]int{}, links: map[int]dwarf.Offset{},
	}
	for _, u := range d.units {
		if x.units[u] {
			x.writeUnit(u)
		}
	}
	for at, target := range x.links {
		le.PutUint32(x.info[at:], uint32(x.moved[target]))
	}
	return map[string][]byte{
		".debug_info": x.info, ".debug_abbrev": append(x.abbrev, 0), ".debug_line": x.line, ".debug_ranges": x.ranges, ".debug_loc": x.lists,
		".debug_str": x.text, ".debug_line_str": []byte(d.lineStrings()), ".debug_frame": d.frame(),
	}
}

// writeUnit also writes the namespaces, classes and functions around each chosen entry, but only their names.
func (x *dwarfExcerpt) writeUnit(u *unit) {
	const version, addressSize = 4, 8
	start := len(x.info)
	x.info = append(x.info, 0, 0, 0, 0, version, 0, 0, 0, 0, 0, addressSize)
	var path []*dwarf.Entry
	written := 0
	closeTo := func(depth int) {
		for ; written > depth; written-- {
			if path[written-1].Children {
				x.info = append(x.info, 0)
			}
		}
	}
	x.debug.walk(u.entry.Offset, func(e *dwarf.Entry, depth int) bool {
		closeTo(depth)
		if path = append(path[:depth], e); depth == 0 || x.wanted[e.Offset] {
			for ; written <= depth; written++ {
				x.writeEntry(u, path[written])
			}
		}
		return x.wanted[e.Offset] || e.Tag != dwarf.TagInlinedSubroutine
	})
	closeTo(0)
	le.PutUint32(x.info[start:], uint32(len(x.info)-start-4))
}

// record is an entry in the making: its attributes and their forms, and their values.
type record struct {
	shape, values []byte
	links         map[int]dwarf.Offset
}

func (r *record) add(attr dwarf.Attr, form byte, value []byte) {
	r.shape, r.values = append(binary.AppendUvarint(r.shape, uint64(attr)), form), append(r.values, value...)
}

func offsetOf(section []byte) []byte { return le.AppendUint32(nil, uint32(len(section))) }

func (x *dwarfExcerpt) writeEntry(u *unit, e *dwarf.Entry) {
	r := record{shape: append(binary.AppendUvarint(nil, uint64(e.Tag)), 0), links: map[int]dwarf.Offset{}}
	if e.Children {
		r.shape[len(r.shape)-1] = 1
	}
	for _, field := range e.Field {
		if x.wanted[e.Offset] || field.Attr == dwarf.AttrName || field.Class == dwarf.ClassString && e.Offset == u.entry.Offset {
			x.addField(&r, u, e, field)
		}
	}
	var code []wave.Range
	switch {
	case e.Offset == u.entry.Offset:
		own := slices.DeleteFunc(slices.Clone(x.functions), func(f *symbol) bool { return x.debug.unitAt(f.start) != u })
		for _, f := range own {
			code = append(code, between(f.start, f.end))
		}
		r.add(dwarf.AttrLowpc, formAddr, make([]byte, 8))
		r.add(dwarf.AttrStmtList, formSectionOffset, offsetOf(x.line))
		x.line = append(x.line, u.lines().excerpt(code)...)
	case x.wanted[e.Offset]:
		code = x.debug.ranges(e)
	case e.Tag != dwarf.TagNamespace:
		r.add(dwarf.AttrDeclaration, formFlagPresent, nil)
	}
	if len(code) > 0 {
		r.add(dwarf.AttrRanges, formSectionOffset, offsetOf(x.ranges))
		x.ranges = append(x.ranges, encoded(append(code, wave.Range{}))...)
	}
	if x.shapes[string(r.shape)] == 0 {
		x.shapes[string(r.shape)] = len(x.shapes) + 1
		x.abbrev = append(append(binary.AppendUvarint(x.abbrev, uint64(len(x.shapes))), r.shape...), 0, 0)
	}
	x.moved[e.Offset] = len(x.info)
	x.info = binary.AppendUvarint(x.info, uint64(x.shapes[string(r.shape)]))
	for at, target := range r.links {
		x.links[len(x.info)+at] = target
	}
	x.info = append(x.info, r.values...)
}

func (x *dwarfExcerpt) addField(r *record, u *unit, e *dwarf.Entry, field dwarf.Field) {
	if field.Attr == dwarf.AttrLowpc || field.Attr == dwarf.AttrHighpc {
		return
	}
	switch value := field.Val.(type) {
	case string:
		if _, seen := x.texts[value]; !seen {
			x.texts[value], x.text = len(x.text), append(append(x.text, value...), 0)
		}
		r.add(field.Attr, formStrp, le.AppendUint32(nil, uint32(x.texts[value])))
	case bool:
		if value {
			r.add(field.Attr, formFlagPresent, nil)
		}
	case dwarf.Offset:
		if x.wanted[value] {
			r.links[len(r.values)] = value
			r.add(field.Attr, formRefAddr, make([]byte, 4))
		}
	case []byte:
		form := byte(formBlock)
		if field.Attr != dwarf.AttrConstValue {
			form, value = formExpression, u.portable(value)
		}
		r.add(field.Attr, form, append(binary.AppendUvarint(nil, uint64(len(value))), value...))
	default:
		if n, _ := number(e, field.Attr); field.Class == dwarf.ClassConstant {
			r.add(field.Attr, formSdata, appendSigned(nil, int64(n)))
		} else if field.Class == dwarf.ClassLocList || field.Class == dwarf.ClassLocListPtr {
			r.add(field.Attr, formSectionOffset, offsetOf(x.lists))
			x.writeList(u, u.locations(e, field.Attr))
		}
	}
}

func (x *dwarfExcerpt) writeList(u *unit, list locationList) {
	for holds, code := range list {
		if code = u.portable(code); holds.End > holds.Start && len(code) < 1<<16 {
			x.lists = append(le.AppendUint16(append(x.lists, encoded(holds)...), uint16(len(code))), code...)
		}
	}
	x.lists = append(x.lists, encoded(wave.Range{})...)
}

// portable returns an expression that needs nothing of its unit. It gives up, with an empty
// one, where a byte may be an operation that names a type by its offset.
func (u *unit) portable(code []byte) []byte {
	const opAddress, opIndexedAddress, typedOperations = 0x03, 0xa1, "\xa4\xa5\xa6\xa7\xa8\xa9"
	var address []byte
	if len(code) > 0 && code[0] == opAddress {
		return code
	}
	if len(code) > 0 && code[0] == opIndexedAddress {
		index, size := binary.Uvarint(code[1:])
		value, ok := u.indexedAddress(index)
		if size <= 0 || !ok {
			return nil
		}
		address, code = le.AppendUint64([]byte{opAddress}, value), code[1+size:]
	}
	for i, b := range code {
		// The first operation's operand, such as a register's number, is none.
		if bytes.IndexByte([]byte(typedOperations), b) >= 0 && (i != 1 || !takesNumber(code[0])) {
			return nil
		}
	}
	return append(address, code...)
}

// takesNumber is true of DW_OP_breg0 to DW_OP_bregx, which have an operand.
func takesNumber(operation byte) bool { return operation >= 0x70 && operation <= 0x92 }

// appendSigned writes DWARF's signed LEB128, which is not the zigzag of encoding/binary.
func appendSigned(b []byte, n int64) []byte {
	for ; n < -64 || n >= 64; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n)&0x7f)
}

// excerpt returns a line table with the same header, and the rows of some code.
func (t *lineTable) excerpt(code []wave.Range) []byte {
	p := slices.Clone(t.header)
	setAddress := func(addr uint64) { p = le.AppendUint64(append(p, lineExtended, 9, lineSetAddress), addr) }
	for _, r := range code {
		seq, first := t.at(uint64(r.Start))
		if seq == nil {
			continue
		}
		last := row{addr: uint64(r.Start), file: 1, line: 1, isStatement: t.startsAsStatement}
		setAddress(last.addr)
		for _, next := range seq.rows[first:] {
			if next.addr = max(next.addr, last.addr); next.addr >= uint64(r.End) {
				break
			}
			if gap := next.addr - last.addr; gap < 1<<16 {
				p = le.AppendUint16(append(p, lineFixedAdvancePC), uint16(gap))
			} else {
				setAddress(next.addr)
			}
			p = binary.AppendUvarint(append(p, lineSetFile), uint64(next.file))
			p = binary.AppendUvarint(append(p, lineSetColumn), uint64(next.column))
			p = appendSigned(append(p, lineAdvanceLine), int64(next.line)-int64(last.line))
			if next.isStatement != last.isStatement {
				p = append(p, lineNegateStmt)
			}
			if next.prologueEnd {
				p = append(p, lineSetPrologueEnd)
			}
			p, last = append(p, lineCopy), next
		}
		setAddress(min(uint64(r.End), seq.end))
		p = append(p, lineExtended, 1, lineEndSequence)
	}
	return append(offsetOf(p), p...)
}
