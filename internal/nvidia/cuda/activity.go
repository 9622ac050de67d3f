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

// Wait implements [finding.Reader]. A plain spin shows in the code alone. One that calls a function takes running a lane on.
func (r *reader) Wait(waves []*wave.Wave, at finding.Spot, hung bool) finding.Wait {
	const spotsInHang, spotsInCrash = 24, 3
	wait := finding.Wait{State: at.State, PC: at.PC}
	if at.State == finding.AtBarrier || at.State == finding.Running && !hung {
		return wait
	}
	if r.probed++; r.probed > spotsInHang || !hung && r.probed > spotsInCrash {
		return wait
	}
	for _, spinning := range waves {
		w, lane, s := r.spinOf(spinning)
		switch {
		case s != nil:
			wait.State, wait.PC, wait.Loop = finding.Spinning, s.place(), s.own
			poll := w.pollAt(lane, s.PC, s.Space, s.Address)
			poll.Lock, poll.Awaited = s.Swaps, s.awaited(poll.Value)
			wait.Polls = append(wait.Polls, poll)
		case w == nil || at.State == finding.Running:
			return finding.Wait{State: at.State, PC: at.PC}
		default:
			if poll, ok := w.relayedPoll(lane, at.PC); ok {
				wait.Polls = append(wait.Polls, poll)
			}
		}
	}
	return wait
}

// relayedPoll returns what a lane reads in a loop that cannot be run on, or would read if it were the one that polls for its block.
func (w *warp) relayedPoll(lane wave.Lane, pc wave.Address) (finding.Poll, bool) {
	s := w.siteAt(pc)
	if s == nil {
		return finding.Poll{}, false
	}
	access, _ := s.in.Access()
	address, known := recovered(s, &execution{}, lane, func(r *sass.Recovery) (wave.Address, bool) { return r.Address(access) })
	if !known {
		return finding.Poll{}, false
	}
	space, address := w.resolve(access.Space, address)
	return w.pollAt(lane, pc, space, address), true
}

// pollAt reads what an instruction polls, from memory or else from the register that it last filled.
func (w *warp) pollAt(lane wave.Lane, pc wave.Address, space wave.Space, address wave.Address) finding.Poll {
	s := w.siteAt(pc)
	access, _ := s.in.Access()
	poll := finding.Poll{Wave: &w.Wave, Space: space, Address: address, Size: access.Size, Lanes: w.Spot().Lanes}
	if value := make(row, 8); access.Size > 0 && access.Size <= len(value) && s.stopped(lane).read(value[:access.Size], space, address) {
		poll.Value = wave.Known(value.u64(0))
	} else {
		poll.Value = s.code.LastRead(pc, lane.PC, s.stopped(lane))
	}
	if s.in.TestsPhase() && poll.Value.Known {
		poll.Meaning, poll.Advice = s.describeWait(lane, address, poll.Value.Value)
	}
	if space == wave.Local && uint32(address/windowSize) == w.rank() {
		poll.Address %= windowSize
	}
	return poll
}
