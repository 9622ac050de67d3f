package cuda

import (
	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// urgency orders what the parts of a warp do by who waits for whom.
type urgency int

const (
	rejoining urgency = iota
	atBarrier
	running
	spinning
)

// Spot says where the warp is. The lanes that matter are often not the
// active ones: a lane that spins yields to those that wait for it.
func (w *warp) Spot() finding.Spot {
	best, _ := w.spotAt(w.PC, w.valid)
	if !w.diverged && !w.called {
		return best
	}
	lanes, err := w.Lanes()
	if err != nil {
		return best
	}
	atPC := map[wave.Address]wave.LaneMask{}
	for _, lane := range lanes {
		atPC[lane.PC] |= 1 << lane.Number
	}
	best, rank := w.spotAt(w.PC, atPC[w.PC])
	for _, lane := range lanes {
		if together := atPC[lane.PC]; together.First() == lane.Number {
			if activity, urgency := w.spotAt(lane.PC, together); urgency > rank {
				best, rank = activity, urgency
			}
		}
	}
	for _, lane := range lanes {
		if lane.Number == best.Lanes.First() && len(lane.Callers) > 0 {
			best.Caller = lane.Callers[0]
		}
	}
	best.Parted = w.diverged
	return best
}

func (w *warp) spotAt(pc wave.Address, lanes wave.LaneMask) (finding.Spot, urgency) {
	a := finding.Spot{State: finding.Running, Lanes: lanes, StopPC: pc, PC: pc}
	code, _ := w.codeAround(pc)
	if code == nil {
		return a, running
	}
	previous := pc - w.device.instructionSize()
	here, _ := code.At(pc)
	before, _ := code.At(previous)
	if barrier, ok := code.BarrierBefore(pc); ok {
		a.State, a.PC = finding.AtBarrier, barrier
		return a, atBarrier
	}
	if poll, ok := code.Poll(pc); ok && w.device.version <= sass.NewestVersion {
		a.State, a.PC = finding.Spinning, poll
		return a, spinning
	}
	if w.diverged && (here.Rejoins() || before.Rejoins()) {
		return a, rejoining
	}
	return a, running
}
