package cuda

import (
	"slices"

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
	// A barrier within a polling loop only hands round what one thread has read.
	poll, polls := code.Poll(pc)
	if barrier, ok := code.BarrierBefore(pc); ok && (!polls || !code.InPoll(barrier, poll)) {
		a.State, a.PC = finding.AtBarrier, barrier
		return a, atBarrier
	}
	if polls && w.device.version <= sass.NewestVersion {
		a.State, a.PC = finding.Spinning, poll
		return a, spinning
	}
	if w.diverged && (here.Rejoins() || before.Rejoins()) {
		return a, rejoining
	}
	return a, running
}

// poll returns what the first spinning lane reads, or would read if it were the one that polls for its block.
func (w *warp) poll() (finding.Poll, bool) {
	spot := w.Spot()
	s := w.siteAt(spot.PC)
	lanes, _ := w.Lanes()
	i := slices.IndexFunc(lanes, func(lane wave.Lane) bool { return lane.Number == spot.Lanes.First() })
	if s == nil || i < 0 {
		return finding.Poll{}, false
	}
	access, _ := s.in.Access()
	address, known := recovered(s, &execution{}, lanes[i], func(r *sass.Recovery) (wave.Address, bool) { return r.Address(access) })
	poll := finding.Poll{Wave: &w.Wave}
	poll.Space, poll.Address = w.resolve(access.Space, address)
	if value := make(row, 8); known && access.Size > 0 && access.Size <= len(value) {
		read := s.stopped(lanes[i]).read(value[:access.Size], access.Space, address)
		poll.Value = wave.Optional[uint64]{Value: value.u64(0), Known: read}
	}
	if poll.Space == wave.Local && uint32(poll.Address/windowSize) == w.rank() {
		poll.Address %= windowSize
	}
	return poll, known
}
