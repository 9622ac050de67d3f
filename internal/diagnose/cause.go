package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// CauseKind is a kind of bug.
type CauseKind string

// The causes.
const (
	// ParkedLanes are masked off while the rest of their wave waits for them.
	ParkedLanes CauseKind = "parked_lanes"
	// LeakedLock is taken, and has no holder.
	LeakedLock CauseKind = "leaked_lock"
	// SplitBarrier holds up some of a workgroup's waves while the others wait for those.
	SplitBarrier CauseKind = "split_barrier"
	// GridTooLarge, BarrierCount and BarrierLeft are grid-wide barriers that wait for workgroups
	// that do not fit on the GPU, that were not launched, and that have ended.
	GridTooLarge CauseKind = "grid_too_large"
	BarrierCount CauseKind = "grid_barrier_count"
	BarrierLeft  CauseKind = "grid_barrier_left"
	// WrappedIndex is 32-bit arithmetic whose result did not fit.
	WrappedIndex CauseKind = "wrapped_index"
	// BadPointer is a variable of the source that is null or wild.
	BadPointer CauseKind = "bad_pointer"
	// ShortMatrix is a library's operand that is larger than its memory.
	ShortMatrix CauseKind = "short_matrix"
	// AbsentPeer is a collective in which this GPU only waits.
	AbsentPeer CauseKind = "absent_peer"
)

// Cause is the bug behind a fault or a hang.
type Cause struct {
	Kind CauseKind `json:"kind"`
	// Description is a clause without a full stop.
	Description string `json:"description"`
	// Place is the release that is not reached, the barrier, or the arithmetic.
	Place
	// Lanes are the parked ones, Variable is the bad pointer, and Workgroups is for a grid-wide barrier.
	Lanes      []int      `json:"lanes"`
	Variable   Text       `json:"variable"`
	Workgroups *Residency `json:"workgroups"`
}

// Residency counts the workgroups of a dispatch.
type Residency struct {
	Launched     uint64                `json:"launched"`
	Resident     uint64                `json:"resident"`
	NeverStarted wave.Optional[uint64] `json:"never_started"`
}

// standstill is a hang, as a cause sees it: one loop in which waves poll, and who else is where.
type standstill struct {
	*inquiry
	// poll is that of the first wave that was examined, and word names what it reads.
	poll finding.Poll
	word string
	loop *crowd
	// spinning lists the loop's waves in the grid's order, and crowdOf gives any wave's.
	spinning []*wave.Wave
	crowdOf  map[*wave.Wave]*crowd
}

// hangCauses each return nil unless they explain a standstill. One that shows who
// would have written the polled word comes before one that only finds nobody to.
var hangCauses = []func(*standstill) *Cause{
	(*standstill).parkedLanes, (*standstill).splitBarrier, (*standstill).gridBarrier, (*standstill).leakedLock,
}

// findHangCause looks for the reason why the waves of some loop will never be let go, and returns that loop's crowd.
func (q *inquiry) findHangCause(crowds []*crowd) *crowd {
	const mostLoops = 3
	crowdOfSite := map[*site]*crowd{}
	var loops []*standstill
	for _, c := range crowds {
		for _, s := range c.sites {
			crowdOfSite[s] = c
		}
		if len(c.found) > 0 && len(loops) < mostLoops {
			loops = append(loops, &standstill{inquiry: q, poll: c.found[0], word: q.nameWord(c.Polls[0]), loop: c})
		}
	}
	if len(loops) == 0 {
		return nil
	}
	elsewhere := &crowd{}
	passing := q.passingThrough()
	crowdOf := make(map[*wave.Wave]*crowd, len(q.siteOf))
	for i, s := range q.siteOf {
		w := q.snapshot.Waves[i]
		if crowdOf[w] = crowdOfSite[s]; crowdOf[w] == nil || passing[w.Workgroup] > 0 {
			crowdOf[w] = elsewhere
		}
	}
	for _, s := range loops {
		s.crowdOf = crowdOf
		s.spinning = slices.DeleteFunc(slices.Clone(q.snapshot.Waves), func(w *wave.Wave) bool { return crowdOf[w] != s.loop })
		slices.SortStableFunc(s.spinning, compareInGrid)
	}
	for _, find := range hangCauses {
		for _, s := range loops {
			if cause := find(s); cause != nil {
				q.verdict.Cause = cause
				return s.loop
			}
		}
	}
	return nil
}

// waits reports whether a wave spins or is at a barrier.
func (s *standstill) waits(w *wave.Wave) bool {
	return s.crowdOf[w].Activity == Spinning || s.crowdOf[w].Activity == AtBarrier
}

// dispatchWaves lists the waves of the polling wave's dispatch, or nil unless all of them wait.
func (s *standstill) dispatchWaves() (waves []*wave.Wave) {
	for _, w := range s.snapshot.Waves {
		if w.Queue != s.poll.Wave.Queue || w.Dispatch != s.poll.Wave.Dispatch {
			continue
		}
		if !s.waits(w) {
			return nil
		}
		waves = append(waves, w)
	}
	return waves
}

// placeBeside returns the place of an instruction in the loop's own function, and not in a helper that is inlined there.
func (s *standstill) placeBeside(pc wave.Address) Place {
	for _, inlined := range s.table.Places(pc) {
		if place := PlaceOf(inlined); place.Function == s.loop.Function {
			return place
		}
	}
	return s.placeAt(pc)
}

// nameWave says which wave one is, as the user counts them.
func (q *inquiry) nameWave(w *wave.Wave) string {
	if !w.Index.Known || !w.Workgroup.Position.Known {
		return fmt.Sprintf("%s id %d", q.terms.Wave, w.ID)
	}
	return fmt.Sprintf("%s %d of %s %v", q.terms.Wave, w.Index.Value, q.terms.Workgroup, w.Workgroup.Position)
}

// agreeing returns the form of a verb that fits a count.
func agreeing(count int, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}
