package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// wavesForecast bounds the spinning waves that are run on, as each loads its registers.
const wavesForecast = 32

// oddFirst returns the spinning waves that are worth running on. One with lanes that have gone
// ahead has an exec mask of its own, so the rarest masks come first.
func (s *standstill) oddFirst() []*wave.Wave {
	alike := map[wave.LaneMask]int{}
	for _, w := range s.spinning {
		alike[w.Exec]++
	}
	waves := slices.Clone(s.spinning)
	slices.SortStableFunc(waves, func(a, b *wave.Wave) int { return cmp.Compare(alike[a.Exec], alike[b.Exec]) })
	// Without a parted wave, a few show what all would do.
	const few = 4
	if len(alike) == 1 && waves[0].Exec.Count() == 1 {
		return waves[:min(len(waves), few)]
	}
	return waves[:min(len(waves), wavesForecast)]
}

// parkedLanes finds lanes that would end the spin, but cannot run until their own wave's other lanes have.
func (s *standstill) parkedLanes() *Cause {
	for _, w := range s.oddFirst() {
		ahead := s.reader.Released(w, s.poll)
		if ahead.Parked == 0 {
			continue
		}
		parked, spinning, n := finding.LaneList(ahead.Parked), finding.LaneList(ahead.Spinning), ahead.Parked.Count()
		write := s.position(s.placeBeside(ahead.Write.Value), ahead.Write.Value)
		cause := &Cause{Kind: ParkedLanes, Place: s.placeBeside(ahead.Write.Value), Lanes: slices.Collect(ahead.Parked.All())}
		if s.blamed = w; s.poll.Lock {
			cause.Description = fmt.Sprintf("%s of %s %s the lock, but %s masked off while %s of the same %s %s for it",
				parked, s.nameWave(w), agreeing(n, "holds", "hold"), agreeing(n, "is", "are"), spinning, s.terms.Wave, agreeing(ahead.Spinning.Count(), "waits", "wait"))
			s.step = fmt.Sprintf("Let one lane of each %s take the lock, or do the work and the release inside the retry loop, in the branch where the lock was won.", s.terms.Wave)
		} else {
			cause.Description = fmt.Sprintf("%s of %s would write %s, but %s masked off while %s of the same %s %s for that",
				parked, s.nameWave(w), s.word, agreeing(n, "is", "are"), spinning, s.terms.Wave, agreeing(ahead.Spinning.Count(), "waits", "wait"))
			s.step = fmt.Sprintf("Lanes of one %s must not wait for each other in a loop. Do the write before it, or put writer and readers in different %[1]ss.", s.terms.Wave)
		}
		s.note("Once the loop ended, %s would write %s at %s, with a value that ends it.", parked, s.word, write)
		return cause
	}
	return nil
}

// leakedLock finds a lock that is taken, while every wave that could release it is still trying to take it.
func (s *standstill) leakedLock() *Cause {
	if !s.poll.Lock || !s.poll.Value.Known || len(s.loop.Polls) > 1 || s.dispatchWaves() == nil {
		return nil
	}
	for _, w := range s.snapshot.Waves {
		// The holder may be any wave that is elsewhere, but for one at a barrier whose workgroup's own lock-taker spins.
		if s.crowdOf[w] != s.loop && (s.crowdOf[w].Activity != AtBarrier || !slices.ContainsFunc(w.Workgroup.Waves, func(o *wave.Wave) bool { return s.crowdOf[o] == s.loop })) {
			if s.poll.Space != wave.Local || w.Workgroup == s.poll.Wave.Workgroup {
				return nil
			}
		}
	}
	// Where a wave's lanes compete, one of them may hold it unseen.
	if slices.ContainsFunc(s.oddFirst(), func(w *wave.Wave) bool { return s.reader.Released(w, s.poll).Spinning.Count() != 1 }) {
		return nil
	}
	s.step = "Look for a way out of the critical section that skips the release, such as an early return, and check that the lock starts out free."
	return &Cause{Kind: LeakedLock, Place: s.loop.Place, Description: fmt.Sprintf(
		"%s is a lock that is taken, but no %s is past the loop to release it: its holder has left, or it was never free", s.word, s.terms.Wave)}
}
