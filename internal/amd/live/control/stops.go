package control

import (
	"cmp"
	"slices"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// owes reports whether a stop is pending, after dropping those whose breakpoint has gone.
func (s *waveState) owes() bool {
	s.pending = slices.DeleteFunc(s.pending, func(stop process.Stop) bool { return stop.Breakpoint != nil && stop.Breakpoint.Disabled })
	return len(s.pending) > 0
}

// take returns the first pending stop that counts. Breakpoints at one place all count a hit, and make one stop.
func (s *waveState) take(table *symbols.Table, w *wave.Wave) (taken process.Stop, ok bool) {
	for s.owes() && (!ok || taken.Cause == process.HitBreakpoint) {
		stop := s.pending[0]
		if s.pending, s.seen = s.pending[1:], true; stop.Breakpoint.Counts(table, w, stop) && (!ok || stop.Breakpoint.Temporary) {
			taken, ok = stop, true
		}
	}
	return taken, ok
}

// judgeArrivals decides, for each wave that has just stopped, whether the user is to hear of it.
func (d *Debugger) judgeArrivals() error {
	var touching []*wave.Wave
	for _, w := range d.snapshotWaves() {
		state := d.waves[w.ID]
		if state == nil || !state.unjudged {
			continue
		}
		if state.unjudged = false; w.Fault() != wave.NoFault {
			state.pending = []process.Stop{{Cause: process.Faulted, Wave: w.ID}}
			continue
		}
		if state.reasons.Has(wave.StopWatchpoint) {
			touching = append(touching, w)
		}
		if state.forUser {
			state.arrived = slices.Contains(state.goals, w.PC) || len(state.goals) == 0 && state.reasons.Has(wave.StopSingleStep)
		}
		// A trap that only served us is not shown.
		if state.reasons &= wave.StopDebugTrap; state.reasons != 0 {
			state.pending = []process.Stop{{Cause: process.Trapped, Wave: w.ID}}
		}
		if d.judgeBreakpoints(w, state); state.arrived && state.reasons == 0 {
			state.reasons = wave.StopSingleStep
		}
		state.seen = state.arrived
	}
	err := d.judgeTouches(touching)
	d.showStates(d.snapshotWaves())
	return err
}

// judgeBreakpoints also catches a wave that has stepped onto a breakpoint, as it will step over that next.
func (d *Debugger) judgeBreakpoints(w *wave.Wave, state *waveState) {
	state.pending = slices.DeleteFunc(state.pending, func(stop process.Stop) bool { return stop.Cause == process.HitBreakpoint })
	state.reasons &^= wave.StopBreakpoint
	for _, b := range d.breakpoints {
		if !d.planted[w.PC] || !slices.Contains(b.Addresses, w.PC) {
			continue
		}
		if lane, stops, err := b.Triggers(d.table, w); stops {
			state.pending = append(state.pending, process.Stop{Cause: process.HitBreakpoint, Wave: w.ID, Lane: lane, Breakpoint: b.Breakpoint, Problem: err})
			state.reasons |= wave.StopBreakpoint
		}
	}
}

// passFault lets the next run forward the exceptions. Other stops would only be in the way of the end.
func (d *Debugger) passFault() {
	d.faultShown, d.passed = false, d.passed|d.process.Raised()
	for _, w := range d.snapshotWaves() {
		if state := d.waves[w.ID]; state != nil {
			if state.pending, state.passed = nil, w.Fault() != wave.NoFault; state.passed {
				d.passed |= kfd.WaveExceptions | kfd.DeviceMemoryViolation // its interrupts may still be under way
			}
		}
	}
}

// nextFault takes the faults that the user has yet to hear of. What follows from one that
// was passed on is none: the interrupts of a queue's other waves trickle in for a while.
func (d *Debugger) nextFault() (stop process.Stop, ok bool) {
	doomed := make(map[wave.QueueID]bool)
	var faulted []*wave.Wave
	for _, w := range d.snapshotWaves() {
		if state := d.waves[w.ID]; state != nil && state.passed {
			doomed[w.Queue.ID] = true
		} else if state != nil && w.Fault() != wave.NoFault && state.owes() {
			faulted, state.pending = append(faulted, w), nil
		}
	}
	raised := d.process.Raised()
	if stop.Cause = process.Faulted; raised != 0 {
		stop.Exceptions = raised.String()
	}
	if i := slices.IndexFunc(faulted, func(w *wave.Wave) bool { return !doomed[w.Queue.ID] }); i >= 0 {
		stop.Wave = faulted[i].ID
	}
	ok = stop.Wave != 0 || d.table != nil && raised&^d.passed != 0 && !d.faultShown
	d.faultShown = d.faultShown || ok
	return stop, ok
}

// nextStop takes the next stop that is owed to the user: a fault first, then in the order of the grid.
func (d *Debugger) nextStop() (process.Stop, bool) {
	if stop, ok := d.nextFault(); ok {
		return stop, true
	}
	var waiting []*wave.Wave
	for _, w := range d.snapshotWaves() {
		if state := d.waves[w.ID]; state != nil && state.owes() {
			waiting = append(waiting, w)
		}
	}
	slices.SortStableFunc(waiting, gridOrder)
	for _, w := range waiting {
		if stop, ok := d.waves[w.ID].take(d.table, w); ok {
			return stop, true
		}
	}
	return process.Stop{}, false
}

func gridOrder(a, b *wave.Wave) int {
	p, q := a.Workgroup.Position.Value, b.Workgroup.Position.Value
	return cmp.Or(cmp.Compare(p[2], q[2]), cmp.Compare(p[1], q[1]), cmp.Compare(p[0], q[0]), cmp.Compare(a.Index.Value, b.Index.Value))
}

func (d *Debugger) present(stop process.Stop) process.Stop {
	if b := stop.Breakpoint; b != nil && b.Temporary {
		if err := d.Delete(b); err != nil {
			d.options.Warn(err.Error())
		}
	}
	for _, state := range d.waves {
		if state.owes() {
			stop.Waiting++
		}
	}
	return stop
}
