package flight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
)

// Explain says what the dumps of one job show, one for each rank. It returns nil if no rank waits and none is missing.
func Explain(dumps []*Dump) *answer.Answer {
	if len(dumps) == 0 {
		return nil
	}
	j := newJob(dumps)
	if a := j.mismatch(); a != nil {
		return a
	}
	j.findWaits()
	if len(j.waits) == 0 {
		return j.gap()
	}
	old := j.outdated()
	var a *answer.Answer
	// Once some files are known to be older than others, a rank that seems late may only have been dumped early.
	if len(old) == 0 {
		a = j.stragglers()
	} else {
		a = &answer.Answer{Confidence: answer.Guess, Summary: "The flight records are from different moments, between which the job went on",
			Evidence: []string{fmt.Sprintf("Others finished collectives that %s had yet to enter.", answer.Ranks(slices.Sorted(maps.Keys(old))))},
			Advice:   "If the job has stopped, dump all ranks again."}
	}
	for _, next := range []func() *answer.Answer{j.fileless, j.unlisted, j.unstarted, j.stuckInside, j.circle} {
		if a == nil {
			a = next()
		}
	}
	a.Waits = j.listWaits(a.Culprits)
	return a
}

// listWaits puts the waits for the culprits first, then the waits for those who wait there, and so on.
func (j *job) listWaits(culprits []int) []answer.Wait {
	waitersOf, distance := map[int][]*wait{}, map[*wait]int{}
	for _, w := range j.waits {
		for _, rank := range w.blockers() {
			waitersOf[rank] = append(waitersOf[rank], w)
		}
		distance[w] = len(j.waits) + 1
	}
	for front, steps := culprits, 0; len(front) > 0; steps++ {
		var next []int
		for _, rank := range front {
			for _, w := range waitersOf[rank] {
				if distance[w] > steps {
					distance[w], next = steps, append(next, w.ranks...)
				}
			}
		}
		front = next
	}
	var waits []answer.Wait
	for _, w := range slices.SortedStableFunc(slices.Values(j.waits), func(a, b *wait) int {
		return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(len(b.ranks), len(a.ranks)))
	}) {
		innocent := slices.DeleteFunc(slices.Clone(w.ranks), func(rank int) bool { _, found := slices.BinarySearch(culprits, rank); return found })
		if len(innocent) > 0 {
			waits = append(waits, answer.Wait{Ranks: innocent, In: describe(w.group, w.call), For: w.blockers()})
		}
	}
	return waits
}

// stragglers names the ranks that others wait for and that wait for nobody.
func (j *job) stragglers() *answer.Answer {
	behind, missed := j.leftBehind(), map[int]*wait{}
	for _, w := range j.waits {
		for _, rank := range w.absent {
			// The largest wait is the one to name, and a collective says more than a transfer.
			if first := missed[rank]; j.waitOf[rank] == nil && (first == nil || len(w.ranks) > len(first.ranks)) {
				missed[rank] = w
			}
		}
	}
	late, stopped := slices.Sorted(maps.Keys(missed)), slices.Sorted(maps.Keys(behind))
	if len(late)+len(stopped) == 0 {
		return nil
	}
	a := &answer.Answer{Culprits: answer.Set(slices.Concat(late, stopped)), Confidence: answer.Likely}
	var claims []string
	if len(stopped) > 0 {
		p := behind[stopped[0]]
		claims = append(claims, fmt.Sprintf("%s entered %s and never finished it, though the others did", answer.Ranks(stopped), oneOf(stopped, describe(p.group, p.call), func(rank int) bool {
			return behind[rank].group == p.group && behind[rank].call.Number == p.call.Number
		})))
		a.Evidence = append(a.Evidence, fmt.Sprintf("The GPU work of %s stopped being reported, as after a GPU error.", answer.Ranks(stopped)))
		a.Advice = "Read those ranks' own output, and the kernel's log of their hosts."
	}
	if len(late) > 0 {
		w := missed[late[0]]
		claims = append(claims, fmt.Sprintf("%s never arrived at %s", answer.Ranks(late), oneOf(late, describe(w.group, w.call), func(rank int) bool { return missed[rank] == w })))
		a.Evidence = append(a.Evidence, j.lastSeen(late))
		if len(stopped) == 0 {
			judgeLateness(a, w)
		}
	}
	if missing := j.missing(); len(missing) > 0 {
		a.Evidence = append(a.Evidence, fmt.Sprintf("There is no readable file from %s, which may be at fault too.", answer.Ranks(missing)))
	}
	a.Summary = strings.Join(claims, "; ")
	return a
}

// oneOf describes the call of the first of ranks, and says so if it is not that of all.
func oneOf(ranks []int, call string, same func(rank int) bool) string {
	if slices.ContainsFunc(ranks, func(rank int) bool { return !same(rank) }) {
		return fmt.Sprintf("a collective (for rank %d, %s)", ranks[0], call)
	}
	return call
}

func judgeLateness(a *answer.Answer, w *wait) {
	a.Advice = "See what the late rank does instead: gpudbg snapshot --job, while the job hangs, gives its Python line."
	// In a healthy job, some rank is always a moment behind.
	if w.call.Timeout > 0 && w.call.Waited < time.Second || w.call.copied() && w.call.State == Ended {
		a.Confidence = answer.Guess
	}
	a.IfTimedOut = answer.FixProgram
	switch {
	case w.call.copied():
		a.Evidence = append(a.Evidence, "These files are copies or were written late, so they do not show whether the others timed out.")
	case w.call.overdue():
		a.Action = answer.FixProgram
	case w.call.Timeout > 0:
		a.Evidence = append(a.Evidence, fmt.Sprintf("The others had waited %s of a timeout of %s, so it may only be slow, as when it saves a checkpoint.",
			w.call.Waited.Round(time.Second), w.call.Timeout))
	}
}

func (j *job) lastSeen(late []int) string {
	text := fmt.Sprintf("No collective of %s is unfinished, so the delay is on the CPU", answer.Ranks(late))
	_, newest := j.positions()
	if p, ok := newest[late[0]]; ok {
		text += fmt.Sprintf(". The last call of rank %d was %s", late[0], describe(p.group, p.call))
	}
	return text + "."
}

// missing returns the ranks without a file that someone waits for.
func (j *job) missing() (ranks []int) {
	seen := map[int]bool{}
	for _, w := range j.waits {
		for _, rank := range w.fileless {
			if !seen[rank] {
				seen[rank], ranks = true, append(ranks, rank)
			}
		}
	}
	return answer.Set(ranks)
}

// few reports whether so many ranks are more likely dead than their files are left on other hosts.
func (j *job) few(missing []int) bool { return len(missing) <= max(1, len(j.ranks)/3) }

const killedAdvice = "Read that rank's own output, and its host's kernel log: a process that is killed or crashes writes no dump."

func (j *job) fileless() *answer.Answer {
	missing := j.missing()
	if len(missing) == 0 {
		return nil
	}
	w := j.waits[slices.IndexFunc(j.waits, func(w *wait) bool { return len(w.fileless) > 0 })]
	if !j.few(missing) {
		return &answer.Answer{Confidence: answer.Guess, Advice: "Gather the files of every host, and run this again.",
			Summary:  fmt.Sprintf("%s %s in %s, but too many files are missing to say for whom", answer.Ranks(w.ranks), answer.Verb(w.ranks, "waits", "wait"), describe(w.group, w.call)),
			Evidence: []string{fmt.Sprintf("There is no file from %s.", answer.Ranks(missing))}}
	}
	return &answer.Answer{Culprits: missing, Confidence: answer.Likely, Advice: killedAdvice,
		Summary:  fmt.Sprintf("No file from %s, for which the others wait in %s", answer.Ranks(missing), describe(w.group, w.call)),
		Evidence: []string{"Every rank that left a file has arrived, or waits for one that has not."}}
}

// gaps returns the numbers below the highest rank that have no file.
func (j *job) gaps() (ranks []int) {
	for rank := range j.ranks[len(j.ranks)-1] {
		if j.dumps[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// gap covers gloo, whose calls end at once when a peer dies, and then look as if they had succeeded.
func (j *job) gap() *answer.Answer {
	_, newest := j.positions()
	missing, last := j.gaps(), newest[j.ranks[0]]
	if len(missing) == 0 || !j.few(missing) || len(j.ranks) < 2 || last.call == nil || last.call.State != Ended {
		return nil
	}
	return &answer.Answer{Culprits: missing, Confidence: answer.Guess, Advice: killedAdvice,
		Summary:  fmt.Sprintf("No file from %s; the others got as far as %s", answer.Ranks(missing), describe(last.group, last.call)),
		Evidence: []string{"gloo ends a call when a peer dies, and does not record that it failed."}}
}

// selfContained returns the first wait that no known rank holds up.
func (j *job) selfContained() *wait {
	for _, w := range j.waits {
		if len(w.blockers()) == 0 {
			return w
		}
	}
	return nil
}

// unlisted covers gloo, which lists no members, so that one who has yet to make a group's first call is not known to belong.
func (j *job) unlisted() *answer.Answer {
	w := j.selfContained()
	if w == nil || w.group.listed || w.group.isWorld() {
		return nil
	}
	suspects := slices.DeleteFunc(slices.Concat(j.ranks, j.gaps()), func(rank int) bool { return j.waitOf[rank] != nil || w.group.views[rank] != nil })
	if len(suspects) != 1 {
		return nil
	}
	w.absent = suspects
	a := &answer.Answer{Culprits: suspects, Confidence: answer.Likely,
		Summary:  fmt.Sprintf("%s never arrived at %s", answer.Ranks(suspects), describe(w.group, w.call)),
		Evidence: []string{"The dumps do not list that group's members, but this is the only rank that waits for nobody.", j.lastSeen(suspects)}}
	judgeLateness(a, w)
	return a
}

// unstarted names the ranks whose GPU has not got to a collective that the others' GPUs have.
func (j *job) unstarted() *answer.Answer {
	for _, w := range j.waits {
		queued := slices.DeleteFunc(slices.Clone(w.ranks), func(rank int) bool {
			return slices.ContainsFunc(w.group.views[rank].Calls, func(c Call) bool { return c.State == Started })
		})
		if len(w.blockers()) == 0 && len(queued) > 0 && len(queued) < len(w.ranks) {
			w.absent = queued
			return &answer.Answer{Culprits: queued, Confidence: answer.Likely,
				Summary:  fmt.Sprintf("The GPU of %s never started %s", answer.Ranks(queued), describe(w.group, w.call)),
				Evidence: []string{"Every rank made the call, and the others' GPUs started it. So an earlier kernel on that GPU has not ended."},
				Advice:   "While the job hangs, gpudbg snapshot on that rank names the kernel."}
		}
	}
	return nil
}

func (j *job) stuckInside() *answer.Answer {
	w := j.selfContained()
	if w == nil {
		return nil
	}
	a := &answer.Answer{Confidence: answer.Guess,
		Summary:  fmt.Sprintf("%s entered %s and %s stuck in it", answer.Ranks(w.ranks), describe(w.group, w.call), answer.Verb(w.ranks, "is", "are")),
		Evidence: []string{"No rank is missing from it and the calls agree, which leaves the network, a GPU, or a kernel queued before it."},
		Advice:   "Add the job's output, with NCCL_DEBUG=WARN, and the hosts' kernel logs."}
	if !w.group.listed {
		a.Evidence = append(a.Evidence, fmt.Sprintf("The dumps list no members, so a rank above %d that left no file would go unseen.", j.ranks[len(j.ranks)-1]))
	}
	if !w.call.overdue() && w.call.Timeout > 0 {
		a.Summary = fmt.Sprintf("%s %s been in %s for %s, which may be no hang", answer.Ranks(w.ranks), answer.Verb(w.ranks, "has", "have"),
			describe(w.group, w.call), w.call.Waited.Round(time.Second))
	}
	return a
}

// circle is what remains: every wait is for a rank that waits itself.
func (j *job) circle() *answer.Answer {
	var path []*wait
	place := map[*wait]int{}
	w := j.waits[0]
	for w != nil && place[w] == 0 {
		path = append(path, w)
		place[w] = len(path)
		var next *wait
		for _, rank := range w.blockers() {
			next = cmp.Or(next, j.waitOf[rank])
		}
		w = next
	}
	ring := path[max(place[w], 1)-1:]
	slices.SortStableFunc(ring, func(a, b *wait) int { return cmp.Compare(len(a.ranks), len(b.ranks)) })
	smallest, largest := ring[0], ring[len(ring)-1]
	a := &answer.Answer{Confidence: answer.Likely, Action: answer.FixProgram,
		Summary: fmt.Sprintf("Deadlock: %s arrived at %s, but %s at %s", answer.Ranks(smallest.ranks), describe(smallest.group, smallest.call),
			answer.Ranks(largest.ranks), describe(largest.group, largest.call)),
		Evidence: []string{fmt.Sprintf("%s wait for each other in a circle.", terminal.Count(len(ring), "call"))},
		Advice:   "Make all ranks call the collectives of different groups, and their sends and receives, in one order."}
	if len(ring) > 1 && len(smallest.ranks) < len(ring[1].ranks) {
		a.Culprits = smallest.ranks
	}
	return a
}
