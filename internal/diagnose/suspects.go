package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// setReportedPage takes the address of a page fault from outside the snapshot. Of
// several pages, which may be other processes', it is the nearest to this one's buffers.
func (q *inquiry) setReportedPage() {
	if len(q.options.FaultPages) == 0 {
		return
	}
	gap := func(page FaultPage) uint64 {
		least := uint64(math.MaxUint64)
		for _, queue := range q.snapshot.Queues {
			for _, d := range recentDispatches(queue) {
				if _, gap, found := q.nearestArgument(d, page.Address); found {
					least = min(least, gap)
				}
			}
		}
		return least
	}
	page := slices.MinFunc(q.options.FaultPages, func(a, b FaultPage) int { return cmp.Compare(gap(a), gap(b)) })
	q.verdict.FaultAddress = wave.Known(page.Address &^ (finding.PageSize - 1))
	q.note("The address is that of the page that %s reported.", page.Source)
}

// placeByPage gives a memory fault whose instruction is known, and whose address is not, a page that its own driver reported.
func (q *inquiry) placeByPage() {
	v := q.verdict
	if v.Fault != wave.MemoryViolation || v.FaultAddress.Known || !v.FaultPC.Known || len(q.options.FaultPages) == 0 || q.advice().LogsNamePages || q.agent == nil {
		return
	}
	q.setReportedPage()
	page := v.FaultAddress.Value
	region := q.atlasFor(q.agent).faultedRegion(page)
	if region.Kind == UnknownRegion {
		region = Region{Kind: UnmappedRegion, Description: "memory that the GPU cannot reach"}
	}
	// A pointer into that page is a better address than the page's start.
	if q.dispatch != nil {
		if p, ok := q.launchOf(q.dispatch).pointerAt(q.traced); ok && p.value-page < finding.PageSize {
			page = p.value
		}
	}
	q.setAddress(region, page, q.traced)
}

// recentDispatches lists those of a queue that can have had a wave a moment ago: the
// ones in flight, the next in line, and the last to finish.
func recentDispatches(queue *wave.Queue) (recent []*wave.Dispatch) {
	first := slices.IndexFunc(queue.Dispatches, func(d *wave.Dispatch) bool { return d.State != wave.Finished })
	if first < 0 {
		first = len(queue.Dispatches)
	}
	for i, d := range queue.Dispatches[first:min(len(queue.Dispatches), first+dispatchesPerQueue)] {
		if i == 0 || d.State == wave.Running {
			recent = append(recent, d)
		}
	}
	if first > 0 {
		recent = append(recent, queue.Dispatches[first-1])
	}
	return recent
}

// nearestArgument returns the pointer of a dispatch that an address most likely belongs to, and how far outside its block that is.
func (q *inquiry) nearestArgument(d *wave.Dispatch, addr wave.Address) (p pointer, gap uint64, found bool) {
	atlas := q.atlasFor(d.Queue.Agent)
	if p, found = atlas.nearest(q.launchOf(d).pointers, addr); !found {
		return p, 0, false
	}
	if mapping := atlas.region(p.value).Mapping; mapping != nil {
		return p, outside(*mapping, addr), true
	}
	return p, distance(p.value, addr), true
}

// findSuspects lists the dispatches that may have caused a fault that no wave shows, the most suspect first.
func (q *inquiry) findSuspects(r wave.Report, crowds []*crowd) {
	const most = 4
	type ranked struct {
		Suspect
		gap uint64
	}
	v := q.verdict
	var all []ranked
	for _, queue := range q.snapshot.Queues {
		if r.Queue != nil && r.Queue != queue || r.Agent != nil && r.Agent != queue.Agent {
			continue
		}
		for _, d := range recentDispatches(queue) {
			if q.onlyWaits(d, crowds) {
				continue
			}
			s := ranked{Suspect{GPU: queue.Agent.ID, Queue: queue.ID, Packet: d.ID, State: d.State, Kernel: Text(q.table.KernelName(d))}, math.MaxUint64}
			if addr, known := v.FaultAddress.Get(); known {
				if p, gap, found := q.nearestArgument(d, addr); found {
					s.gap, s.Origin = gap, &Origin{Argument: p.name, Offset: int64(addr - p.value), Description: q.atlasFor(queue.Agent).placeAgainst(p, addr)}
				}
			}
			all = append(all, s)
		}
	}
	finished := func(s ranked) int { return slices.Index([]bool{false, true}, s.State == wave.Finished) }
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.gap, b.gap), finished(a)-finished(b)) })
	for _, s := range all[:min(len(all), most)] {
		v.Suspects = append(v.Suspects, s.Suspect)
	}
}

// onlyWaits reports whether a dispatch has waves, and all of them poll or wait at a barrier. Those store nothing.
func (q *inquiry) onlyWaits(d *wave.Dispatch, crowds []*crowd) (waits bool) {
	for _, c := range crowds {
		for _, s := range c.sites {
			if own, _ := q.dispatchOf(s.samples[0]); own != d {
				continue
			}
			if waits = s.activity == Spinning || s.activity == AtBarrier; !waits {
				return false
			}
		}
	}
	return waits
}

func (q *inquiry) pagePhrase() string {
	if page, known := q.verdict.FaultAddress.Get(); known {
		return " at " + page.String()
	}
	return ""
}

func (q *inquiry) suspectsPhrase() string {
	suspects := q.verdict.Suspects
	var names []string
	for _, s := range suspects {
		if name := kernelPhrase(s.Kernel); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	switch {
	case len(suspects) == 0:
		return ""
	case suspects[0].Origin != nil:
		return fmt.Sprintf(" The first suspect is %s, whose argument `%s` is nearest to the page.", names[0], suspects[0].Origin.Argument)
	case len(names) == 1:
		return fmt.Sprintf(" The suspect is %s.", names[0])
	}
	return fmt.Sprintf(" The suspects are %s.", strings.Join(names, ", "))
}

func (q *inquiry) lostWaveStep() string {
	v := q.verdict
	switch {
	case !v.FaultAddress.Known && q.advice().LogsNamePages:
		return "Add --log with the job's error output or the kernel's log. It names the page, which tells the suspects apart."
	case len(v.Suspects) == 0:
		return "Look for a copy or memset with a bad pointer or size. The kernel's log names the unit that faulted: `dmesg | gpucore log -`."
	case v.Suspects[0].Origin != nil:
		return fmt.Sprintf("Check the last stores of %s, and the index that they add to `%s`.", kernelPhrase(v.Suspects[0].Kernel), v.Suspects[0].Origin.Argument)
	}
	return "Check the last stores of each suspect, and the job's copies. To tell them apart, run again with " + q.advice().Synchronous + "."
}
