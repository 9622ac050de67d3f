package replay

import (
	"slices"
	"sync"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
)

// The budgets of a search, in instructions executed over all its runs.
const (
	quickSteps = 20_000
	briefSteps = 200_000
	longSteps  = 2_000_000
)

// search is all the runs that are made for one wave.
//
// The first run reads nothing but the launch's own data. Whenever a branch or a
// suspect's address turns out to depend on a load, that load is given the dump's
// memory and the run starts again. So most of the user's data is never read, and
// it does not matter that most of it has changed since.
type search struct {
	program *Program
	subject *Subject
	machine *interp.Machine
	court   court
	image   image
	// launch is nil if the wave cannot be started again.
	launch *interp.Launch
	saved  *interp.Wave
	// rebuilt serves each access in turn whose address is worked out from saved.
	rebuilt interp.Wave
	// comparable lists the registers that were saved, the cheapest to compare first.
	comparable []isa.Reg
	// firm are those that at the stop are the same however the hardware approximates, as after an integer division.
	firm   isa.RegSet
	budget int

	// bases remembers addressBases.
	bases func() map[*op]bases

	loads map[*op]int
	// enabled loads get the dump's memory, unless they are banned for seeing it changed.
	enabled, banned sources
	// settled is set while runs only test a result, and must not change the above.
	settled bool
}

func (p *Program) newSearch(subject *Subject, budget int) *search {
	s := &search{
		program: p, subject: subject, machine: interp.New(p.target, p, noMemory{}), budget: budget,
		court: court{subject: subject, pages: map[judged]finding.Validity{}}, image: image{subject: subject}, loads: map[*op]int{},
	}
	if launch, ok := subject.launch(); ok {
		s.launch = launch
	}
	s.bases = sync.OnceValue(s.addressBases)
	var err error
	if s.saved, err = savedState(p.target, subject.Wave); err != nil {
		s.saved = interp.NewWave(p.target)
	}
	for reg := range isa.RegLimit {
		if !isComparable(p.target, reg) {
			continue
		}
		if _, quality := s.saved.Get(reg, 0); quality == interp.Exact {
			s.comparable = append(s.comparable, reg)
		}
	}
	return s
}

// sourceOf numbers a load. Those past the 63rd share a number.
func (s *search) sourceOf(o *op) int {
	n, ok := s.loads[o]
	if !ok {
		n = min(len(s.loads), 63)
		s.loads[o] = n
	}
	return n
}

func (s *search) reads(source int) bool { return (s.enabled&^s.banned)>>source&1 != 0 }

// explore runs a wave until an observer is satisfied, trying each way at the
// branches that must be guessed. It returns the last run.
func (s *search) explore(identity finding.Identity, observe observer) *run {
	if s.launch == nil {
		return &run{search: s, ending: NoLaunch}
	}
	const patience = 12
	var forced []bool
	for retries := 0; ; {
		r := s.execute(variation{identity: identity, forced: forced}, observe)
		switch {
		case s.budget <= 0 || r.satisfied:
			return r
		case r.retry:
			// Deep chains of loads are not worth a run each.
			if retries++; retries == patience {
				s.enabled = ^sources(0)
			}
			forced = nil
			continue
		}
		last := len(r.choices) - 1
		for last >= 0 && r.choices[last] {
			last--
		}
		if last < 0 {
			if len(r.choices) > 0 {
				r.ending = UnknownBranch
			}
			return r
		}
		forced = append(slices.Clone(r.choices[:last]), true)
	}
}

// arrival is a run at the stop's PC with suspects in flight.
type arrival struct {
	variation
	suspects  []*Suspect
	guilty    *issued
	agreement Agreement
	steps     int
	// late is true if the run had passed a wait for the guilty access.
	late bool
	// survivor is an earlier access that seemed invalid and did not stop the wave.
	survivor    *issued
	approximate bool
}

func (a *arrival) agrees() bool { return a.agreement.Different == 0 }

// conclusive reports whether no later arrival could be a better one.
func (a *arrival) conclusive() bool { return a.agrees() && a.guilty.Invalid&^a.guilty.Maybe != 0 }

func (a *arrival) betterThan(other *arrival) bool {
	switch {
	case other == nil:
		return true
	case a.agrees() != other.agrees():
		return a.agrees()
	case a.guilty.suspicion() != other.guilty.suspicion():
		return a.guilty.suspicion() > other.guilty.suspicion()
	}
	return a.agreement.Equal-a.agreement.Different > other.agreement.Equal-other.agreement.Different
}

// arrive returns the run's arrival if it is at the stop and might explain it, else nil.
func (r *run) arrive() *arrival {
	if r.state.PC != r.subject.Wave.PC || len(r.flight.suspects) == 0 {
		return nil
	}
	invalid := slices.ContainsFunc(r.flight.suspects, func(s *issued) bool { return s.Invalid&^s.Maybe != 0 })
	agreement := r.compare(r.flight.unsettled(), invalid)
	if agreement.Different > 0 && !invalid {
		return nil
	}
	a := &arrival{variation: r.variation, agreement: agreement, steps: r.steps, survivor: r.flight.survivor}
	a.forced = slices.Clone(r.choices)
	suspects := r.flight.unexcused()
	for _, s := range suspects {
		a.suspects = append(a.suspects, &s.Suspect)
	}
	a.guilty = suspects[slices.Index(a.suspects, mostSuspect(a.suspects))]
	a.late = a.guilty.waited != 0
	a.approximate = a.guilty.approximate || r.state.ApproximatePath
	return a
}

// needs returns the loads that could decide the suspects up to the guilty one.
func (r *run) needs(a *arrival) (loads sources) {
	for _, s := range r.flight.suspects {
		if s.Lost|s.Maybe != 0 {
			loads |= s.inputs
		}
		if s == a.guilty && a.conclusive() {
			break
		}
	}
	return loads
}

// replay runs a wave from its entry and returns the arrival that best fits the saved registers.
func (s *search) replay(identity finding.Identity) (*arrival, Ending) {
	for {
		if a, ending := s.replayOnce(identity); a == nil || !a.agrees() || !s.firmUp(a) {
			return a, ending
		}
	}
}

func (s *search) replayOnce(identity finding.Identity) (*arrival, Ending) {
	var best *arrival
	var current *run
	last := s.explore(identity, func(r *run) bool {
		if r != current {
			// What a run found before it asked for more is out of date.
			if current != nil && current.retry {
				best = nil
			}
			current = r
		}
		a := r.arrive()
		if a == nil {
			return false
		}
		if stale := r.overwritten &^ s.banned; stale&(a.guilty.inputs|a.guilty.path) != 0 {
			s.banned |= stale
			r.retry = true
			return true
		}
		if a.agrees() && r.want(r.needs(a)) {
			return true
		}
		if a.betterThan(best) {
			best = a
		}
		r.satisfied = a.conclusive()
		return r.satisfied
	})
	switch {
	case best != nil && !last.retry:
		return best, Reached
	case s.budget <= 0:
		return nil, OutOfSteps
	}
	return nil, last.ending
}

// again repeats the run that led to an arrival with a variation, and returns
// its first arrival that agrees with the saved registers.
func (s *search) again(a *arrival, v variation) (found *arrival, completed bool) {
	s.settled = true
	defer func() { s.settled = false }()
	limit := 2*a.steps + firstCheck
	r := s.execute(v, func(r *run) bool {
		if next := r.arrive(); next != nil && next.conclusive() {
			found = next
		}
		return found != nil || r.steps > limit
	})
	return found, r.ending != OutOfSteps
}
