package replay

import (
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/wave"
)

// maxTagged is how many pointers can be told apart in one run, and maxZeros how many nulls are tried.
const (
	maxTagged = 255
	maxZeros  = 16
)

// origin returns the offset of the argument that the guilty address was computed
// from. The wave is run again with a tag added to the top bits of each pointer,
// which memory ignores: the address then carries the tag of its own.
func (s *search) origin(a *arrival) wave.Optional[int] {
	pointers := s.subject.Pointers[:min(len(s.subject.Pointers), maxTagged)]
	var tries []int
	unit := uint64(1 << tagShift)
	if a.guilty.Descriptor != nil {
		unit, tries = narrowTag, slices.Clone(pointers[:min(len(pointers), maxZeros)])
	} else {
		tags := map[int]uint64{}
		for i, offset := range pointers {
			tags[offset] = uint64(i+1) * unit
		}
		if gain := s.gainWith(a, tags); gain%unit == 0 && gain/unit-1 < uint64(len(pointers)) {
			// Sums and differences of tags can look like another, so it is tried alone too.
			tries = append(tries, pointers[gain/unit-1])
		}
	}
	// A tagged null no longer is one, which may change the path, so nulls are tried one at a time.
	tries = append(tries, s.subject.Zeros[:min(len(s.subject.Zeros), maxZeros)]...)
	for _, offset := range tries {
		if s.gainWith(a, map[int]uint64{offset: unit}) == unit {
			return wave.Known(offset)
		}
	}
	return wave.Optional[int]{}
}

// gainWith returns what tags add to the guilty address, or 0.
func (s *search) gainWith(a *arrival, tags map[int]uint64) uint64 {
	v := a.variation
	v.tags = tags
	return a.gainOf(s.vary(a, v))
}

// vary returns the guilty access as a variation leaves it, or nil if the run no longer
// comes to it with an address for the first culprit.
func (s *search) vary(a *arrival, v variation) (varied *interp.Access) {
	lane, _, found := a.guilty.First()
	if !found {
		return nil
	}
	s.settled = true
	defer func() { s.settled = false }()
	s.execute(v, func(r *run) bool {
		if r.steps+1 < a.guilty.step {
			return false
		}
		if r.state.PC != a.guilty.PC {
			return true
		}
		access := interp.AccessOf(r.state, a.guilty.PC, a.guilty.Instruction)
		if access != nil && (access.Lanes &^ access.UnknownAddress).Has(lane) {
			varied = access
		}
		return true
	})
	return varied
}

// gainOf returns how far the first culprit's address has moved in what vary returned.
func (a *arrival) gainOf(varied *interp.Access) uint64 {
	if varied == nil {
		return 0
	}
	lane, _, _ := a.guilty.First()
	return uint64(varied.Address[lane] - a.guilty.starts[lane])
}
