package cuda

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// longestForecast bounds the instructions of one thread, and forecastSteps those of all.
const longestForecast, forecastSteps = 4000, 400_000

// follow steps a thread for as long as it can, and see lets it. It returns the last step.
func (r *reader) follow(t *sass.Thread, see func(sass.Step) bool) sass.Step {
	for n := 0; t != nil && n < longestForecast && r.steps < forecastSteps; n++ {
		r.steps++
		if step := t.Step(); step.Outcome == sass.Ended || step.Outcome == sass.Lost || !see(step) {
			return step
		}
	}
	return sass.Step{Outcome: sass.Lost}
}

// spinOf returns the lane that stands for a warp, and its spin or nil.
func (r *reader) spinOf(of *wave.Wave) (*warp, wave.Lane, *spin) {
	w, ok := of.Source.(*warp)
	if !ok {
		return nil, wave.Lane{}, nil
	}
	lane, ok := w.lane(w.Spot().Lanes.First())
	if _, known := r.spins[w]; ok && !known {
		r.spins[w] = w.spinOf(lane)
	}
	return w, lane, r.spins[w]
}

// outermost returns an instruction, or the call that leads to it from a function so deep.
func outermost(pc wave.Address, returns []wave.Address, depth int) wave.Address {
	if len(returns) > depth {
		return returns[len(returns)-depth-1] - sass.Size
	}
	return pc
}

// Released implements [finding.Forecaster]. Lanes take turns here, so only one at a barrier is parked.
func (r *reader) Released(spinning *wave.Wave, _ finding.Poll) (ahead finding.Ahead) {
	w, _, s := r.spinOf(spinning)
	if s == nil {
		return ahead
	}
	lanes, _ := w.Lanes()
	depth := len(s.returns) - s.calls
	for _, lane := range lanes {
		t, held := w.thread(lane, 0), w.isHeld(lane)
		if t != nil {
			t.Answer = s.start.Answer
		}
		last := r.follow(t, func(step sass.Step) bool {
			held = held || step.Outcome == sass.Synced || step.Outcome == sass.Barred
			return step.Outcome != sass.Touched || !s.isWord(step.Touch)
		})
		switch {
		case last.Outcome == sass.Touched && !held && last.Swaps == s.Swaps && (last.PC == s.PC || last.Kind == s.Kind && !last.Left.Known):
			ahead.Spinning |= 1 << lane.Number
		case last.Outcome == sass.Touched && held && last.PC != s.PC && last.Left.Known && s.releasedBy(last.Left.Value) != nil:
			ahead.Parked |= 1 << lane.Number
			ahead.Write = wave.Known(outermost(last.PC, t.Returns, depth))
		case !held && last.Outcome != sass.Ended:
			ahead.Spinning |= 1 << lane.Number
		}
	}
	t := s.releasedBy(s.release)
	last := r.follow(t, func(step sass.Step) bool { return step.Outcome != sass.Barred })
	if ahead.Ends = last.Outcome == sass.Ended; last.Outcome == sass.Barred {
		ahead.Barrier = wave.Known(last.PC)
	}
	return ahead
}

// isHeld reports whether a lane is just past a barrier, where it waits.
func (w *warp) isHeld(lane wave.Lane) bool {
	code, _ := w.codeAround(lane.PC)
	if code == nil {
		return false
	}
	_, barred := code.BarrierBefore(lane.PC)
	before, _ := code.At(lane.PC - sass.Size)
	return barred || before.Syncs()
}

// Unbarred implements [finding.Forecaster].
func (r *reader) Unbarred(barred *wave.Wave, poll finding.Poll) finding.Ahead {
	w, ok := barred.Source.(*warp)
	if !ok {
		return finding.Ahead{}
	}
	lanes, _ := w.Lanes()
	ends := len(lanes) > 0
	for _, lane := range lanes {
		t := w.thread(lane, 0)
		last := r.follow(t, func(step sass.Step) bool {
			return step.Outcome != sass.Touched || step.Space != poll.Space || step.Address != poll.Address
		})
		if last.Outcome == sass.Touched && last.Kind != wave.Read {
			return finding.Ahead{Write: wave.Known(outermost(last.PC, t.Returns, len(lane.Callers)))}
		}
		ends = ends && last.Outcome == sass.Ended
	}
	return finding.Ahead{Ends: ends}
}

// newLane is a lane of another block, at the kernel's entry.
type newLane struct {
	stoppedLane
	block wave.Dim3
}

func (newLane) Register(sass.Register) (uint32, bool) { return 0, false }

func (newLane) Memory(wave.Space, wave.Address) (uint32, bool) { return 0, false }

func (l newLane) Position() (sass.Position, bool) {
	p, ok := l.stoppedLane.Position()
	p.Block = l.block
	return p, ok
}

// Arrival implements [finding.Forecaster].
func (r *reader) Arrival(block wave.Dim3, poll finding.Poll) (arrival finding.Arrival) {
	w, lane, s := r.spinOf(poll.Wave)
	if s == nil || w.Dispatch == nil || w.siteAt(w.Dispatch.KernelEntry.Value) == nil {
		return arrival
	}
	entry := w.Dispatch.KernelEntry.Value
	t := w.threadOf(newLane{w.siteAt(entry).stopped(lane), block}, entry, nil)
	last := r.follow(t, func(step sass.Step) bool {
		if step.Outcome == sass.Touched && step.Space == wave.Global && step.Added != 0 {
			arrival.Counter, arrival.Step = wave.Known(step.Address), step.Added
		}
		arrival.Spins = step.PC == s.PC && slices.Equal(t.Returns, s.returns)
		return !arrival.Spins
	})
	arrival.Ends = last.Outcome == sass.Ended
	return arrival
}
