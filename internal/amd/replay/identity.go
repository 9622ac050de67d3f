package replay

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// maxIdentities bounds the places in the grid that are tried for a wave that does not record its own.
const maxIdentities = 512

// identities lists where in the grid the wave may be, and reports whether those are all the places there are.
func (s *search) identities() (list []finding.Identity, exhaustive bool) {
	d, lanes := s.subject.Dispatch, uint64(s.program.target.Lanes())
	const mostWaves = 32
	waves := (d.WorkgroupSize.Volume() + lanes - 1) / lanes
	if waves == 0 || waves > mostWaves {
		return nil, false
	}
	var counts wave.Dim3
	for axis, size := range d.WorkgroupSize {
		counts[axis] = uint32((uint64(d.Grid[axis]) + uint64(size) - 1) / uint64(size))
	}
	room := maxIdentities / waves
	exhaustive = slices.Max(counts[:]) <= maxIdentities && counts.Volume() <= room
	var axes [3][]uint32
	for axis, count := range counts {
		if exhaustive || count == 1 {
			for id := range count {
				axes[axis] = append(axes[axis], id)
			}
		} else {
			axes[axis] = s.hints(count, d.WorkgroupSize[axis])
		}
	}
	for uint64(len(axes[0])*len(axes[1])*len(axes[2])) > room {
		longest := slices.IndexFunc(axes[:], func(a []uint32) bool { return len(a) == max(len(axes[0]), len(axes[1]), len(axes[2])) })
		axes[longest] = axes[longest][:len(axes[longest])-1]
	}
	for _, z := range axes[2] {
		for _, y := range axes[1] {
			for _, x := range axes[0] {
				for index := range int(waves) {
					list = append(list, finding.Identity{Workgroup: wave.Dim3{x, y, z}, Index: index})
				}
			}
		}
	}
	return list, exhaustive
}

// hints returns the workgroup ids that the saved registers suggest on one axis,
// the most often suggested first. Kernels keep the id itself, a work-item's
// index in the grid, or that index scaled and added to a pointer.
func (s *search) hints(count, size uint32) []uint32 {
	votes := map[uint32]int{0: 0}
	suggest := func(id uint64, weight int) {
		if id != 0 && id < uint64(count) {
			votes[uint32(id)] += weight
		}
	}
	scaled := func(offset uint64) {
		for _, element := range []uint64{1, 2, 4, 8, 16} {
			suggest(offset/element/uint64(size), 1)
		}
	}
	for _, reg := range s.comparable {
		value, _ := s.saved.Get(reg, 0)
		if !reg.IsVector() {
			suggest(uint64(value), 2)
		}
		scaled(uint64(value))
		if reg+1 == isa.RegLimit {
			break
		}
		if pair, quality := s.saved.Get64(reg, 0); quality == interp.Exact {
			for _, offset := range s.subject.Pointers {
				scaled(pair - binary.LittleEndian.Uint64(s.subject.Kernargs[offset:]))
			}
		}
	}
	ids := slices.SortedFunc(maps.Keys(votes), func(a, b uint32) int { return cmp.Or(cmp.Compare(votes[b], votes[a]), cmp.Compare(a, b)) })
	return ids[:min(len(ids), maxIdentities)]
}

// Inference is the outcome of looking for a wave's place in the grid.
type Inference struct {
	finding.Identity
	// Tried counts the places that were replayed, and Fitting those that agree with the saved registers.
	Tried, Fitting int
	// Exhaustive is true if every other place in the grid was ruled out.
	Exhaustive bool
}

// infer replays a wave from each place that it may have. It returns an arrival
// only if all the places that fit blame the same lanes and addresses.
func (s *search) infer() (*arrival, *Inference) {
	list, exhaustive := s.identities()
	inference := &Inference{Tried: len(list), Exhaustive: exhaustive}
	var fitting []*arrival
	for i, identity := range list {
		// Each place gets an even share of what is left, but enough to be of use.
		left := s.budget
		share := min(left, max(left/(len(list)-i), quickSteps/4))
		s.budget = share
		a, ending := s.replay(identity)
		s.budget = left - share + max(s.budget, 0)
		if ending == OutOfSteps || ending == UnknownBranch {
			inference.Exhaustive = false
		}
		if a != nil && a.agrees() {
			fitting = append(fitting, a)
		}
	}
	inference.Fitting = len(fitting)
	if len(fitting) == 0 || slices.ContainsFunc(fitting, func(a *arrival) bool { return !a.guilty.sameFault(&fitting[0].guilty.Suspect) }) {
		return nil, inference
	}
	inference.Identity = fitting[0].identity
	return fitting[0], inference
}
