package unwind

import (
	"encoding/binary"
	"errors"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/wave"
)

var le = binary.LittleEndian

// ErrNotKept means that a caller's register has been overwritten and is saved nowhere.
var ErrNotKept = errors.New("not kept across the call")

// IsInnermost reports whether the frame's registers are the wave's own.
func (f *Frame) IsInnermost() bool { return f.call != nil && f.call.callee == nil }

// StatePC returns the address at which to look up where variables lie. It is
// SourcePC, except in a frame shown at an instruction that the wave has passed.
func (f *Frame) StatePC() wave.Address {
	switch {
	case f.call == nil:
		return f.SourcePC
	case f.call.callee == nil:
		return f.call.at
	}
	return f.call.pc - 1
}

// Register returns a register of an AMD GPU as the frame has it, in one lane if it is a vector register.
func (f *Frame) Register(reg isa.Reg, lane int) (uint32, error) {
	if f.call == nil {
		return 0, errReturned
	}
	f.call.mu.Lock()
	defer f.call.mu.Unlock()
	return f.call.certain(word{reg, lane, true}, false)
}

// History is what a function's code shows about where a register's value came from.
type History struct {
	// Passed is true if the value is one that the caller passed.
	Passed bool
	// Loading is true if it may be the result of a load that nothing has waited for.
	Loading bool
}

// History returns the zero History if the code cannot be followed.
func (f *Frame) History(reg isa.Reg) (h History) {
	if f.call == nil {
		return h
	}
	f.call.mu.Lock()
	defer f.call.mu.Unlock()
	if s := f.call.analyse(); s != nil {
		h.Loading = f.call.callee == nil && s.loading.Has(reg)
		if reg.IsVector() {
			h.Passed = s.vector(place{reg: reg}).active.origin >= atEntry(isa.V0).origin
		} else if reg < isa.SCC {
			h.Passed = s.scalars[reg].origin >= firstRegister && s.scalars[reg].offset == 0
		}
	}
	return h
}

var errReturned = errors.New("the frame's registers are gone")

func (a *activation) certain(w word, atEntry bool) (uint32, error) {
	if !w.reg.IsVector() {
		w.lane = 0
	}
	// The code itself relies on these, wherever it keeps them.
	w.strict = w.strict && w.reg != stackPointer && w.reg != framePointer
	found := a.current(w)
	if atEntry {
		found = a.entry(w)
	}
	if len(found) != 1 && w.reg == framePointer && !atEntry && a.analyse() != nil {
		if v := a.state.scalars[w.reg]; v.origin == zero {
			found = candidates{uint32(v.offset)}
		} else if v.known() {
			found = a.solve(v.origin, false).minus(-v.offset)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case a.unreadable != nil:
		return 0, a.unreadable
	case a.callee == nil && !atEntry:
		return 0, fmt.Errorf("the wave has no register %s", w.reg)
	}
	return 0, ErrNotKept
}

// Context returns what a DWARF expression in this frame can refer to, but for the frame base.
func (f *Frame) Context(lane int) (*location.Context, error) {
	if f.call == nil {
		return nil, errReturned
	}
	return &location.Context{State: lockedState{frameState{f.call, lane, true}}, Lane: lane, CFA: func() (location.Location, error) {
		f.call.mu.Lock()
		defer f.call.mu.Unlock()
		return f.call.cfa(f.call.rules())
	}}, nil
}

// Base returns where the frame lies in a lane's private memory, given the
// register that upstream LLVM names as its base.
func (f *Frame) Base(reg isa.Reg) (wave.Address, error) {
	if f.call == nil {
		return 0, errReturned
	}
	a := f.call
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.analyse()
	if s == nil {
		return 0, errors.New("the function's code cannot be followed to find its frame")
	}
	if reg == framePointer && s.scalars[reg] == atEntry(reg) {
		return 0, errors.New("its frame is not set up at this instruction")
	}
	base, err := a.certain(word{reg: reg}, false)
	if a.routine.scaledStack {
		base /= uint32(a.wave.LaneCount)
	}
	return wave.Address(base), err
}

// frameState is a frame as DWARF expressions see it.
type frameState struct {
	*activation
	lane   int
	strict bool
}

func (s frameState) Word(r location.Register, index int, atEntry bool) (uint32, error) {
	reg, words := r.Hardware()
	switch {
	case r == location.PC && !atEntry:
		return uint32(s.pc >> (32 * index)), nil
	case index >= words:
		return 0, ErrNotKept
	case reg.IsVector():
		return s.certain(word{reg, index, s.strict}, atEntry)
	}
	return s.certain(word{reg: reg + isa.Reg(index), strict: s.strict}, atEntry)
}

func (s frameState) ReadMemory(p []byte, space wave.Space, addr wave.Address) error {
	_, err := s.wave.ReadAt(p, space, s.lane, addr)
	return err
}

// lockedState is a frameState for callers outside the package.
type lockedState struct{ frameState }

func (s lockedState) Word(r location.Register, index int, atEntry bool) (uint32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.frameState.Word(r, index, atEntry)
}
