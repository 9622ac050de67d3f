package replay

import (
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Ending says why a replay did not reach the stop.
type Ending uint8

// The endings.
const (
	// Reached means that it did.
	Reached Ending = iota
	// NoLaunch means that the dispatch or the kernel descriptor is missing.
	NoLaunch
	// NoIdentity means that the wave's workgroup is not recorded, and none was found that fits.
	NoIdentity
	// UnknownBranch means that the path depends on a value that cannot be known.
	UnknownBranch
	// OutOfSteps means that the wave had run for too long.
	OutOfSteps
	// Strayed means that the replay took a path, or computed values, that the wave did not.
	Strayed
)

const (
	// maxCalls bounds the call stack of a replay.
	maxCalls = 4096
	// firstCheck is the step at which a replay first asks whether it can still reach the saved state.
	firstCheck = 1024
)

// run is one execution of a wave from its kernel's entry.
type run struct {
	*search
	variation
	state *interp.Wave
	steps int
	// launched is the exec mask at the entry.
	launched wave.LaneMask
	returns  []wave.Address
	taints   taints
	history  history
	flight   flight
	// choices are the ways taken at branches on unknown values; true is to branch.
	choices []bool
	// retry is set once the search has learnt something that calls for a new run.
	retry bool
	// overwritten are the loads that took from the dump what the run itself went on to replace.
	overwritten sources
	// satisfied is set by an observer that has found what it was after.
	satisfied bool
	ending    Ending
	// current is the instruction being executed, and loaded the taint of what it loads.
	current *op
	loaded  sources
}

// variation is how one run differs from another of the same wave.
type variation struct {
	identity finding.Identity
	// forced are the first choices to make.
	forced   []bool
	bias     interp.Bias
	mutation *mutation
	nudge    *resultNudge
	// tags are added to the pointers at these offsets among the arguments.
	tags map[int]uint64
}

// observer sees a run before each instruction, and returns true to end it.
type observer func(*run) bool

func (s *search) execute(v variation, observe observer) *run {
	r := &run{search: s, variation: v, taints: taints{private: map[wave.Address]sources{}}}
	launch := *s.launch
	launch.Workgroup, launch.WaveInGroup = wave.Known(v.identity.Workgroup), wave.Known(v.identity.Index)
	launch.Kernargs = r.taggedKernargs()
	r.history.kernargs = launch.Kernargs
	state, err := interp.Start(s.subject.Wave.Queue.Agent.Arch, &launch)
	if err != nil || state.Target != s.program.target {
		r.ending = NoLaunch
		return r
	}
	r.state = state
	r.launched, _ = state.Exec()
	s.machine.Memory, s.machine.Bias = r, v.bias
	for check := firstCheck; !observe(r) && r.step() && !r.retry; {
		if r.steps == check {
			if check *= 4; v.tags == nil && r.cannotAgree() {
				r.ending = Strayed
				break
			}
		}
	}
	// Starting a run costs about as much as this many steps.
	const overhead = 32
	s.budget -= overhead
	return r
}

// step executes one instruction, and reports whether the run can go on.
func (r *run) step() bool {
	o := r.program.at(r.state.PC)
	r.steps++
	r.budget--
	switch {
	case o == nil:
		r.ending = Strayed
		return false
	case r.budget < 0 || r.history.full() || len(r.returns) > maxCalls:
		r.ending = OutOfSteps
		return false
	}
	r.flight.advance(o, r.steps, r.subject.Precise)
	r.current, r.loaded = o, 0
	inputs := r.taints.ofInputs(o)
	active, _ := r.state.Exec()
	step := r.machine.Step(r.state)
	r.nudge.apply(r)
	r.taints.write(o, inputs|r.loaded, active == r.launched)
	r.flight.issue(o)
	if o.Flow != isa.Next {
		r.taints.path |= inputs
	}
	switch {
	case step.Outcome == interp.UnknownBranch:
		return r.choose(o, inputs)
	case step.Outcome == interp.AtBarrier:
		r.history.passBarrier()
		step.Skip(r.state)
	case step.Outcome == interp.Trapped && o.TrapID() == debugTrap:
		step.Skip(r.state)
	case !step.Outcome.Advanced():
		r.ending = Strayed
		return false
	case o.Flow == isa.Call:
		r.returns = append(r.returns, o.end())
	case o.Flow == isa.IndirectJump && len(r.returns) > 0 && r.returns[len(r.returns)-1] == r.state.PC:
		r.returns = r.returns[:len(r.returns)-1]
	}
	return true
}

// debugTrap is the trap after which a wave goes on.
const debugTrap = 3

// maxChoices is how many branches on unknown values one run may guess at.
const maxChoices = 4

// choose gets past a branch on an unknown value: by asking for the memory behind it, or else by guessing.
func (r *run) choose(o *op, inputs sources) bool {
	target, direct := o.BranchTarget(o.pc)
	if r.want(inputs) || !direct || len(r.choices) == maxChoices {
		r.ending = UnknownBranch
		return false
	}
	taken := len(r.choices) < len(r.forced) && r.forced[len(r.choices)]
	r.choices = append(r.choices, taken)
	if r.state.PC = o.end(); taken {
		r.state.PC = target
	}
	return true
}

// want asks for some loads to be given real data in the next run. It reports whether any is new.
func (r *run) want(loads sources) bool {
	fresh := loads &^ (r.enabled | r.banned)
	if fresh == 0 || r.settled {
		return false
	}
	r.enabled |= fresh
	r.retry = true
	return true
}

// compare holds the run's registers against the saved ones, leaving some out.
// Unless thorough, it stops at the first difference.
func (r *run) compare(except isa.RegSet, thorough bool) Agreement {
	var a Agreement
	for _, reg := range r.comparable {
		if !except.Has(reg) {
			if a.compare(r.state, r.saved, reg, r.state.PC == r.subject.Wave.PC && r.firm.Has(reg)); a.Different > 0 && !thorough {
				break
			}
		}
	}
	return a
}

// cannotAgree reports whether the run is past saving: the stop is out of its
// reach, or a register differs that no code ahead of it writes.
func (r *run) cannotAgree() bool {
	f := r.program.functionAt(r.state.PC)
	if f == nil || f.open || !f.kernel || f.opAt(r.state.PC) == nil {
		return false
	}
	written := r.flight.unsettled()
	ahead := reachable(f.opAt(r.state.PC), func(o *op) []*op { return o.after })
	for o := range ahead {
		if o.Flow == isa.Call {
			return false
		}
		written = written.Union(o.writes)
	}
	return !ahead[f.opAt(r.subject.Wave.PC)] || r.compare(written, false).Different > 0
}

// callers returns the run's return addresses, innermost first.
func (r *run) callers() []wave.Address {
	const kept = 256
	returns := slices.Clone(r.returns[max(len(r.returns)-kept, 0):])
	slices.Reverse(returns)
	return returns
}
