package frames

import (
	"errors"
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Locate implements [machine.State].
func (a *activation) Locate(v symbols.Variable, role machine.Role, lane int) (home machine.Home, err error) {
	if role != machine.Global && !v.Listed && a.function != nil && a.at < a.function.Body() {
		return home, errors.New("not set up until the function's prologue has run")
	}
	home.State = laneState{frameState{a, lane, true}}
	context := location.Context{State: home.State, Lane: lane, PerLane: true, Type: v.Type, CFA: func() (location.Location, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.cfa(a.rules())
	}}
	context.FrameBase = func() (location.Location, error) { return a.frameBase(context, v.FrameBase) }
	if home.Location, err = context.Evaluate(v.Location); err != nil {
		return home, err
	}
	home.InRegisters = uses(home.Location, func(isa.Reg) bool { return true })
	computed := uses(home.Location, func(r isa.Reg) bool { return !a.holdsPassed(r) })
	home.Doubtful = home.InRegisters && (computed || role != machine.Passed)
	switch {
	case role == machine.Passed && computed:
		err = errors.New("the register that debug info names has been written since the call")
	case a.wave.Reasons().Has(wave.StopMemoryViolation|wave.StopAddressError) && uses(home.Location, a.isLoading):
		err = errors.New("it was being loaded when the wave faulted")
	case home.InRegisters && v.Left && !v.Listed:
		err = errors.New("the wave has left its scope, so its register may have been reused")
	case v.Listed && location.IsTagged(v.Location) && uses(home.Location, func(r isa.Reg) bool { return a.mayMislead(r, v.Span) }):
		err = location.ErrOptimisedOut
	case v.Type.Kind == symbols.Bool && uses(home.Location, func(r isa.Reg) bool { return !r.IsVector() }):
		err = errors.New("it is in a scalar register, and debug info does not say whether as a mask of lanes")
	}
	return home, err
}

// uses reports whether any part of a location is in such a register.
func uses(l location.Location, such func(isa.Reg) bool) bool {
	if reg, _ := hardware(l.Register); l.Kind == location.InRegister {
		return such(reg)
	}
	return slices.ContainsFunc(l.Parts, func(p location.Part) bool { return uses(p.Location, such) })
}

// holdsPassed reports whether the code shows that a register holds a value that the caller passed.
func (a *activation) holdsPassed(reg isa.Reg) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.analyse()
	if s != nil && reg.IsVector() {
		return s.vector(place{reg: reg}).active.origin >= atEntry(isa.V0).origin
	}
	return s != nil && reg < isa.SCC && s.scalars[reg].origin >= firstRegister && s.scalars[reg].offset == 0
}

// isLoading reports whether a register may await a load that nothing has waited for.
func (a *activation) isLoading(reg isa.Reg) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.callee == nil && a.analyse() != nil && a.state.loading.Has(reg)
}

// frameBase returns where the frame lies in a lane's private memory. Upstream LLVM names only a register.
func (a *activation) frameBase(context location.Context, expression symbols.Expression) (location.Location, error) {
	if len(expression.Code) == 0 && a.isKernel() {
		return location.At(wave.PrivateLane, 0), nil // a kernel's frame is the first
	}
	context.FrameBase = nil
	named, err := context.Evaluate(expression)
	reg, words := hardware(named.Register)
	if err != nil || named.Kind != location.InRegister || words != 1 {
		return named, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.analyse()
	if s == nil {
		return named, errors.New("the function's code cannot be followed to find its frame")
	}
	if reg == framePointer && s.scalars[reg] == atEntry(reg) {
		return named, errors.New("its frame is not set up at this instruction")
	}
	base, err := a.certain(word{reg: reg}, false)
	if a.routine.scaledStack {
		base /= uint32(a.wave.LaneCount)
	}
	return location.At(wave.PrivateLane, wave.Address(base)), err
}

// laneState is a frameState for callers outside the package.
type laneState struct{ frameState }

// Word refuses an inactive lane's vector registers: that lane is elsewhere in the
// function, where the compiler may use them for something else.
func (s laneState) Word(r location.Register, index int, atEntry bool) (uint32, error) {
	if reg, _ := hardware(r); reg.IsVector() && index == s.lane && !s.wave.Exec.Has(index) {
		return 0, errors.New("the lane is inactive here, so its register may hold something else")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.frameState.Word(r, index, atEntry)
}
