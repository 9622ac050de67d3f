package diagnose

import (
	"fmt"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// gridBarrier finds a barrier across workgroups at which all that are on the GPU have arrived, and says where the rest are.
func (s *standstill) gridBarrier() *Cause {
	d, own := s.poll.Wave.Dispatch, s.poll.Wave.Workgroup.Position
	if s.poll.Space != wave.Global || s.poll.Lock || d == nil || !own.Known || s.snapshot.Incomplete {
		return nil
	}
	resident := map[wave.Dim3]bool{}
	for _, w := range s.dispatchWaves() {
		if !w.Workgroup.Position.Known {
			return nil
		}
		resident[w.Workgroup.Position.Value] = true
	}
	arrival := s.reader.Arrival(own.Value, s.poll)
	if len(resident) == 0 || !arrival.Counter.Known {
		return nil
	}
	// Each wave that polls may have counted itself, or one for each workgroup.
	count, err := wave.ReadUint32(s.snapshot.Memory, arrival.Counter.Value)
	if arrival.Counter.Value == s.poll.Address && s.poll.Value.Known {
		count, err = uint32(s.poll.Value.Value), nil
	}
	each := arrival.Step * uint64(max(len(s.spinning)/len(resident), 1))
	counts := workgroupsOf(d)
	here, all := uint64(len(resident)), counts.Volume()
	if err != nil || uint64(count) < here*each {
		return nil
	}
	firstRound, groups := uint64(count) == here*each, func(n uint64) string { return terminal.Count(int(n), s.terms.Workgroup) }
	cause := &Cause{Place: s.loop.Place, Workgroups: &Residency{Launched: all, Resident: here}}
	switch missing, found := firstMissing(counts, resident); {
	case !found:
		awaited, known := s.poll.Awaited.Get()
		if !known || arrival.Counter.Value != s.poll.Address || uint64(count)%(all*each) != 0 {
			return nil
		}
		cause.Kind = BarrierCount
		cause.Description = fmt.Sprintf("a grid-wide barrier waits for %s to reach %d, but all %s have arrived and made it %d", s.word, awaited, groups(all), count)
		s.step = fmt.Sprintf("Make the number that the barrier waits for that of the %ss launched, and check what the counter starts from.", s.terms.Workgroup)
	case s.reader.Arrival(missing, s.poll).Ends:
		cause.Kind = BarrierLeft
		cause.Description = fmt.Sprintf("a grid-wide barrier has %s of %s; the rest, such as %v, ended without coming to it", terminal.Number(int(here)), groups(all), missing)
		s.step = fmt.Sprintf("Have every %s arrive at the barrier before it returns, or count only those that do.", s.terms.Workgroup)
	case firstRound && s.reader.Arrival(missing, s.poll).Counter == arrival.Counter:
		cause.Kind, cause.Workgroups.NeverStarted = GridTooLarge, wave.Known(all-here)
		cause.Description = fmt.Sprintf("a grid-wide barrier needs all %s at once, but only %s are resident, and %s never started",
			groups(all), terminal.Number(int(here)), terminal.Number(int(all-here)))
		s.note("Each %s counts itself in as it arrives, and only those on the GPU have.", s.terms.Workgroup)
		s.step = fmt.Sprintf("Launch no more than the %s that fit, and loop over the work. A cooperative launch refuses a grid that is too large.", groups(here))
	default:
		return nil
	}
	return cause
}

// workgroupsOf returns how many a dispatch has along each axis.
func workgroupsOf(d *wave.Dispatch) (counts wave.Dim3) {
	if d.Workgroups != counts {
		return d.Workgroups
	}
	for axis, size := range d.WorkgroupSize {
		counts[axis] = uint32((uint64(d.Grid[axis]) + uint64(size) - 1) / uint64(max(size, 1)))
	}
	return counts
}

// firstMissing returns the first workgroup, in the order of launching, that is not resident.
func firstMissing(counts wave.Dim3, resident map[wave.Dim3]bool) (wave.Dim3, bool) {
	x, y := uint64(counts[0]), uint64(counts[1])
	for n := range counts.Volume() {
		if position := (wave.Dim3{uint32(n % x), uint32(n / x % y), uint32(n / x / y)}); !resident[position] {
			return position, true
		}
	}
	return wave.Dim3{}, false
}
