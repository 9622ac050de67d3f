package diagnose

import (
	"fmt"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// setAddressByVariable is setAddress for an index into a global variable, and reports whether the operand is one.
func (q *inquiry) setAddressByVariable(addr wave.Address, index *finding.Operand) bool {
	if index == nil || !index.Mended.Known {
		return false
	}
	name, extent, found := q.table.VariableAt(index.Mended.Value)
	if !found {
		return false
	}
	region, side := q.atlasFor(q.verdict.Wave.Queue.Agent).faultedRegion(addr), "past"
	if addr < extent.Start {
		side = "before"
	}
	region.Description += fmt.Sprintf(", %s %s variable `%s`", terminal.Size(outside(extent, addr)), side, name)
	q.verdict.FaultAddress, q.verdict.FaultMemory = wave.Known(addr), &region
	return true
}

// setAddress records the faulting address and what lies there. traced is
// the offset of the argument that it was provably computed from.
func (q *inquiry) setAddress(region Region, addr wave.Address, traced wave.Optional[int]) {
	v, atlas := q.verdict, q.atlasFor(q.agent)
	v.FaultAddress, v.FaultMemory = wave.Known(addr), &region
	if region.Kind == NullRegion && addr != 0 {
		region.Description = "null + " + addr.String()
	}
	if q.dispatch == nil {
		return
	}
	l := q.launchOf(q.dispatch)
	p, found := l.pointerAt(traced)
	if !found {
		if p, found = atlas.nearest(l.pointers, addr); !found {
			return
		}
	}
	if p.guessed && p.value == 0 {
		l.listNull(p, atlas.region(0))
	}
	v.Origin = &Origin{Argument: p.name, Offset: int64(addr - p.value), Traced: traced.Known}
	v.Origin.Description = atlas.placeAgainst(p, addr)
	if !traced.Known {
		v.Origin.Description += "; that is only the nearest argument"
	}
	atlas.relate(&region, p, addr, traced.Known)
}

// nearest returns the argument that an address most likely belongs to, going by distance alone.
func (a atlas) nearest(pointers []pointer, addr wave.Address) (best pointer, found bool) {
	const reach = 1 << 30
	for _, p := range pointers {
		gap := uint64(addr - p.value)
		if mapping := a.region(p.value).Mapping; mapping != nil {
			gap = outside(*mapping, addr)
		}
		// Between two pointers into one block, an address belongs to the lower.
		closer := !found || p.value <= addr && (best.value > addr || p.value > best.value) ||
			best.value > addr && p.value < best.value
		if gap < reach && closer {
			best, found = p, true
		}
	}
	return best, found
}

// holding returns the argument nearest below addr in the same mapping.
func (a atlas) holding(pointers []pointer, addr wave.Address) (pointer, bool) {
	p, found := a.nearest(pointers, addr)
	mapping, mapped := a.memory.Find(addr)
	return p, found && p.value <= addr && mapped && mapping.Contains(p.value)
}

// holder places addr against the argument that is holding it, or returns nil.
func (a atlas) holder(pointers []pointer, addr wave.Address) *Origin {
	p, found := a.holding(pointers, addr)
	if !found {
		return nil
	}
	return &Origin{Argument: p.name, Offset: int64(addr - p.value), Description: a.placeAgainst(p, addr)}
}

// outside returns how far addr is from a range.
func outside(r wave.Range, addr wave.Address) uint64 {
	switch {
	case addr < r.Start:
		return uint64(r.Start - addr)
	case addr >= r.End:
		return uint64(addr - r.End)
	}
	return 0
}

// placeAgainst gives an address as an argument plus an offset, and says how far outside its mapping that is.
func (a atlas) placeAgainst(p pointer, addr wave.Address) string {
	text := "`" + p.name + "`"
	switch offset := int64(addr - p.value); {
	case p.element != nil && int64(p.element.Size) > 1 && offset%int64(p.element.Size) == 0:
		text = fmt.Sprintf("`%s[%d]`", p.name, offset/int64(p.element.Size))
	case offset > 0:
		text += " + " + terminal.Count(int(offset), "byte")
	case offset < 0:
		text += " - " + terminal.Count(-int(offset), "byte")
	default:
		text += " itself"
	}
	mapping := a.region(p.value).Mapping
	if mapping == nil || mapping.Contains(addr) {
		return text
	}
	side := terminal.Size(outside(*mapping, addr)) + " past the end of"
	switch {
	case addr == mapping.End:
		side = "the first byte past"
	case addr < mapping.Start:
		side = terminal.Size(outside(*mapping, addr)) + " before"
	}
	return fmt.Sprintf("%s: %s the %s block that it points into", text, side, terminal.Size(mapping.Size()))
}

// freedOrShort is all that is known of an argument in reserved space, past which the GPU has faulted.
const freedOrShort = "is freed, or is memory for the GPU alone that does not reach so far"

// relate adds to the description of a faulting address what its argument shows.
func (a atlas) relate(region *Region, p pointer, addr wave.Address, traced bool) {
	name := "argument `" + p.name + "`"
	base := a.region(p.value)
	switch {
	case p.value == 0 && traced:
		region.Kind, region.Description = NullRegion, fmt.Sprintf("null + %v, as %s is null", addr, name)
		if addr == 0 {
			region.Description = "a null pointer, " + name
		}
	case p.value == 0:
		region.Description += ", and " + name + " is null"
	case base.Kind == ReservedRegion && region.Kind == UnmappedRegion && addr/finding.PageSize != p.value/finding.PageSize:
		region.Description = "unmapped memory through " + name + ", which " + freedOrShort
	case (base.Kind == UnmappedRegion || base.Kind == ReservedRegion) && region.Kind == UnmappedRegion:
		region.Description = "unmapped memory, perhaps freed, that " + name + " points into"
	case base.Kind == region.Kind && (base.Mapping == nil || base.Mapping.Contains(addr)):
		region.Description += " that " + name + " points into"
	case addr == p.value:
		region.Description += ", where " + name + " points"
	case addr < p.value:
		region.Description += fmt.Sprintf(", %s before %s", terminal.Size(uint64(p.value-addr)), name)
	case base.Mapping != nil && outside(*base.Mapping, addr) < finding.PageSize:
		region.Description += ", just past the memory that " + name + " points into"
	default:
		region.Description += fmt.Sprintf(", %s past %s", terminal.Size(uint64(addr-p.value)), name)
	}
}
