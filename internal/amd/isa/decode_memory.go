package isa

import (
	"math/bits"
	"slices"
	"strings"

	"gpudbg/internal/amd/isa/layout"
	"gpudbg/wave"
)

// memory decodes an instruction of a memory format. The table gives the widths
// of its data; which parts its address has depends on other fields.
func (d *decoder) memory(patterns []pattern) {
	in := d.in
	var slots [layout.NumSlots]pattern
	for _, p := range patterns {
		if slot, ok := p.slot(); ok {
			slots[slot] = p
		}
	}
	a := &Access{Kind: kindOf(in.Name)}
	switch in.Format {
	case SMEM:
		d.scalarMemory(a, &slots)
	case DS:
		d.local(a, &slots)
	case MUBUF, MTBUF:
		d.buffer(a, &slots)
	default:
		d.flat(a, &slots)
	}
	if a.Result.Kind != Absent {
		in.Dst = []Operand{a.Result}
	}
	if a.Kind != "" {
		a.Size = accessSize(in, a)
		in.Access = a
	}
	in.Counters = d.counters(a)
}

// kindOf returns "" for the instructions of memory formats that access nothing, such as cache controls.
func kindOf(name string) wave.AccessKind {
	switch {
	case containsAny(name, "permute", "swizzle", "ds_nop", "ds_gws"):
		return ""
	case containsAny(name, "_load", "ds_read"):
		return wave.Read
	case containsAny(name, "_store_", "ds_write"):
		return wave.Write
	case containsAny(name, "_atomic_") || strings.HasPrefix(name, "ds_"):
		return wave.Atomic
	}
	return ""
}

func accessSize(in *Instruction, a *Access) int {
	if a.Kind == wave.Atomic {
		if strings.Contains(in.Name, "cmpswap") {
			return 2 * int(a.Data.Count)
		}
		return 4 * max(int(a.Data.Count), 1)
	}
	for word := range strings.SplitSeq(in.Name, "_") {
		switch word {
		case "byte", "ubyte", "sbyte", "b8", "u8", "i8":
			return 1
		case "short", "ushort", "sshort", "b16", "u16", "i16":
			return 2
		case "dword", "b32":
			return 4
		case "b64":
			return 8
		case "dwordx3", "b96":
			return 12
		case "dwordx4", "b128":
			return 16
		}
	}
	return 4 * int(max(a.Data.Count, a.Result.Count, 1))
}

func (d *decoder) scalarCounter() CounterSet {
	if d.Generation() >= GFX12 {
		return 1 << KMCounter
	}
	return 1 << LGKMCounter
}

func (d *decoder) counters(a *Access) CounterSet {
	local, vector := CounterSet(1<<LGKMCounter), CounterSet(1<<LoadCounter)
	if d.Generation() >= GFX12 {
		local = 1 << DSCounter
	}
	if d.Generation() > GFX9 && a.Result.Kind == Absent && !a.ToLDS {
		vector = 1 << StoreCounter
	}
	switch {
	case a.Kind == "" && a.Result.Kind == Absent:
		// Cache controls count too, but leaving them out only makes a wait seem to prove less.
		return 0
	case d.in.Format == SMEM:
		return d.scalarCounter()
	case d.in.Format == DS:
		return local
	case d.in.Format == Flat:
		return local | vector
	}
	return vector
}

func (d *decoder) hasAccumulationData() bool { return d.variant >= gfx90a && d.variant <= gfx950 }

// data decodes a vector register that holds data, if the instruction has one in that slot.
func (d *decoder) data(slot layout.Slot, width uint8) Operand {
	if width == 0 {
		return Operand{}
	}
	if d.hasAccumulationData() && d.encoding.Accumulation.Is(&d.words) {
		return d.register(A0, d.field(slot), width)
	}
	return d.register(V0, d.field(slot), width)
}

func (d *decoder) signedOffset() int32 {
	unused := 32 - d.encoding.Offset.Width
	return int32(d.encoding.Offset.Of(&d.words)) << unused >> unused
}

// shared sorts out the one register field that a scalar or buffer instruction has for both data and result.
func (d *decoder) shared(a *Access, data Operand) {
	switch a.Kind {
	case wave.Write:
		a.Data = data
	case wave.Atomic:
		a.Data = data
		if d.encoding.Returns.Is(&d.words) {
			a.Result = data
			if strings.Contains(d.in.Name, "cmpswap") {
				a.Result.Count /= 2
			}
		}
	default:
		a.Result = data
	}
}

func present(operands ...Operand) []Operand {
	return slices.DeleteFunc(operands, func(o Operand) bool { return o.Kind == Absent })
}

func (d *decoder) scalarMemory(a *Access, slots *[layout.NumSlots]pattern) {
	if p := slots[layout.Dst]; p.file == 's' {
		d.shared(a, d.scalarRegister(d.field(layout.Dst), p.width))
	}
	width := slots[layout.Base].width
	if width == 0 {
		return
	}
	a.Base = d.scalarRegister(2*d.field(layout.Base), width)
	a.Offset = d.signedOffset()
	a.ScalarOffset = d.scalarRegister(d.field(layout.ScalarOffset), 1)
	if d.Generation() == GFX9 {
		immediate, register := d.bits(17, 1) != 0, d.bits(14, 1) != 0
		switch {
		case register:
		case immediate:
			a.ScalarOffset = Operand{}
		default:
			a.ScalarOffset = d.scalarRegister(d.bits(32, 7), 1)
		}
		if !immediate {
			a.Offset = 0
		}
	}
	if a.ScalarOffset.Kind == Null {
		a.ScalarOffset = Operand{}
	}
	switch {
	case strings.HasPrefix(d.in.Name, "s_scratch"):
		a.Addressing = OpaqueAddress
	case width == 4:
		a.Addressing = ScalarBufferAddress
	default:
		a.Addressing = ScalarAddress
	}
	d.in.Src = present(a.Base, a.ScalarOffset)
	if a.Result.Kind == Absent {
		d.in.Src = present(a.Data, a.Base, a.ScalarOffset)
	}
}

func (d *decoder) local(a *Access, slots *[layout.NumSlots]pattern) {
	name := d.in.Name
	a.Addressing = LocalAddress
	if slots[layout.Address].width == 0 || d.encoding.LDS.Is(&d.words) || containsAny(name, "_src2", "_bvh_", "ordered") {
		a.Addressing = OpaqueAddress
	}
	if slots[layout.Address].width != 0 {
		a.Vector = d.register(V0, d.field(layout.Address), 1)
	}
	a.Result = d.data(layout.Dst, slots[layout.Dst].width)
	a.Data = d.data(layout.Src0, slots[layout.Src0].width)
	a.Data2 = d.data(layout.Src1, slots[layout.Src1].width)
	d.in.Src = present(a.Vector, a.Data, a.Data2)
	d.in.Immediate = uint16(d.words[0])
	a.Offset = int32(d.in.Immediate)
	if a.Pair = containsAny(name, "read2", "write2", "xchg2", "_2addr"); a.Pair {
		unit := int32(4)
		if strings.HasSuffix(name, "b64") {
			unit = 8
		}
		if containsAny(name, "st64", "stride64") {
			unit *= 64
		}
		a.Offset, a.Offset2 = a.Offset&0xff*unit, a.Offset>>8*unit
	}
}

func (d *decoder) flat(a *Access, slots *[layout.NumSlots]pattern) {
	if a.Kind == "" {
		return
	}
	in := d.in
	hasLDSBit := d.variant != gfx942 && d.variant != gfx950
	a.ToLDS = strings.Contains(in.Name, "_lds_") || hasLDSBit && a.Kind == wave.Read && d.encoding.LDS.Is(&d.words)
	if a.Kind == wave.Read && !a.ToLDS || a.Kind == wave.Atomic && d.encoding.Returns.Is(&d.words) {
		a.Result = d.data(layout.Dst, slots[layout.Dst].width)
	}
	a.Data = d.data(layout.Src0, slots[layout.Src0].width)
	a.Offset = d.signedOffset()
	const noBase = 0x7f
	base := d.field(layout.Base)
	hasBase := base != noBase && d.scalarRegister(base, 1).Kind != Null
	vectorWidth := uint8(2)
	switch in.Format {
	case Flat:
		a.Addressing = GenericAddress
		if d.Generation() < GFX12 {
			a.Offset = int32(d.encoding.Offset.Of(&d.words))
		}
	case Global:
		if hasBase {
			a.Base, vectorWidth = d.scalarRegister(base, 2), 1
		}
	default:
		a.Addressing, vectorWidth = ScratchAddress, 0
		if hasBase {
			a.Base = d.scalarRegister(base, 1)
		}
		if d.scratchUsesVector(hasBase, base == noBase) {
			vectorWidth = 1
		}
	}
	if containsAny(in.Name, "addtid", "_block") {
		a.Addressing = OpaqueAddress
	}
	if vectorWidth != 0 && !strings.Contains(in.Name, "addtid") {
		a.Vector = d.register(V0, d.field(layout.Address), vectorWidth)
	}
	in.Src = append([]Operand{a.Vector}, present(a.Data)...)
	if strings.Contains(in.Name, "addtid") {
		in.Src = in.Src[1:]
	}
	if in.Format != Flat {
		in.Src = append(in.Src, a.Base)
	}
}

func (d *decoder) scratchUsesVector(hasBase, allOnes bool) bool {
	switch {
	case d.HasArchitectedScratch():
		return d.encoding.UsesVector.Is(&d.words)
	case d.Generation() == GFX10:
		return !hasBase && !allOnes
	}
	return !hasBase
}

func (d *decoder) buffer(a *Access, slots *[layout.NumSlots]pattern) {
	if a.Kind == "" {
		return
	}
	in, e := d.in, d.encoding
	if strings.HasPrefix(in.Name, "tbuffer") {
		in.Format = MTBUF
	}
	a.Addressing = BufferAddress
	a.ToLDS = a.Kind == wave.Read && (e.LDS.Is(&d.words) || strings.Contains(in.Name, "_lds_"))
	if width := slots[layout.Dst].width; width != 0 && !a.ToLDS {
		if a.Kind == wave.Read && !d.hasAccumulationData() && e.Status.Is(&d.words) {
			width++
		}
		d.shared(a, d.data(layout.Dst, width))
	}
	a.HasIndex, a.HasOffset = e.UsesIndex.Is(&d.words), e.UsesVector.Is(&d.words)
	if width := e.UsesIndex.Of(&d.words) + e.UsesVector.Of(&d.words); width != 0 {
		a.Vector = d.register(V0, d.field(layout.Address), uint8(width))
	}
	a.Base = d.descriptor(4)
	a.ScalarOffset = d.source(d.field(layout.ScalarOffset), 1)
	a.Offset = int32(e.Offset.Of(&d.words))
	in.Src = []Operand{a.Vector, a.Base, a.ScalarOffset}
	if a.Result.Kind == Absent {
		in.Src = append(present(a.Data), in.Src...)
	}
}

func (d *decoder) descriptor(width uint8) Operand {
	if d.Generation() >= GFX12 {
		return d.scalarRegister(d.field(layout.Base), width)
	}
	return d.scalarRegister(4*d.field(layout.Base), width)
}

// image decodes the length and the result of an image instruction. Of its
// address it gives only the first register, and it may overstate the result.
func (d *decoder) image() {
	in, e := d.in, d.encoding
	if d.invalid {
		in.Name, d.invalid = "image_unnamed", false
	}
	in.Size += 4 * int(e.MoreAddresses.Of(&d.words))
	a := &Access{Kind: kindOf(in.Name + "_"), Addressing: OpaqueAddress}
	if a.Kind == "" {
		a.Kind = wave.Read
	}
	width := uint32(max(bits.OnesCount32(e.Channels.Of(&d.words)), 1))
	switch {
	case containsAny(in.Name, "bvh8", "bvh_dual", "unnamed"):
		width = 10
	case containsAny(in.Name, "gather4", "msaa", "bvh"):
		width = 4
	}
	if e.Status.Is(&d.words) {
		width++
	}
	data := d.data(layout.Dst, uint8(min(width, uint32(A0-V0)-d.field(layout.Dst))))
	a.Vector, a.Base, a.Size = d.register(V0, d.field(layout.Address), 1), d.descriptor(4), 4*int(width)
	if a.Kind != wave.Read {
		a.Data = data
	}
	if a.Kind != wave.Write {
		a.Result = data
	}
	in.Dst, in.Src, in.Access = present(a.Result), present(a.Data, a.Vector, a.Base), a
}
