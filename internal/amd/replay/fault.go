package replay

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Finding is what is known of the access behind a memory fault.
type Finding struct {
	// Guilty is the access that most likely faulted, or nil if none was found.
	Guilty *Suspect
	// Suspects are all the accesses that were not cleared, Guilty among them, oldest first.
	Suspects []*Suspect
	// Outstanding counts the accesses that the code allows to have been outstanding at the stop.
	Outstanding int
	// Basis says where Guilty's addresses come from.
	Basis Basis
	// Doubts lists why Guilty is not proven. Whether each of its lanes is decided is its own to say.
	Doubts Doubts
	// Replay is the outcome of running the wave again, whatever the Basis.
	Replay Replay
	// Looping is true if the registers hold only a later round's addresses, where an earlier may have faulted.
	Looping bool
	// Origin is the offset among the arguments of the pointer that the address was computed from.
	Origin wave.Optional[int]
	// Operand is the value from memory that went into the address, if any was found.
	Operand *finding.Operand
	// Wraps lists the arithmetic in the address that may have overflowed.
	Wraps []finding.Wrap
}

// Replay is the outcome of running a wave again.
type Replay struct {
	Ending Ending
	// Steps and Agreement are those at the stop, if it was reached.
	Steps     int
	Agreement Agreement
	// Confirms is true if it agrees with the saved registers and blames Guilty.
	Confirms bool
	// Input is set with the doubt Unwitnessed.
	Input *Unvouched
	// Inference is set if the wave's place in the grid had to be looked for.
	Inference *Inference
}

// Basis says where addresses come from.
type Basis uint8

// The bases.
const (
	// Saved addresses were still in the registers.
	Saved Basis = iota
	// Recomputed addresses follow from values that were still in the registers.
	Recomputed
	// Replayed addresses come from running the wave again.
	Replayed
)

// Doubts is a set of reasons why a finding may be wrong.
type Doubts uint16

// The doubts.
const (
	// Rivals means that another suspect may have faulted first.
	Rivals Doubts = 1 << iota
	// OpenFlow means that code which could not be followed may hold other suspects.
	OpenFlow
	// Repeated means that the access is in a loop, and an earlier round may have faulted first.
	Repeated
	// Incoherent means that saved registers contradict the code that must have set them.
	Incoherent
	// Uncorroborated means that nothing shows that the saved registers belong to this code.
	Uncorroborated
	// Changed means that the replay disagrees with some saved registers.
	Changed
	// Unwitnessed means that the address rests on memory that may have changed unnoticed.
	Unwitnessed
	// Guessed means that the replay had to guess at a branch.
	Guessed
	// Rounded means that the address depends on how the hardware approximates.
	Rounded
	// Late means that the wave stopped only after it had waited for the access.
	Late
	// Survived means that an earlier access seemed invalid too and did not fault, so the map is in doubt.
	Survived
	// Unplaced means that the replay rests on a place in the grid that was not proven.
	Unplaced
	// Skippable means that the wave may have branched around the access, so that its registers hold no address.
	Skippable
	// ReplayedLanes means that only a replay says which lanes took part, and nothing vouches for the memory that it read.
	ReplayedLanes
	// AllValid means that every outstanding access seems valid.
	AllValid
)

// Has reports whether d holds any of the others.
func (d Doubts) Has(others Doubts) bool { return d&others != 0 }

func (d *Doubts) add(doubt Doubts, present bool) {
	if present {
		*d |= doubt
	}
}

// Proven reports whether the instruction, its lanes and their addresses are all beyond doubt.
func (f *Finding) Proven() bool { return f.Guilty != nil && f.Doubts == 0 && f.Guilty.Decided() }

// FindFault looks for the access that caused a wave's memory fault.
func (p *Program) FindFault(subject *Subject) *Finding {
	s := p.newSearch(subject, quickSteps)
	f := s.find()
	if f.Guilty == nil || f.Origin.Known || f.Doubts.Has(Incoherent) {
		return f
	}
	// Wild bits that nothing confirms may be no address at all, and so belong to no argument.
	if _, addr, _ := f.Guilty.First(); addr>>tagShift == 0 || !f.Doubts.Has(Uncorroborated) {
		f.Origin = s.provenance(f.Guilty.PC)
	}
	return f
}

func (s *search) find() *Finding {
	registers := s.recover()
	f := registers.finding()
	// Where the registers tell all, a replay only adds the argument, which is not worth a long wait.
	switch {
	case s.subject.Quick || f.Doubts.Has(Incoherent):
	case f.Proven():
		s.budget = briefSteps
	default:
		s.budget = longSteps
	}
	a := s.reach(&f.Replay)
	if a == nil {
		// A replay that took nothing from memory has no excuse for missing what the registers show.
		if f.Guilty != nil && f.Replay.Ending == Strayed && s.enabled == 0 {
			f.Doubts.add(Incoherent, f.Doubts.Has(Uncorroborated))
			f.Doubts |= Uncorroborated
		}
		return f
	}
	f.Replay.Steps, f.Replay.Agreement = a.steps, a.agreement
	// The checks that follow repeat the run, so they get a budget of their own.
	s.budget = min(32*(a.steps+firstCheck), longSteps)

	same := f.Guilty != nil && f.Guilty.sameFault(&a.guilty.Suspect)
	if same && a.agreement.Equal > a.agreement.Different {
		f.Doubts &^= Uncorroborated
	}
	if !f.Proven() && prefers(a, f) {
		s.adopt(f, a, same && f.Guilty.Decided())
	}
	if g := f.Guilty; g != nil && g.Maybe != 0 && g.PC == a.guilty.PC && a.agrees() && a.guilty.Maybe == 0 && !f.Doubts.Has(Repeated) &&
		g.Culprits()&a.guilty.Lanes != 0 {
		// The registers have the addresses, and the replay has the lanes.
		g.keepOnly(a.guilty.Lanes)
		f.Doubts |= ReplayedLanes
	}
	f.Doubts.add(Survived, a.agrees() && a.survivor != nil)
	if f.Guilty != nil && f.Guilty.sameFault(&a.guilty.Suspect) {
		f.Replay.Confirms = a.agrees()
		s.budget = min(2*maxZeros*(a.steps+firstCheck), longSteps)
		f.Origin = s.origin(a)
		if a.agrees() {
			f.Operand = s.operand(a, f.Origin.Known)
			s.budget = min(16*(a.steps+firstCheck), longSteps)
			f.Wraps = s.wraps(a)
		}
	}
	return f
}

func (r *recovery) finding() *Finding {
	f := &Finding{Guilty: r.guilty, Suspects: r.suspects, Outstanding: len(r.all), Basis: Recomputed}
	f.Doubts.add(OpenFlow, r.open)
	f.Doubts.add(Incoherent, r.agreement.Different > 0)
	if r.guilty == nil {
		if len(r.all) > 0 {
			f.Suspects, f.Doubts = r.all, f.Doubts|AllValid
		}
		return f
	}
	f.Looping = r.survived && r.repeats
	if r.survived {
		f.Basis = Saved
	}
	f.Doubts.add(Rivals, (!r.sole || r.guilty.presumed()) && len(r.suspects) > 1)
	f.Doubts.add(Skippable, r.skippable)
	f.Doubts.add(Repeated, r.repeats)
	f.Doubts.add(Rounded, r.guilty.approximate)
	f.Doubts.add(Uncorroborated, r.agreement.Equal == 0 && !r.mapped)
	return f
}

// reach replays the wave, first looking for its place in the grid if it must.
func (s *search) reach(outcome *Replay) (a *arrival) {
	switch {
	case s.launch == nil:
		outcome.Ending = NoLaunch
	case s.subject.identified():
		a, outcome.Ending = s.replay(s.subject.identity())
	default:
		s.budget = max(s.budget, 4*quickSteps)
		if a, outcome.Inference = s.infer(); a == nil {
			outcome.Ending = NoIdentity
		}
	}
	return a
}

// prefers reports whether a replay says more than the registers alone did.
func prefers(a *arrival, f *Finding) bool {
	known := 0
	if f.Guilty != nil {
		known = f.Guilty.suspicion()
	}
	if a.agrees() {
		return a.guilty.suspicion() >= known || a.guilty.Culprits() != 0 && a.agreement.Equal > 0
	}
	return a.agreement.Equal > a.agreement.Different && a.guilty.suspicion() > known
}

// adopt takes a replay's answer. If witnessed, the saved registers hold the same lanes and addresses.
func (s *search) adopt(f *Finding, a *arrival, witnessed bool) {
	f.Guilty, f.Suspects, f.Doubts = &a.guilty.Suspect, a.suspects, 0
	if !witnessed {
		f.Basis = Replayed
	}
	// A proven invalid access is guilty unless one before it may be; any other must be the only suspect.
	f.Doubts.add(Rivals, slices.Index(a.suspects, f.Guilty) > 0 || f.Guilty.presumed() && len(a.suspects) > 1)
	f.Doubts.add(Changed, !a.agrees())
	f.Doubts.add(Uncorroborated, a.agreement.Equal == 0)
	f.Doubts.add(Guessed, len(a.forced) > 0)
	f.Doubts.add(Late, a.late)
	f.Doubts.add(Unplaced, f.Replay.Inference != nil && !f.Replay.Inference.Exhaustive && !witnessed)
	if witnessed || !a.conclusive() {
		return
	}
	f.Doubts.add(Rounded, s.dependsOnRounding(a))
	f.Replay.Input = s.unwitnessed(a)
	f.Doubts.add(Unwitnessed, f.Replay.Input != nil)
}
