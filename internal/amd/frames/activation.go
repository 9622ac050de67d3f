package frames

import (
	"fmt"
	"slices"
	"sync"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// stack is what the frames of one trace share.
type stack struct {
	table *symbols.Table
	wave  *wave.Wave
	// mu guards all that the activations remember, once the trace has been handed out.
	mu        sync.Mutex
	registers *wave.Registers
	// unreadable is the first read that failed.
	unreadable error
}

// activation is a real call that has not returned.
type activation struct {
	*stack
	// callee is nil for the innermost.
	callee   *activation
	function *symbols.Function
	// pc is where it goes on, and at the instruction that its registers are before: for a caller, the call.
	pc, at wave.Address
	method machine.Method

	analysed bool
	routine  *routine
	state    *snapshot
	entries  map[word]candidates
	// lanes is what entryLanes returns.
	lanes                  wave.LaneMask
	lanesKnown, lanesExact bool
}

// word is 32 bits of a register.
type word struct {
	reg  isa.Reg
	lane int
	// strict is for a value that no compiled code relies on, such as a variable's. It
	// is given up once a call that need not preserve its register has come back.
	strict bool
}

// candidates are the values that a word may have. Whether a lane was active when
// a function saved it is often unknown, which leaves two places to look.
type candidates []uint32

const maxCandidates = 8

func (c candidates) or(other candidates) candidates {
	if len(c) == 0 || len(other) == 0 {
		return nil
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c, other))))
	if len(all) > maxCandidates {
		return nil
	}
	return all
}

func (c candidates) minus(n int32) candidates {
	result := slices.Clone(c)
	for i := range result {
		result[i] -= uint32(n)
	}
	return result
}

func (s *stack) target() (isa.Target, error) {
	return isa.Lookup(s.wave.Queue.Agent.Arch, s.wave.LaneCount)
}

func (s *stack) noteUnreadable(err error) {
	if s.unreadable == nil {
		s.unreadable = err
	}
}

// wordSource is a wave.Source that can read a word without all the other registers.
type wordSource interface {
	ScalarWord(n int) (uint32, bool)
	VectorWord(n, lane int) (uint32, bool)
}

func (s *stack) savedAlone(w word) (uint32, bool) {
	source, ok := s.wave.Source.(wordSource)
	switch {
	case w.reg == isa.ExecLo, w.reg == isa.ExecHi:
		return uint32(s.wave.Exec >> (32 * (w.reg - isa.ExecLo))), true
	case !ok, s.registers != nil, w.reg >= isa.A0:
		return 0, false
	case w.reg.IsVector():
		return source.VectorWord(int(w.reg-isa.V0), w.lane)
	}
	return source.ScalarWord(int(w.reg))
}

// saved returns a word as the wave has it now.
func (s *stack) saved(w word) candidates {
	if n, ok := s.savedAlone(w); ok {
		return candidates{n}
	}
	if s.registers == nil {
		var err error
		if s.registers, err = s.wave.Registers(); err != nil {
			s.noteUnreadable(err)
			s.registers = &wave.Registers{}
		}
	}
	var register *wave.Register
	shift := 0
	from := func(file []wave.Register, first isa.Reg) {
		if n := int(w.reg - first); n < len(file) {
			register = &file[n]
		}
	}
	switch {
	case w.reg >= isa.A0:
		from(s.registers.Accumulation, isa.A0)
	case w.reg >= isa.V0:
		from(s.registers.Vector, isa.V0)
	case w.reg == isa.VCCLo, w.reg == isa.VCCHi:
		register, shift = s.registers.Lookup("vcc"), 32*int(w.reg-isa.VCCLo)
	default:
		from(s.registers.Scalar, isa.S0)
	}
	if register != nil {
		if n, ok := register.For(w.lane); ok {
			return candidates{uint32(n >> shift)}
		}
		s.noteUnreadable(fmt.Errorf("register %s: %w", w.reg, wave.ErrNotSaved))
	}
	return nil
}

// analyse returns what is known at this point of the function, or nil.
func (a *activation) analyse() *snapshot {
	if a.analysed {
		return a.state
	}
	a.analysed = true
	target, err := a.target()
	switch {
	case err != nil:
	case a.function != nil:
		a.routine = routineOf(a.table, a.function.Range, target)
	case a.table.ObjectAt(a.at) != nil:
		if kernel := a.table.KernelOf(a.wave.Dispatch); kernel != nil {
			a.routine = unnamedRoutine(a.table, kernel.Function, a.at, target)
		}
	}
	if a.routine != nil {
		a.state = a.routine.stateAt(a.at)
	}
	return a.state
}

// current returns a word as this frame has it.
func (a *activation) current(w word) candidates {
	switch {
	case a.callee == nil:
		return a.saved(w)
	case w.reg == returnLow, w.reg == returnHigh: // the call has replaced them
		return nil
	}
	return a.callee.entry(w)
}

// entry returns a word as it was when this function was called.
func (a *activation) entry(w word) candidates {
	if found, ok := a.entries[w]; ok {
		return found
	}
	if a.entries == nil {
		a.entries = map[word]candidates{}
	}
	a.entries[w] = nil // in case the rules go round in a circle
	found := a.entryByCFI(w)
	if found == nil {
		found = a.entryByCode(w)
	}
	a.entries[w] = found
	return found
}

// isPreserved reports whether a callee must restore the register, in every version of LLVM's convention.
func isPreserved(r isa.Reg) bool {
	switch {
	case r == isa.ExecLo, r == isa.ExecHi:
		return true
	case r >= isa.A0:
		return false
	case r >= isa.V0:
		return r >= isa.V0+40 && (r-isa.V0)/8%2 == 1
	}
	return stackPointer <= r && r < isa.VCCLo && (r >= isa.S0+96 || r/8%2 == 0)
}

func (a *activation) entryByCode(w word) candidates {
	if a.callee == nil && a.function == nil && a.jumpedWild() {
		return a.current(w)
	}
	s := a.analyse()
	if s == nil || w.strict && s.hasCalled && !isPreserved(w.reg) {
		return nil
	}
	if !w.reg.IsVector() {
		return a.solve(atEntry(w.reg).origin, w.strict)
	}
	find := func(half func(vector) value) candidates {
		holds := func(p place) bool { v := s.vector(p); return half(v) == atEntry(w.reg) && !v.written.Has(w.lane) }
		if own := (place{reg: w.reg}); holds(own) {
			return a.read(own, w.lane, w.strict)
		}
		for _, p := range s.places {
			if holds(p) && (p.slot.known() || !w.strict || !s.hasCalled) {
				return a.read(p, w.lane, w.strict)
			}
		}
		return nil
	}
	ifActive := func() candidates { return find(func(v vector) value { return v.active }) }
	ifInactive := func() candidates { return find(func(v vector) value { return v.inactive }) }
	switch active, exact := a.entryLanes(); {
	case active.Has(w.lane):
		return ifActive()
	case exact:
		return ifInactive()
	}
	return ifActive().or(ifInactive())
}

// entryLanes returns lanes that were active when the function was called. They are
// exactly those while it keeps a copy of that mask, and otherwise those that are active further in.
func (a *activation) entryLanes() (lanes wave.LaneMask, exact bool) {
	if a.lanesKnown {
		return a.lanes, a.lanesExact
	}
	a.lanesKnown = true
	low, high := a.entry(word{reg: isa.ExecLo, strict: true}), candidates{0}
	if a.wave.LaneCount > 32 {
		high = a.entry(word{reg: isa.ExecHi, strict: true})
	}
	s := a.analyse()
	switch {
	case len(low) == 1 && len(high) == 1:
		a.lanes, a.lanesExact = wave.LaneMask(high[0])<<32|wave.LaneMask(low[0]), true
	case a.callee != nil:
		a.lanes, _ = a.callee.entryLanes()
	case s == nil, s.scalars[isa.ExecLo].origin == zero: // the mask is set for a save
	case s.scalars[isa.ExecLo].origin == invertedExec:
		a.lanes = ^a.wave.Exec & wave.FirstLanes(a.wave.LaneCount)
	default:
		a.lanes = a.wave.Exec
	}
	return a.lanes, a.lanesExact
}

// solve finds an origin's value from wherever the function now keeps it.
func (a *activation) solve(o origin, strict bool) candidates {
	s := a.state
	inScalar := func(r isa.Reg) candidates {
		if r >= isa.SCC || s.scalars[r].origin != o || strict && s.hasCalled && !isPreserved(r) && o != atEntry(framePointer).origin {
			return nil
		}
		return a.current(word{reg: r, strict: strict && o != atEntry(framePointer).origin}).minus(s.scalars[r].offset)
	}
	for _, r := range []isa.Reg{isa.Reg(o - firstRegister), stackPointer, framePointer, framePointer + 1} {
		if found := inScalar(r); len(found) > 0 {
			return found
		}
	}
	for _, p := range s.places {
		v := s.vectors[p]
		if p.slot.known() && (o == alignedStack || o == atEntry(stackPointer).origin) {
			continue // a slot's own address comes from these
		}
		for _, l := range v.lanes {
			if l.origin == o {
				if found := a.read(p, l.lane, false).minus(l.offset); len(found) > 0 {
					return found
				}
			}
		}
		if v.active.origin == o && p.slot.known() {
			active, _ := a.entryLanes()
			for lane := range (active &^ v.written).All() {
				return a.read(p, lane, false).minus(v.active.offset)
			}
		}
	}
	for r := range isa.SCC {
		if found := inScalar(r); len(found) > 0 {
			return found
		}
	}
	return nil
}

// read returns one lane's word of a register or slot.
func (a *activation) read(p place, lane int, strict bool) candidates {
	if !p.slot.known() {
		return a.current(word{p.reg, lane, strict})
	}
	base := a.solve(p.slot.origin, false)
	if len(base) != 1 {
		return nil
	}
	if a.routine.scaledStack {
		base = candidates{base[0] / uint32(a.wave.LaneCount)}
	}
	var b [4]byte
	if _, err := a.wave.ReadAt(b[:], wave.PrivateLane, lane, wave.Address(base[0]+uint32(p.slot.offset))); err != nil {
		a.noteUnreadable(fmt.Errorf("scratch %w", err))
		return nil
	}
	return candidates{le.Uint32(b[:])}
}
