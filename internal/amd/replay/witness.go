package replay

import (
	"bytes"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Input is a load from the dump's memory on which a result rests.
type Input struct {
	PC      wave.Address
	Space   wave.Space
	Address wave.Address
}

// Unvouched is an input that no saved register vouches for.
type Unvouched struct {
	Input
	// Rewritable is true if the kernel's own waves may write that memory.
	Rewritable bool
}

// unwitnessed returns a load that the guilty address rests on and that the saved
// registers do not vouch for: had it seen something else, they would be the same.
func (s *search) unwitnessed(a *arrival) (found *Unvouched) {
	for _, f := range slices.Backward(a.guilty.feeds) {
		if (a.guilty.inputs|a.guilty.path)>>f.source&1 == 0 {
			continue
		}
		rewritable := s.mayRewrite(f.op)
		if (found == nil || rewritable) && !s.witnesses(a, f) {
			if found = (&Unvouched{Input{f.op.pc, f.space, f.address}, rewritable}); rewritable {
				break
			}
		}
	}
	return found
}

// witnesses reports whether each change tried in a load's data either leaves the
// fault as it is or shows in the saved registers.
func (s *search) witnesses(a *arrival, f feed) bool {
	unnoticed := func(m *mutation) bool {
		v := a.variation
		v.mutation = m
		other, completed := s.again(a, v)
		return !completed || other != nil && !other.guilty.sameFault(&a.guilty.Suspect)
	}
	lane, _, _ := a.guilty.First()
	probe := &mutation{step: f.step, lanes: f.lanesFor(lane)}
	for _, probe.bit = range probedBits(f.size) {
		if unnoticed(probe) {
			return false
		}
	}
	// Data that only decides which lanes take part may need more than a bit to tip it.
	for _, fill := range []byte{0, 0xff} {
		if unnoticed(&mutation{step: f.step, lanes: probe.lanes, substitute: bytes.Repeat([]byte{fill}, f.size)}) {
			return false
		}
	}
	return probe.data == nil || !unnoticed(&mutation{step: f.step, lanes: f.lanes, substitute: probe.data})
}

// probedBits picks a low and a high bit in each word of a value.
func probedBits(size int) []int {
	var bits []int
	for word := 0; word < size; word += 4 {
		bits = append(bits, 8*word, 8*min(word+4, size)-3)
	}
	return bits
}

// firmUp looks at the registers whose difference an arrival put down to approximation, and reports
// whether any has no such excuse. One integer division makes all that follows from it approximate.
func (s *search) firmUp(a *arrival) (found bool) {
	if a.agreement.loose == (isa.RegSet{}) {
		return false
	}
	budget := s.budget
	s.settled = true
	defer func() { s.settled, s.budget = false, budget }()
	var states []*interp.Wave
	for _, bias := range []interp.Bias{interp.TowardZero, interp.AwayFromZero} {
		v := a.variation
		v.bias, s.budget = bias, a.steps+1
		r := s.execute(v, func(r *run) bool { return r.steps == a.steps })
		if r.state == nil || r.steps != a.steps || r.state.PC != s.subject.Wave.PC {
			return false
		}
		states = append(states, r.state)
	}
	for reg := range a.agreement.loose.All() {
		var withSaved Agreement
		withSaved.compare(states[0], s.saved, reg, true)
		if sameValues(states[0], states[1], reg) && withSaved.Different > 0 {
			s.firm.Add(reg, 1)
			found = true
		}
	}
	return found
}

// sameValues reports whether a register is the same in two states, in each lane where it is known.
func sameValues(a, b *interp.Wave, reg isa.Reg) bool {
	for lane := range a.Target.Lanes() {
		x, xQuality := a.Get(reg, lane)
		y, yQuality := b.Get(reg, lane)
		if x != y && max(xQuality, yQuality) != interp.Unknown {
			return false
		}
	}
	return true
}

// dependsOnRounding reports whether an arrival could differ on hardware that approximates differently.
func (s *search) dependsOnRounding(a *arrival) bool {
	return a.approximate && slices.ContainsFunc([]interp.Bias{interp.TowardZero, interp.AwayFromZero}, func(bias interp.Bias) bool {
		v := a.variation
		v.bias = bias
		other, _ := s.again(a, v)
		return other == nil || !other.guilty.sameFault(&a.guilty.Suspect)
	})
}
