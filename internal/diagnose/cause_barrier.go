package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// splitBarrier finds a workgroup in which some waves wait at a barrier for others, which poll what the first have yet to write.
func (s *standstill) splitBarrier() *Cause {
	w := s.poll.Wave
	var barred, spinning []*wave.Wave
	for _, other := range w.Workgroup.Waves {
		switch {
		case !s.waits(other):
			return nil
		case s.crowdOf[other].Activity == AtBarrier:
			barred = append(barred, other)
		case s.crowdOf[other] == s.loop:
			spinning = append(spinning, other)
		}
	}
	if len(barred) == 0 {
		return nil
	}
	slices.SortStableFunc(barred, compareInGrid)
	ahead := s.reader.Released(w, s.poll)
	barrier := s.crowdOf[barred[0]]
	skipped := ahead.Ends || ahead.Barrier.Known && s.placeAt(ahead.Barrier.Value) != barrier.Place
	var write wave.Optional[wave.Address]
	undecided := false
	for _, other := range barred {
		ahead := s.reader.Unbarred(other, s.poll)
		if write, undecided = ahead.Write, undecided || !ahead.Ends; write.Known {
			break
		}
	}
	// Nobody else can write a workgroup's own memory. Any other may be the host's to write, and the barrier innocent.
	if !write.Known && (s.poll.Space != wave.Local || !skipped || !undecided) || write.Known && s.poll.Lock {
		return nil
	}
	at := s.position(barrier.Place, barrier.PC)
	went := agreeing(len(spinning), "spins", "spin") + " before it"
	s.step = "Write the word before the barrier, or wait for it after. As it is, each side waits for the other."
	if skipped {
		went = "skipped it and " + agreeing(len(spinning), "spins", "spin")
		s.step = fmt.Sprintf("Move the barrier at %s out of the branch, so that every %s of the %s reaches it.", at, s.terms.WorkItem, s.terms.Workgroup)
	}
	if write.Known {
		s.note("Past the barrier, a waiting %s would write %s at %s.", s.terms.Wave, s.word, s.position(s.placeBeside(write.Value), write.Value))
	}
	s.blamed = w
	return &Cause{Kind: SplitBarrier, Place: barrier.Place, Description: fmt.Sprintf("in %s %v, %s %s at the barrier at %s for %s, which %s on %s",
		s.terms.Workgroup, w.Workgroup.Position, s.listWaves(barred), agreeing(len(barred), "waits", "wait"), at, s.listWaves(spinning), went, s.word)}
}

// listWaves names some waves of one workgroup: "waves 0-1".
func (q *inquiry) listWaves(waves []*wave.Wave) string {
	var numbers []int
	for _, w := range waves {
		if !w.Index.Known {
			return terminal.Count(len(waves), q.terms.Wave)
		}
		numbers = append(numbers, w.Index.Value)
	}
	slices.Sort(numbers)
	return agreeing(len(waves), q.terms.Wave, q.terms.Wave+"s") + " " + terminal.Ranges(numbers)
}
