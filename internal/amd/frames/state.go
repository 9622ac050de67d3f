package frames

import (
	"maps"
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// The calling convention's registers.
const (
	returnLow    = isa.S0 + 30
	returnHigh   = isa.S0 + 31
	stackPointer = isa.S0 + 32
	framePointer = isa.S0 + 33
)

// origin is an unknown quantity that values are expressed in.
type origin uint16

const (
	unknown origin = iota
	// zero is the origin of constants.
	zero
	// entryPC is the low word of the function's address.
	entryPC
	// alignedStack is the stack pointer at entry, rounded up for a frame that needs more alignment.
	alignedStack
	// invertedExec is the lanes that were not active at entry.
	invertedExec
	// firstRegister + r is what register r held at entry.
	firstRegister
)

// value is origin + offset, in 32 bits.
type value struct {
	origin origin
	offset int32
}

func atEntry(r isa.Reg) value { return value{origin: firstRegister + origin(r)} }

func constant(n int32) value { return value{zero, n} }

func (v value) known() bool { return v.origin != unknown }

func (v value) plus(other value) value {
	switch {
	case v.known() && other.origin == zero:
		return value{v.origin, v.offset + other.offset}
	case other.known() && v.origin == zero:
		return value{other.origin, v.offset + other.offset}
	}
	return value{}
}

func (v value) meet(other value) value {
	if v != other {
		return value{}
	}
	return v
}

// vector is what a vector register, or a word of every lane's scratch, holds.
// A function saves and changes the lanes that called it apart from the others,
// which may hold its callers' return addresses.
type vector struct {
	// active and inactive are in the lanes that were and were not active at entry.
	active, inactive value
	// written are the lanes that have been set one by one, and for which those do not hold.
	written wave.LaneMask
	// lanes are the written ones that are known. The slice is shared, and never changed.
	lanes []laneValue
}

type laneValue struct {
	lane int
	value
}

func (v vector) lane(lane int) value {
	for _, l := range v.lanes {
		if l.lane == lane {
			return l.value
		}
	}
	return value{}
}

func (v vector) withLane(lane int, content value) vector {
	v.written |= 1 << lane
	v.lanes = slices.DeleteFunc(slices.Clone(v.lanes), func(l laneValue) bool { return l.lane == lane })
	if content.known() {
		v.lanes = append(v.lanes, laneValue{lane, content})
	}
	return v
}

// assign returns v after source has been copied to it under an exec mask.
func (v vector) assign(source vector, exec value) vector {
	switch {
	case exec == constant(-1):
		return source
	case exec.origin == zero: // a few lanes carry scalar registers to memory
		for lane := range wave.LaneMask(uint32(exec.offset)).All() {
			v = v.withLane(lane, source.lane(lane))
		}
		return v
	case exec.origin == invertedExec:
		v.inactive = source.inactive
	case exec == atEntry(isa.ExecLo):
		v.active = source.active
	default: // a branch has narrowed the mask
		v.active = value{}
	}
	v.written, v.lanes = v.written|source.written, nil
	return v
}

func (v vector) meet(other vector) vector {
	met := vector{active: v.active.meet(other.active), inactive: v.inactive.meet(other.inactive), written: v.written | other.written, lanes: v.lanes}
	if differs := func(l laneValue) bool { return other.lane(l.lane) != l.value }; slices.ContainsFunc(v.lanes, differs) {
		met.lanes = slices.DeleteFunc(slices.Clone(v.lanes), differs)
	}
	return met
}

func (v vector) equal(other vector) bool {
	return v.active == other.active && v.inactive == other.inactive && v.written == other.written && slices.Equal(v.lanes, other.lanes)
}

// place is a vector register or, if slot is known, a word of scratch. A slot's
// offset counts a lane's bytes from where its origin points.
type place struct {
	reg  isa.Reg
	slot value
}

// state is what is known before one instruction, whichever path led there.
type state struct {
	scalars [isa.SCC]value
	// vectors leaves out the registers that are as they were at entry, those in
	// overwritten, and the slots of which nothing is known.
	vectors map[place]vector
	// overwritten have lost their active lanes, and nothing else.
	overwritten isa.RegSet
	// loading are the results of loads from global memory that nothing has used yet.
	loading isa.RegSet
	// hasCalled is true if a call may have come back, and changed registers unseen.
	hasCalled bool
}

// maxPlaces bounds a state. The saves that matter come first, in the prologue.
const maxPlaces = 512

func entryState() *state {
	s := &state{vectors: map[place]vector{}}
	for r := range s.scalars {
		s.scalars[r] = atEntry(isa.Reg(r))
	}
	return s
}

func (s *state) clone() *state {
	c := *s
	c.vectors = maps.Clone(s.vectors)
	return &c
}

func (s *state) implied(p place) (v vector) {
	if !p.slot.known() {
		v.inactive = atEntry(p.reg)
		if !s.overwritten.Has(p.reg) {
			v.active = v.inactive
		}
	}
	return v
}

func (s *state) vector(p place) vector {
	if v, ok := s.vectors[p]; ok {
		return v
	}
	return s.implied(p)
}

func (s *state) set(p place, v vector) {
	if !p.slot.known() && v.active != atEntry(p.reg) {
		s.overwritten.Add(p.reg, 1)
	}
	_, present := s.vectors[p]
	switch {
	case v.equal(s.implied(p)), p.slot.known() && !v.active.known() && !v.inactive.known() && len(v.lanes) == 0:
		delete(s.vectors, p)
	case present || !p.slot.known() || len(s.vectors) < maxPlaces:
		s.vectors[p] = v
	}
}

// merge keeps what other agrees with, and reports whether that changed s.
func (s *state) merge(other *state) (changed bool) {
	for r, v := range s.scalars {
		if v.known() && v != other.scalars[r] {
			s.scalars[r], changed = value{}, true
		}
	}
	met := map[place]vector{}
	for _, side := range []*state{s, other} {
		for p := range side.vectors {
			v := s.vector(p)
			met[p] = v.meet(other.vector(p))
			changed = changed || !met[p].equal(v)
		}
	}
	// A register that either side lists is in met; the rest follow the sets.
	for r := range other.overwritten.All() {
		if _, listed := met[place{reg: r}]; !listed && !s.overwritten.Has(r) {
			s.overwritten.Add(r, 1)
			changed = true
		}
	}
	for p, v := range met {
		s.set(p, v)
	}
	loading := s.loading.Union(other.loading)
	changed = changed || other.hasCalled && !s.hasCalled || loading != s.loading
	s.hasCalled, s.loading = s.hasCalled || other.hasCalled, loading
	return changed
}
