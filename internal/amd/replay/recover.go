package replay

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

const (
	// lookBack is how many instructions before an access are run again to rebuild its address.
	lookBack = 48
	// maxRecovered bounds the outstanding accesses that are examined.
	maxRecovered = 96
)

// recovery is what the saved registers alone say of the outstanding accesses.
type recovery struct {
	// all holds every access that may be outstanding, and suspects those not cleared.
	all, suspects []*Suspect
	open          bool
	guilty        *Suspect
	// survived is true if the guilty address was read straight from saved registers.
	survived bool
	// sole is true if the guilty access must have run, and no other suspect can have run before it.
	sole    bool
	repeats bool
	// skippable is true if it need not have run, while an access that seems valid did or may have.
	skippable bool
	// agreement compares recomputed values with saved ones.
	agreement Agreement
	// mapped is true if some saved address is valid, which random bits would not be.
	mapped bool
}

// recover judges each outstanding access by the saved registers.
func (s *search) recover() *recovery {
	accesses, open := s.program.outstanding(s.subject)
	r := &recovery{open: open || len(accesses) > maxRecovered}
	accesses = accesses[max(len(accesses)-maxRecovered, 0):]
	origins := map[*Suspect]*pending{}
	for _, access := range accesses {
		suspect := s.rebuild(access, &r.agreement)
		if access.repeats && suspect.Cleared() && suspect.Lanes&^suspect.Local != 0 {
			// Its last run was valid, but one before that need not have been.
			suspect.Lost = suspect.Lanes
		}
		if suspect.Lanes&^suspect.Local == 0 && suspect.Cleared() {
			continue
		}
		valid := suspect.Lanes &^ (suspect.Invalid | suspect.Undecided | suspect.Lost | suspect.Local | suspect.Private)
		r.mapped = r.mapped || valid != 0
		r.all, origins[suspect] = append(r.all, suspect), access
		if !suspect.Cleared() {
			r.suspects = append(r.suspects, suspect)
		}
	}
	if r.guilty = mostSuspect(r.suspects); r.guilty == nil {
		return r
	}
	access := origins[r.guilty]
	r.repeats = access.repeats
	r.survived = !access.since.Overlaps(access.Access.AddressRegs())
	straight := approach(s.program.at(s.subject.Wave.PC), maxWalk)
	at := slices.Index(straight, access.op)
	r.skippable = at < 0 && slices.ContainsFunc(r.all, func(other *Suspect) bool { return other.Cleared() && other.Lanes&^other.Private != 0 })
	r.sole = !r.open && !slices.ContainsFunc(r.suspects, func(other *Suspect) bool {
		return other != r.guilty && (at < 0 || origins[other].repeats || !slices.Contains(straight[at:], origins[other].op))
	})
	return r
}

// rebuild works out the addresses of an access's last run. A register that
// nothing has written since still holds its value from then, so the code that
// leads to the access is run again on those, with the others unknown.
func (s *search) rebuild(access *pending, agreement *Agreement) *Suspect {
	chain := approach(access.op, lookBack)
	execLost := access.since.Has(isa.ExecLo) || access.since.Has(isa.ExecHi)
	var narrowing *op
	for i, o := range slices.Backward(chain) {
		if o.writes.Has(isa.ExecLo) || o.writes.Has(isa.ExecHi) {
			chain, narrowing = chain[i+1:], o
			break
		}
	}
	// later[i] is what is written from chain[i] on.
	later := make([]isa.RegSet, len(chain)+1)
	later[len(chain)] = access.since
	for i, o := range slices.Backward(chain) {
		later[i] = later[i+1].Union(o.writes)
	}
	everyLane := wave.FirstLanes(s.program.target.Lanes())
	var active wave.LaneMask
	execChanged := execLost
	if execChanged {
		var found bool
		if active, found = s.narrowedExec(narrowing, later[0]); !found {
			active = everyLane
		}
		execLost = !found
	}
	stack := &stackMemory{image: &s.image, stale: map[wave.Address]bool{}, grew: true}
	s.machine.Memory, s.machine.Bias = stack, interp.Nearest
	if access.stackWritten || execLost {
		s.machine.Memory = noMemory{}
	}
	state := &s.rebuilt
	for before := *agreement; stack.grew; {
		stack.restart()
		*agreement = before
		if s.saved.CloneInto(state).Forget(later[0]); execChanged {
			state.SetExec(active)
		}
		s.rerun(state, chain, later, execLost, agreement)
		if state.PC = access.pc; access.Access.Kind != wave.Read {
			// It may itself overwrite what its address was loaded from.
			s.machine.Step(state.Clone())
		}
	}
	suspect := &Suspect{PC: access.pc, Instruction: access.Instruction, Lanes: everyLane, Lost: everyLane}
	if a := interp.AccessOf(state, access.pc, access.Instruction); a != nil {
		s.court.judge(suspect, a, nil)
	}
	if execLost && !suspect.Scalar {
		suspect.Maybe = suspect.Lanes
	}
	if !execLost {
		suspect.Active, _ = state.Exec()
	}
	suspect.Returns = s.subject.returnsAt(access)
	return suspect
}

// rerun executes a chain. later[i] is what is written from chain[i] until the stop.
func (s *search) rerun(state *interp.Wave, chain []*op, later []isa.RegSet, execLost bool, agreement *Agreement) {
	for i, o := range chain {
		state.PC = o.pc
		// With a made-up exec mask, only what each lane computes for itself is right.
		if !s.machine.Step(state).Outcome.Advanced() || execLost && !isLaneWise(o) {
			state.Forget(o.writes)
		}
		for _, reg := range o.output {
			if later[i+1].Has(reg) {
				continue
			}
			if !execLost && isComparable(s.program.target, reg) {
				agreement.compare(state, s.saved, reg, false)
			}
			restore(state, s.saved, reg)
		}
	}
}

// narrowedExec returns the exec mask that the start of an if-block set, provided
// that the condition and the mask that it saved are not among the registers written since.
func (s *search) narrowedExec(o *op, written isa.RegSet) (wave.LaneMask, bool) {
	if o == nil || !strings.HasPrefix(o.Name, "s_and_saveexec_") || len(o.Dst) == 0 || len(o.Src) == 0 {
		return 0, false
	}
	before, condition := o.Dst[0], o.Src[0]
	if before.Kind != isa.Register || condition.Kind != isa.Register || before.Regs().Overlaps(condition.Regs()) ||
		written.Overlaps(before.Regs().Union(condition.Regs())) {
		return 0, false
	}
	var active wave.LaneMask
	for word := range isa.Reg(s.program.target.MaskWords()) {
		a, aQuality := s.saved.Get(before.Reg+word, 0)
		b, bQuality := s.saved.Get(condition.Reg+word, 0)
		if max(aQuality, bQuality) != interp.Exact {
			return 0, false
		}
		active |= wave.LaneMask(a&b) << (32 * word)
	}
	return active, true
}

// isLaneWise reports whether what o gives an active lane is the same whichever others are active.
func isLaneWise(o *op) bool {
	if o.Format.IsScalar() {
		return !slices.Contains(o.inputs, isa.ExecLo) && !slices.Contains(o.inputs, isa.ExecHi)
	}
	return o.DPP == nil && o.Format.IsVectorALU() && len(o.Dst) > 0 && o.Dst[0].IsVector()
}

func restore(state, saved *interp.Wave, r isa.Reg) {
	lanes := 1
	if r.IsVector() {
		lanes = saved.Target.Lanes()
	}
	for lane := range lanes {
		value, quality := saved.Get(r, lane)
		state.Set(r, lane, value, quality)
	}
}
