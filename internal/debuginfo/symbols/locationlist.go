package symbols

import (
	"debug/dwarf"
	"iter"

	"gpudbg/internal/debuginfo/cursor"
	"gpudbg/wave"
)

// locationAt returns the expression that an attribute gives for an address, and if it is from a list, where it holds.
func (u *unit) locationAt(e *dwarf.Entry, attr dwarf.Attr, addr uint64) (code []byte, span wave.Range, listed bool) {
	field := e.AttrField(attr)
	if field == nil {
		return nil, span, false
	}
	if code, ok := field.Val.([]byte); ok {
		return code, span, false
	}
	for holds, expression := range u.locations(e, attr) {
		if holds == elsewhere {
			code = expression
		} else if holds.Contains(wave.Address(addr)) {
			return expression, holds, true
		}
	}
	return code, span, true
}

// elsewhere is the range of a list's default entry.
var elsewhere = wave.Range{Start: 1}

type locationList = iter.Seq2[wave.Range, []byte]

func (u *unit) locations(e *dwarf.Entry, attr dwarf.Attr) locationList {
	offset, _ := number(e, attr)
	base, _ := number(u.entry, dwarf.AttrLowpc)
	if u.version < 5 {
		return oldList(cursor.At(u.debug.oldLocationLists(), offset), base)
	}
	lists := u.debug.locationLists()
	if e.AttrField(attr).Class == dwarf.ClassLocList { // an index into the unit's table of offsets
		table, _ := number(u.entry, dwarf.AttrLoclistsBase)
		offset = table + cursor.At(lists, table+offset*u.offsetSize).Uint(u.offsetSize)
	}
	return u.list(cursor.At(lists, offset), base)
}

func between(start, end uint64) wave.Range {
	return wave.Range{Start: wave.Address(start), End: wave.Address(max(start, end))}
}

func oldList(c *cursor.Cursor, base uint64) locationList {
	return func(yield func(wave.Range, []byte) bool) {
		for {
			switch start, end := c.Uint(8), c.Uint(8); {
			case start == 0 && end == 0:
				return
			case start == ^uint64(0):
				base = end
			case !yield(between(base+start, base+end), c.Bytes(c.Uint(2))):
				return
			}
		}
	}
}

// The kinds of entry in a DWARF 5 location list.
const (
	listBaseIndex = iota + 1
	listStartEndIndex
	listStartIndexLength
	listOffsetPair
	listDefault
	listBase
	listStartEnd
	listStartLength
)

func (u *unit) list(c *cursor.Cursor, base uint64) locationList {
	indexed := func() uint64 {
		addr, _ := u.indexedAddress(c.ULEB())
		return addr
	}
	return func(yield func(wave.Range, []byte) bool) {
		for {
			holds := elsewhere
			switch c.Byte() {
			case listBaseIndex:
				base = indexed()
				continue
			case listBase:
				base = c.Uint(8)
				continue
			case listDefault:
			case listStartEndIndex:
				holds = between(indexed(), indexed())
			case listStartIndexLength:
				start := indexed()
				holds = between(start, start+c.ULEB())
			case listOffsetPair:
				holds = between(base+c.ULEB(), base+c.ULEB())
			case listStartEnd:
				holds = between(c.Uint(8), c.Uint(8))
			case listStartLength:
				start := c.Uint(8)
				holds = between(start, start+c.ULEB())
			default:
				return
			}
			if !yield(holds, c.Bytes(c.ULEB())) {
				return
			}
		}
	}
}
