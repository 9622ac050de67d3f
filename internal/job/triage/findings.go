package triage

import (
	"fmt"
	"slices"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
)

// fewest is how many processes it takes before one of them can stand out.
const fewest = 4

// findings lists what stands out, the most telling first.
func findings(r *Report) []Finding {
	current, history := splitHistory(r.Failures)
	faults, waiting := faultsAndWaits(current)
	processes := withoutRetold(faults)
	silent := silentRanks(faults, waiting)
	all := slices.Concat(culprits(processes, waiting, silent), brokenGPUs(faults))
	first, odd := earliest(faults), oddOne(r, processes, waiting)
	if len(faults) > 0 && faults[0].TimeFrom == FileTime {
		// Copying changes a file's time, so that is the weaker lead.
		first, odd = odd, first
	}
	return append([]Finding{}, slices.Concat(all, silent, first, odd, suspects(r.Failures), widespread(r.Buckets), brokenAtAnotherTime(history))...)
}

func faultsAndWaits(failures []*Failure) (faults, waiting []*Failure) {
	// A reset makes every process on the GPU report a hang, so beside a real fault those are victims.
	hangsAreVictims := slices.ContainsFunc(failures, func(f *Failure) bool { return f.Role.isFault() && f.Fault != gpulog.Hang })
	for _, f := range failures {
		if f.Role == Waiting || f.Fault == gpulog.Hang && hangsAreVictims {
			waiting = append(waiting, f)
		} else if f.Role.isFault() {
			faults = append(faults, f)
		}
	}
	return faults, waiting
}

func about(kind FindingKind, text string, failures ...*Failure) Finding {
	finding := Finding{Kind: kind, Text: capitalised(text), Ranks: ranksOf(failures)}
	signatures := map[string]bool{}
	for i, f := range failures {
		signatures[f.Signature] = true
		if i == 0 {
			finding.Host, finding.GPU = f.Host, f.GPU
		}
		if finding.Host != f.Host {
			finding.Host, finding.GPU = "", ""
		} else if finding.GPU != f.GPU {
			finding.GPU = ""
		}
	}
	finding.Signatures = sortedKeys(signatures)
	return finding
}

func oneSignature(failures []*Failure) bool {
	return !slices.ContainsFunc(failures, func(f *Failure) bool { return f.Signature != failures[0].Signature })
}

// others counts the processes among failures that are not of the ranks given.
func others(failures []*Failure, except []int) int {
	count, seen := 0, map[int]bool{}
	for _, rank := range except {
		seen[rank] = true
	}
	for _, f := range failures {
		if !f.Rank.Known || !seen[f.Rank.Value] {
			count++
		}
		if f.Rank.Known {
			seen[f.Rank.Value] = true
		}
	}
	return count
}

// whoAll names the processes of several failures. One that two logs tell of is still one.
func whoAll(failures []*Failure) string {
	switch ranks, count := ranksOf(failures), others(failures, nil); count {
	case 1:
		return failures[0].who()
	case len(ranks):
		return answer.Ranks(ranks)
	default:
		return fmt.Sprint(count, " processes")
	}
}

// culprits names those that faulted, if they did so in one way and more than they waited.
func culprits(faults, waiting []*Failure, silent []Finding) []Finding {
	ranks := ranksOf(faults)
	waiters := others(waiting, ranks)
	count := others(faults, nil)
	if count == 0 || waiters < count || !oneSignature(faults) || !couldWaitFor(waiting, faults[0]) {
		return nil
	}
	who := whoAll(faults)
	switch {
	case count > 1 || len(silent) == 0:
	case len(silent[0].Ranks) == 1:
		who += fmt.Sprintf(", probably rank %d,", silent[0].Ranks[0])
	default:
		// A launcher such as torchrun ends a host's other ranks before they can time out.
		who += fmt.Sprintf(", probably one of ranks %s,", terminal.Ranges(silent[0].Ranks))
	}
	text := fmt.Sprintf("%s failed while %s waited: %s", who, terminal.Count(waiters, "other"), slices.MinFunc(faults, byWorth).Summary)
	return []Finding{about(Culprit, text, faults...)}
}

// earliest names the first fault, if the times or the order of one log show which that is.
func earliest(faults []*Failure) []Finding {
	if len(faults) < 2 {
		return nil
	}
	first, next := faults[0], faults[1]
	untimed := len(only(faults, func(f *Failure) bool { return !f.Time.Known }))
	var basis string
	switch {
	case !slices.ContainsFunc(faults, func(f *Failure) bool { return f.Line == 0 || f.Inputs[0] != first.Inputs[0] }) &&
		(untimed > 0 || tied(first, next)):
		first, basis = slices.MinFunc(faults, byPlace), "by the order of the log"
	case !next.Time.Known || tied(first, next):
		return nil
	default:
		lead := next.Time.Value.Sub(first.Time.Value)
		// Files that were copied or unpacked together are moments apart, in no telling order.
		if lead < time.Second && (first.TimeFrom == FileTime || next.TimeFrom == FileTime) {
			return nil
		}
		basis = fmt.Sprintf("%s before the next by the %s", roundedDuration(lead), first.TimeFrom)
		if next.TimeFrom != first.TimeFrom {
			basis += fmt.Sprintf(" and the other's %s", next.TimeFrom)
		}
		if untimed > 0 {
			basis += fmt.Sprintf(", leaving aside %d without a time", untimed)
		}
	}
	return []Finding{about(Earliest, fmt.Sprintf("%s failed first, %s: %s", first.who(), basis, first.Summary), first)}
}

// tied reports whether the times leave the order open. One in whole seconds may be anywhere in its second.
func tied(first, next *Failure) bool {
	lead := next.Time.Value.Sub(first.Time.Value)
	return lead == 0 || first.Time.Value.Nanosecond() == 0 && lead < time.Second
}

func roundedDuration(d time.Duration) string {
	if d >= 2*day {
		return terminal.Count(int(d/day), "day")
	}
	for _, unit := range []time.Duration{time.Second, time.Millisecond} {
		if d >= 10*unit {
			return d.Round(unit).String()
		}
	}
	return d.Round(time.Microsecond).String()
}

// oddOne names the only process that is alone in its way of failing or its place of waiting.
func oddOne(r *Report, faults, waiting []*Failure) []Finding {
	// Where some faulted, how the rest wait is of no interest.
	among := faults
	if len(faults) == 0 {
		among = waiting
	}
	if len(among) < fewest-1 || len(r.Failures) < fewest {
		return nil
	}
	type way struct {
		signature string
		step      int
	}
	for _, wayOf := range []func(*Failure) way{
		func(f *Failure) way { return way{signature: f.Signature} },
		func(f *Failure) way { return way{f.Signature, f.Step.Value} },
	} {
		counts := map[way]int{}
		for _, f := range among {
			counts[wayOf(f)]++
		}
		alone := only(among, func(f *Failure) bool { return counts[wayOf(f)] == 1 })
		// A folder of many unrelated bugs has no rule for one to be the exception to.
		if len(alone) != 1 || len(counts) > max(2, len(among)/fewest) {
			continue
		}
		odd := alone[0]
		text := fmt.Sprintf("%s differs from the other %d: %s", odd.who(), len(among)-1, odd.Summary)
		if odd.Step.Known {
			text += fmt.Sprint(" number ", odd.Step)
		}
		return []Finding{about(OddRank, text, odd)}
	}
	return nil
}

// silentRanks names the few ranks that are missing among those that waited.
func silentRanks(faults, waiting []*Failure) []Finding {
	ranks := ranksOf(waiting)
	if len(ranks) < fewest-1 || len(ranksOf(faults)) > 0 || len(ranks) < others(waiting, nil) {
		return nil
	}
	gaps := ranks[len(ranks)-1] + 1 - len(ranks)
	if gaps <= 0 || gaps > max(1, len(ranks)/7) || ranks[0] < 0 {
		return nil
	}
	var missing []int
	for rank := range ranks[len(ranks)-1] {
		if _, found := slices.BinarySearch(ranks, rank); !found {
			missing = append(missing, rank)
		}
	}
	text := fmt.Sprintf("No dump or message is marked as from %s %s, while the other %d waited", answer.Verb(missing, "rank", "ranks"), terminal.Ranges(missing), len(ranks))
	return []Finding{{Kind: SilentRank, Text: text, Ranks: missing, Signatures: []string{}}}
}

// fleetHeadline is the most telling finding, or else the largest bucket, where no one cause stands out.
func fleetHeadline(r *Report) string {
	switch {
	case len(r.Findings) > 0 && r.Findings[0].Kind != Widespread && r.Findings[0].Kind != PastHardwareFault:
		return r.Findings[0].Text
	case len(r.Buckets) == 1:
		return fmt.Sprintf("All %s are alike: %s", terminal.Count(len(r.Failures), "failure"), r.Buckets[0].Summary)
	}
	current, _ := splitHistory(r.Failures)
	faulted := map[string]bool{}
	for _, f := range current {
		faulted[f.Signature] = faulted[f.Signature] || f.Role.isFault()
	}
	bucket := r.Buckets[max(0, slices.IndexFunc(r.Buckets, func(b *Bucket) bool { return faulted[b.Signature] }))]
	which := terminal.Number(bucket.Count) + " of them"
	if bucket.Count == 1 {
		which = "among them " + bucket.best.who()
	}
	return fmt.Sprintf("%s of %d kinds, %s: %s", terminal.Count(len(r.Failures), "failure"), len(r.Buckets), which, bucket.Summary)
}
