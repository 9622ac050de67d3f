package replay

import (
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

const (
	// maxInFlight is more accesses than the hardware lets a wave have outstanding.
	maxInFlight = 160
	// grace is how many instructions past its wait an invalid access still counts as a suspect.
	grace = 64
)

// issued is a suspect access of a run.
type issued struct {
	Suspect
	op *op
	// starts is where each lane's access begins.
	starts [64]wave.Address
	// step is when it ran, and serial how many accesses its counter had counted in order before it.
	step, serial int
	// inputs are the loads that decide its addresses and lanes, and path those that led to it.
	inputs, path sources
	// feeds is the last run of each load before it.
	feeds []feed
	// results are the registers that it and later loads write. A fault leaves them undefined.
	results isa.RegSet
	// waited is the step at which a wait for it ended, or 0.
	waited int
}

// flight tracks the suspect accesses of a run until a wait shows that they did not fault.
type flight struct {
	suspects []*issued
	serials  [isa.NumCounters]int
	// waits are those just executed. They take effect only with the next other
	// instruction, as a fault may stop a wave just after the wait that it ends.
	waits []isa.Wait
	// reached holds the pages of unknown validity that were accessed without a fault.
	reached map[judged]bool
	// survivor is the first access that seemed invalid and yet did not stop the wave.
	survivor *issued
}

// advance retires what has completed by the time o runs.
func (f *flight) advance(o *op, step int, precise bool) {
	if o.isWait() {
		if len(f.suspects) > 0 {
			f.waits = append(f.waits[max(len(f.waits)-len(faultCounters), 0):], o.wait)
		}
		return
	}
	if len(f.suspects) == 0 {
		return
	}
	excess := len(f.suspects) - maxInFlight
	f.suspects = slices.DeleteFunc(f.suspects, func(s *issued) bool {
		if excess--; s.waited == 0 && (precise || excess >= 0 || f.completed(s)) {
			s.waited = step
		}
		switch {
		case s.waited == 0:
			return false
		case s.Invalid&^s.Maybe == 0:
			f.markReached(s)
		case step-s.waited < grace && excess < 0:
			return false
		case f.survivor == nil:
			f.survivor = s
		}
		return true
	})
	f.waits = f.waits[:0]
}

func (f *flight) completed(s *issued) bool {
	counter, ok := counterOf(s.op)
	return ok && slices.ContainsFunc(f.waits, func(w isa.Wait) bool {
		limit, waits := w.For(counter)
		return waits && (limit == 0 || inOrder(s.op, counter) && f.serials[counter]-s.serial > limit)
	})
}

func (f *flight) markReached(s *issued) {
	last := ^wave.Address(0)
	for lane := range ((s.Undecided | s.Plausible) &^ (s.Maybe | s.Local | s.Private)).All() {
		if f.reached == nil {
			f.reached = map[judged]bool{}
		}
		if page := s.Address[lane] &^ (finding.PageSize - 1); page != last {
			f.reached[judged{page, wave.Read}], f.reached[judged{page, s.op.Access.Kind}], last = true, true, page
		}
	}
}

func (f *flight) add(s *issued) {
	counter, _ := counterOf(s.op)
	s.serial = f.serials[counter]
	f.suspects = append(f.suspects, s)
}

// issue counts an instruction that has just run.
func (f *flight) issue(o *op) {
	if o.Counters == 0 {
		return
	}
	for _, c := range faultCounters {
		if o.Counters.Has(c) && inOrder(o, c) {
			f.serials[c]++
		}
	}
	for _, s := range f.suspects {
		s.results = s.results.Union(o.writes)
	}
}

// unexcused returns the suspects. Once one access has got away with an invalid address, as when
// memory is freed under a running kernel, so have the others that the wave has waited for.
func (f *flight) unexcused() []*issued {
	outstanding := slices.DeleteFunc(slices.Clone(f.suspects), func(s *issued) bool { return s.waited != 0 })
	if f.survivor == nil || !slices.ContainsFunc(outstanding, func(s *issued) bool { return s.Invalid != 0 }) {
		return f.suspects
	}
	return outstanding
}

// unsettled returns the registers whose saved values a fault among the suspects may have spoilt.
func (f *flight) unsettled() isa.RegSet {
	if len(f.suspects) == 0 {
		return isa.RegSet{}
	}
	return f.suspects[0].results
}
