package triage

import (
	"fmt"
	"slices"
	"time"

	"gpudbg/internal/job/gpulog"
)

// day is more than any two time zones and a collective's timeout put between the failures of one job.
const day = 24 * time.Hour

// hasOwnTime reports whether the time was recorded with the failure. Copying changes a file's.
func (f *Failure) hasOwnTime() bool { return f.Time.Known && f.TimeFrom != FileTime }

// splitHistory sets apart the drivers' lines from days on which no dump or job's log
// shows a failure, as a kernel's log goes back to the boot. failures is in order of time.
func splitHistory(failures []*Failure) (current, history []*Failure) {
	var times []time.Time
	for _, f := range failures {
		if f.Evidence != FromDriver && f.hasOwnTime() {
			times = append(times, f.Time.Value)
		}
	}
	for _, f := range failures {
		next, _ := slices.BinarySearchFunc(times, f.Time.Value.Add(-day), time.Time.Compare)
		near := next < len(times) && times[next].Sub(f.Time.Value) <= day
		if f.Evidence == FromDriver && f.hasOwnTime() && len(times) > 0 && !near {
			history = append(history, f)
		} else {
			current = append(current, f)
		}
	}
	return current, history
}

func brokenAtAnotherTime(history []*Failure) []Finding {
	parts, groups := groupByPart(history, brokenPartOf)
	var all []Finding
	for _, part := range parts {
		first := groups[part][0]
		text := fmt.Sprintf("%s had an error on %s, over a day from the jobs' failures: %s", part, first.Time.Value.Format(time.DateOnly), first.Summary)
		all = append(all, about(PastHardwareFault, text, groups[part]...))
	}
	return all
}

// withoutRetold leaves out the drivers' lines that may tell of another of these faults, though nothing joins the two.
func withoutRetold(faults []*Failure) []*Failure {
	var kinds []*Failure
	for _, f := range faults {
		if f.Evidence != FromDriver && !slices.ContainsFunc(kinds, func(kind *Failure) bool { return kind.Fault == f.Fault }) {
			kinds = append(kinds, f)
		}
	}
	return slices.DeleteFunc(slices.Clone(faults), func(f *Failure) bool {
		return f.Evidence == FromDriver && f.Role != Broken && slices.ContainsFunc(kinds, func(kind *Failure) bool { return related(kind.Fault, f.Fault) })
	})
}

// couldWaitFor reports whether the times allow that anyone was waiting when the fault came.
func couldWaitFor(waiting []*Failure, fault *Failure) bool {
	const clockError = time.Minute
	return !fault.hasOwnTime() || slices.ContainsFunc(waiting, func(f *Failure) bool {
		later := f.Time.Value.Sub(fault.Time.Value)
		gaveUpBefore := f.Fault == gpulog.CollectiveTimeout && later < -clockError
		return !f.hasOwnTime() || later.Abs() <= day && !gaveUpBefore
	})
}
