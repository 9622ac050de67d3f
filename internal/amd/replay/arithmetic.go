package replay

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// lateArithmetic is how many instructions a wave is taken to execute, at most, before an arithmetic trap stops it.
const lateArithmetic = 16

// Arithmetic is the instruction behind an arithmetic trap.
type Arithmetic struct {
	PC wave.Address
	// Exception, which is that of the first lane, is nil where the operands are lost.
	Lanes     wave.LaneMask
	Exception *interp.Exception
	Basis     Basis
	// Proven is false if the wave may have come to its stop another way, or other lanes or instructions may have raised it too.
	Proven bool
}

// catch returns a listener that keeps the exceptions of the first instruction to raise one that stopped the wave.
func (a *Arithmetic) catch(w *wave.Wave, pc func() wave.Address) func(interp.Exception) {
	return func(e interp.Exception) {
		if a.Exception == nil && w.Reasons().Has(e.Reason) {
			a.PC, a.Exception = pc(), &e
		}
		if a.Exception != nil && a.PC == pc() && e.Reason == a.Exception.Reason {
			a.Lanes |= e.Lanes
		}
	}
}

// FindArithmetic looks for what raised a wave's arithmetic trap. It returns nil if no such instruction comes just before the stop.
func (p *Program) FindArithmetic(subject *Subject) *Arithmetic {
	var before []*op
	for o := p.previous(subject.Wave.PC); o != nil && o.Flow.FallsThrough() && len(before) < lateArithmetic; o = p.previous(o.pc) {
		before = append(before, o)
	}
	s := p.newSearch(subject, briefSteps)
	found := s.arithmeticInRegisters(before)
	if found == nil || !found.Proven {
		if replayed := s.replayArithmetic(); replayed != nil {
			found = replayed
		}
	}
	return cmp.Or(found, s.arithmeticByResult(before))
}

// arithmeticByResult takes the earliest instruction whose result is still there and is what the error makes, or else the last arithmetic.
func (s *search) arithmeticByResult(before []*op) (found *Arithmetic) {
	var written isa.RegSet
	for _, o := range before {
		if isFloatArithmetic(o) {
			a := &Arithmetic{PC: o.pc}
			if strings.HasSuffix(o.Name, "_f32") && len(o.Dst) == 1 && o.Dst[0].IsVector() && !written.Has(o.Dst[0].Reg) && !written.Has(isa.ExecLo) {
				a.Lanes = s.spoiledLanes(o.Dst[0].Reg)
			}
			if found == nil || a.Lanes != 0 {
				found = a
			}
		}
		written = written.Union(o.writes)
	}
	return found
}

func (s *search) spoiledLanes(reg isa.Reg) (lanes wave.LaneMask) {
	w := s.subject.Wave
	for lane := range w.Exec.All() {
		bits, _ := s.saved.Get(reg, lane)
		x := float64(math.Float32frombits(bits))
		if math.IsNaN(x) && w.Reasons().Has(wave.StopFPInvalidOperation) || math.IsInf(x, 0) && w.Reasons().Has(wave.StopFPDivideByZero|wave.StopFPOverflow) {
			lanes |= 1 << lane
		}
	}
	return lanes
}

// justBefore returns the instructions that can have run shortly before pc.
func (p *Program) justBefore(pc wave.Address) map[*op]bool {
	found := map[*op]bool{}
	if p.functionAt(pc) == nil || p.at(pc) == nil {
		return found
	}
	ring := []*op{p.at(pc)}
	for range lateArithmetic {
		var next []*op
		for _, o := range ring {
			for _, earlier := range o.before {
				if !found[earlier] {
					found[earlier], next = true, append(next, earlier)
				}
			}
		}
		ring = next
	}
	return found
}

func isFloatArithmetic(o *op) bool {
	floats := strings.Contains(o.Name, "_f16") || strings.Contains(o.Name, "_f32") || strings.Contains(o.Name, "_f64")
	return floats && o.Access == nil && !strings.Contains(o.Name, "cmp") || o.Second != nil
}

// arithmeticInRegisters executes the instructions before the stop again, nearest first, from what they cannot have changed.
func (s *search) arithmeticInRegisters(before []*op) (found *Arithmetic) {
	defer func() { s.machine.Raise = nil }()
	var written isa.RegSet
	straight := true
	for n, first := range before {
		written = written.Union(first.writes)
		next := s.program.at(first.end())
		straight = straight && first.Flow == isa.Next && next != nil && len(next.before) <= 1
		a, state := &Arithmetic{Proven: straight}, s.saved.Clone()
		state.Forget(written)
		state.PC = first.pc
		var pc wave.Address
		s.machine.Raise = a.catch(s.subject.Wave, func() wave.Address { return pc })
		for ; n >= 0 && a.Exception == nil && state.PC == before[n].pc; n-- {
			pc = state.PC
			s.machine.Step(state)
		}
		if a.Exception != nil && (found == nil || a.PC < found.PC) {
			found = a
		}
	}
	return found
}

// replayArithmetic runs the wave from its entry, and takes its first exception if the stop follows with the saved registers.
func (s *search) replayArithmetic() (found *Arithmetic) {
	if !s.subject.identified() {
		return nil
	}
	var current *run
	var a *Arithmetic
	since, before := 0, s.program.justBefore(s.subject.Wave.PC)
	// What a callee ran last is not among those.
	afterCall := slices.ContainsFunc(slices.Collect(maps.Keys(before)), func(o *op) bool { return o.Flow == isa.Call })
	s.explore(s.subject.identity(), func(r *run) bool {
		if r != current {
			current, a, since = r, &Arithmetic{Basis: Replayed}, 0
			s.machine.Raise = a.catch(s.subject.Wave, func() wave.Address { return r.current.pc })
		}
		if a.Exception == nil {
			o := s.program.at(r.state.PC)
			return (before[o] || afterCall && o != nil) && isFloatArithmetic(o) && r.want(r.taints.ofInputs(o))
		}
		s.machine.Raise = nil
		if r.state.PC == s.subject.Wave.PC && r.compare(r.flight.unsettled(), false).Different == 0 {
			a.Proven = len(r.choices) == 0
			found, r.satisfied = a, true
		}
		since++
		return r.satisfied || since > lateArithmetic
	})
	return found
}
