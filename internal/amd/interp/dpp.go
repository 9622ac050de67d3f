package interp

import (
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

func knowsPattern(d *isa.DPP) bool {
	return sourceLane(d, 0) != noPattern
}

// What sourceLane returns in place of a lane.
const (
	noLane    = -1
	noPattern = -2
)

// sourceLane returns the lane from which a DPP pattern has a lane read.
func sourceLane(d *isa.DPP, lane int) int {
	if d.Eight {
		return lane&^7 | int(d.Control>>(lane&7*3)&7)
	}
	if d.Control < isa.RowShiftLeft {
		return lane&^3 | int(d.Control>>(lane&3*2)&3)
	}
	row, n := lane&^15, int(d.Control&15)
	within := func(from, start, size int) int {
		if from < start || from >= start+size {
			return noLane
		}
		return from
	}
	switch d.Control &^ 15 {
	case isa.RowShiftLeft:
		return within(lane+n, row, 16)
	case isa.RowShiftRight:
		return within(lane-n, row, 16)
	case isa.RowRotateRight:
		return row | (lane-n)&15
	case isa.RowShare:
		return row | n
	case isa.RowXOR:
		return lane ^ n
	}
	switch d.Control {
	case isa.WaveShiftLeft:
		return within(lane+1, 0, 64)
	case isa.WaveRotateLeft:
		return (lane + 1) & 63
	case isa.WaveShiftRight:
		return within(lane-1, 0, 64)
	case isa.WaveRotateRight:
		return (lane - 1) & 63
	case isa.RowMirror:
		return lane ^ 15
	case isa.RowHalfMirror:
		return lane ^ 7
	case isa.RowBroadcast15:
		return within(row-1, 0, 64)
	case isa.RowBroadcast31:
		return within(lane&32-1, 0, 64)
	}
	return noPattern
}

// shuffle moves a source between lanes. It returns the lanes that must not be
// written, and those for which that or the value depends on unknown exec bits.
func shuffle(d *isa.DPP, c *column, exec word, count int) (disabled, unsure wave.LaneMask) {
	before := *c
	for lane := range count {
		from := sourceLane(d, lane)
		missing := from < 0 || from >= count || !d.FetchInactive && (exec.bits|exec.unknown)>>from&1 == 0
		switch {
		case d.RowMask>>(lane/16)&1 == 0 || d.BankMask>>(lane/4&3)&1 == 0 || missing && !d.BoundControl:
			disabled |= 1 << lane
		case missing:
			c.take(lane, &zeroColumn, 0)
		default:
			c.take(lane, &before, from)
			unsure |= wave.LaneMask(exec.unknown >> from & bit(!d.FetchInactive) << lane)
		}
	}
	return disabled, unsure
}
