package interp

import (
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// AccessOf returns what the instruction at pc would access with w's registers, or nil if it is no memory instruction.
func AccessOf(w *Wave, pc wave.Address, in *isa.Instruction) *Access {
	if in.Access == nil {
		return nil
	}
	a := &Access{}
	a.locate(w, pc, in)
	return a
}

// locate works out the lanes and their addresses.
func (a *Access) locate(w *Wave, pc wave.Address, in *isa.Instruction) {
	parts := in.Access
	a.PC, a.Instruction, a.Kind, a.Size, a.Scalar = pc, in, parts.Kind, parts.Size, in.Format.IsScalar()
	a.Pair, a.Gap = parts.Pair, 0
	if a.Pair {
		a.Gap = int64(parts.Offset2 - parts.Offset)
	}
	a.Lanes, a.Maybe, a.UnknownAddress, a.Approximate, a.Local, a.Private, a.clipped = 1, 0, 0, 0, 0, 0, 0
	if !a.Scalar {
		exec := w.read(w.mask(isa.ExecLo))
		a.Lanes, a.Maybe, a.Approximate = wave.LaneMask(exec.bits|exec.unknown), wave.LaneMask(exec.unknown), lanesIf(exec.approximate)
	}
	switch parts.Addressing {
	case isa.BufferAddress, isa.ScalarBufferAddress:
		a.locateInBuffer(w, parts)
	case isa.OpaqueAddress:
		a.UnknownAddress = allLanes
		a.Local, a.Private = lanesIf(in.Format == isa.DS), lanesIf(in.Format == isa.Scratch)
	default:
		a.locateBySum(w, parts)
	}
	a.unsure, a.inexact = a.Maybe|a.UnknownAddress, a.Approximate
	for _, mask := range [...]*wave.LaneMask{&a.Maybe, &a.UnknownAddress, &a.Approximate, &a.Local, &a.Private} {
		*mask &= a.Lanes
	}
}

// use returns a scalar part of the address, and records its quality.
func (a *Access) use(v word) uint64 {
	a.UnknownAddress |= lanesIf(v.unknown != 0)
	a.Approximate |= lanesIf(v.approximate)
	return v.bits
}

var noVector vector

// useVector returns one register of the address's vector part, if it has so many.
func (a *Access) useVector(w *Wave, o isa.Operand, index uint8) *vector {
	if index >= o.Count {
		return &noVector
	}
	v := w.vector(o.Reg + isa.Reg(index))
	a.UnknownAddress |= v.unknown()
	a.Approximate |= v.approximate
	return v
}

func (a *Access) locateBySum(w *Wave, parts *isa.Access) {
	common := a.use(w.read(parts.Base)) + a.use(w.read(parts.ScalarOffset)) + uint64(parts.Offset)
	low, high := a.useVector(w, parts.Vector, 0), a.useVector(w, parts.Vector, 1)
	keep := ^uint64(0)
	switch parts.Addressing {
	case isa.ScalarAddress:
		keep = -uint64(min(parts.Size, 4)) // The hardware drops the low bits.
	case isa.LocalAddress:
		keep, a.Local = ones(32), allLanes
	case isa.ScratchAddress:
		keep, a.Private = ones(32), allLanes
	default:
	}
	for lane := range a.Lanes.All() {
		a.Address[lane] = wave.Address((common + uint64(high.lanes[lane])<<32 + uint64(low.lanes[lane])) & keep)
	}
	if parts.Addressing != isa.GenericAddress {
		return
	}
	// The aperture is chosen before the offset is added, and by the upper word alone.
	for lane := range (a.Lanes &^ high.unknown()).All() {
		switch upper := wave.Address(high.lanes[lane]); {
		case w.LocalBase.Known && upper == w.LocalBase.Value>>32:
			a.Local |= 1 << lane
		case w.PrivateBase.Known && upper == w.PrivateBase.Value>>32:
			a.Private |= 1 << lane
		default:
			continue
		}
		a.Address[lane] &= 1<<32 - 1
	}
}

func (a *Access) locateInBuffer(w *Wave, parts *isa.Access) {
	if parts.Base.Kind != isa.Register {
		a.UnknownAddress = allLanes
		return
	}
	start, rest := w.read(registers(parts.Base.Reg, 2)), w.read(registers(parts.Base.Reg+2, 2))
	indexes, offsets := &noVector, &noVector
	if parts.HasIndex {
		indexes = a.useVector(w, parts.Vector, 0)
	}
	if parts.HasOffset {
		offsets = a.useVector(w, parts.Vector, uint8(bit(parts.HasIndex)))
	}
	scalarOffset := a.use(w.read(parts.ScalarOffset))
	if !a.Scalar && !parts.HasIndex && rest.bits>>32&addLaneID != 0 {
		a.locateInScratch(w, start, scalarOffset, offsets, parts.Offset)
		return
	}
	a.use(start)
	a.use(rest)
	const swizzled = 1 << 63
	if a.UnknownAddress == allLanes || !a.Scalar && (start.bits&swizzled != 0 || rest.bits>>32&addLaneID != 0) {
		a.UnknownAddress = allLanes
		return
	}
	base, stride, records := start.bits&ones(48), start.bits>>48&0x3fff, rest.bits&ones(32)
	a.Descriptor = wave.Known([3]uint32{uint32(start.bits), uint32(start.bits >> 32), uint32(records)})
	// From gfx10 on the descriptor chooses the check: of the index, none, or of the offset.
	const noCheck, offsetCheck = 2, 3
	check := rest.bits >> 60 & 3
	if w.Target.Generation() == isa.GFX9 {
		check = offsetCheck * bit(stride == 0 || !parts.HasIndex)
	}
	if a.Scalar {
		check, records = offsetCheck, records*max(stride, 1)
	}
	for lane := range (a.Lanes &^ a.UnknownAddress).All() {
		index, offset := uint64(indexes.lanes[lane]), uint64(offsets.lanes[lane]+uint32(parts.Offset))
		a.Address[lane] = wave.Address(base + scalarOffset + index*stride + offset)
		if a.Scalar {
			offset += scalarOffset
			a.Address[lane] &^= wave.Address(min(a.Size, 4) - 1)
		}
		switch {
		case records == 0, check < noCheck && index >= records, check == offsetCheck && offset+uint64(min(a.Size, 4)) > records:
			a.Lanes &^= 1 << lane
		case check == offsetCheck && offset+uint64(a.Size) > records:
			a.clipped |= 1 << lane
			a.room[lane] = uint8(records-offset) &^ 3
		}
	}
}

// locateInScratch handles the descriptor through which older GPUs reach scratch.
// Its start and the scalar offset count bytes of the whole wave's interleaved memory.
func (a *Access) locateInScratch(w *Wave, start word, scalarOffset uint64, offsets *vector, offset int32) {
	if start.unknown == 0 && w.Scratch.Known {
		scalarOffset += start.bits&ones(48) - uint64(w.Scratch.Value)
	}
	common := uint32(scalarOffset)/uint32(w.Target.Lanes()) + uint32(offset)
	a.Private = allLanes
	for lane := range a.Lanes.All() {
		a.Address[lane] = wave.Address(common + offsets.lanes[lane])
	}
}
