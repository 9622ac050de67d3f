package triage

import (
	"cmp"
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// The causes that show only in how the ranks wait.

const lateAdvice = "See what the late rank does instead: gpudbg snapshot --job, while the job hangs, gives its Python line."

const moreEvidence = "Add the other ranks' output and flight records, or run gpudbg snapshot --job while it hangs."

// mismatch takes PyTorch's own word for it, or else compares the calls that timed out.
func (q *inquiry) mismatch() *ruling {
	reports := ofKind(q.waiting, producer.Mismatch)
	switch {
	case len(reports) > 0 && q.flight != nil && q.flight.Confidence == answer.Certain:
		return &ruling{Answer: *q.flight, causes: reports}
	case len(reports) > 0:
		found := &ruling{causes: reports, Answer: answer.Answer{Summary: reports[0].Summary, Confidence: answer.Certain, Action: answer.FixProgram}}
		// Ranks that were ended before they could report may be on the smaller side.
		if found.Culprits = smallerSide(reports); found.Culprits != nil && !q.inGroups(reports[0]) {
			found.Confidence = answer.Likely
		} else {
			found.Culprits = nil
		}
		return found
	case q.flight != nil && q.flight.Culprits != nil:
		return nil
	}
	timeouts := only(q.waiting, func(f *Failure) bool {
		return f.Clues.Op != "" && f.Step.Known && f.Rank.Known && !isTransfer(f.Clues.Op)
	})
	if len(timeouts) < 2 {
		return nil
	}
	first := slices.MinFunc(timeouts, func(a, b *Failure) int { return cmp.Compare(a.Step.Value, b.Step.Value) })
	timeouts = only(timeouts, func(f *Failure) bool { return f.Step == first.Step && !conflict(f.Clues.Group, first.Clues.Group) })
	camps := map[string][]*Failure{}
	for _, f := range timeouts {
		call := f.Clues.Op
		if slices.Contains([]string{"ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"}, call) && f.Clues.Elements > 0 {
			call += " of " + terminal.Count(f.Clues.Elements, "element")
		}
		camps[call] = append(camps[call], f)
	}
	calls := sortedKeys(camps)
	// Groups that only share a name or a number may well be at different calls.
	if len(calls) < 2 || len(ranksOf(timeouts)) < len(timeouts) || slices.ContainsFunc(timeouts, func(f *Failure) bool { return f.Clues.Scope == InGroup }) {
		return nil
	}
	slices.SortStableFunc(calls, func(a, b string) int { return cmp.Compare(len(camps[b]), len(camps[a])) })
	usual, odd := camps[calls[0]], camps[calls[1]]
	found := &ruling{causes: timeouts, Answer: answer.Answer{Confidence: answer.Likely, Action: answer.FixProgram}}
	found.Summary = fmt.Sprintf("Collective mismatch at number %d: %s timed out in %s, but %s in %s", odd[0].Step.Value, answer.Ranks(ranksOf(odd)), calls[1],
		answer.Ranks(ranksOf(usual)), calls[0])
	if len(calls) == 2 && len(usual) > len(odd) {
		found.Culprits = ranksOf(odd)
	}
	return found
}

// smallerSide returns the ranks whose call differs from that of all others, if those are more.
func smallerSide(reports []*Failure) []int {
	calls, sides := map[int]string{}, map[string][]int{}
	for _, f := range reports {
		for rank, call := range f.Clues.Calls {
			if conflict(calls[rank], call) {
				return nil
			}
			calls[rank] = call
		}
	}
	for rank, call := range calls {
		sides[call] = append(sides[call], rank)
	}
	for _, ranks := range sides {
		if len(sides) == 2 && 2*len(ranks) < len(calls) {
			return answer.Set(ranks)
		}
	}
	return nil
}

// inGroups reports whether the ranks that a report names may count within a group, as do those of a timeout in its log.
func (q *inquiry) inGroups(report *Failure) bool {
	return slices.ContainsFunc(q.waiting, func(f *Failure) bool { return f.Inputs[0] == report.Inputs[0] && f.Clues.Scope == InGroup })
}

// isTransfer reports whether the operation is numbered apart from collectives, and by each rank for itself.
func isTransfer(op string) bool { return op == "SEND" || op == "RECV" || op == "COALESCED" }

// network blames no rank, as either end of a link reports its errors.
func (q *inquiry) network() *ruling {
	reports := ofKind(q.waiting, producer.NetworkError)
	if len(reports) == 0 {
		return nil
	}
	first := reports[0]
	// Ranks that give up and exit leave their peers with such errors.
	if slices.ContainsFunc(ofKind(q.waiting, gpulog.CollectiveTimeout), func(f *Failure) bool { return f.Inputs[0] == first.Inputs[0] && f.Line < first.Line }) {
		return nil
	}
	found := &ruling{causes: reports, Answer: answer.Answer{Summary: first.Summary, Confidence: answer.Likely, Action: answer.CheckNetwork}}
	if hosts, _ := groupByPart(reports, hostOf); len(hosts) > 0 {
		var names []string
		for _, h := range hosts {
			names = append(names, string(h.host))
		}
		found.Evidence = []string{"Reported by " + nameRanges(names) + "."}
	}
	return found
}

// hungKernel blames the ranks whose dumps show a kernel of the program's own, while others wait in a collective.
func (q *inquiry) hungKernel() *ruling {
	own := only(q.waiting, func(f *Failure) bool {
		return f.Evidence == FromDump && f.Kernel != "" && !diagnose.IsCollective(f.Kernel)
	})
	if odd := q.finding(OddRank); odd != nil && len(own) == len(q.waiting) && !oneSignature(own) {
		found := &ruling{causes: only(own, func(f *Failure) bool { return f.Signature == odd.Signatures[0] }), blamed: true}
		found.Summary, found.Culprits, found.Confidence = odd.Text, odd.Ranks, answer.Guess
		return found
	}
	proven := only(own, func(f *Failure) bool { return f.Confidence == Text(answer.Certain) })
	// Many ranks in one kernel may be waiting there, in a collective of the program's own, for one whose GPU is idle.
	idle := only(q.waiting, func(f *Failure) bool { return f.Evidence == FromDump && f.Kernel == "" })
	outnumbered := 2*len(own) <= len(q.waiting)-len(idle)
	if len(own) == 0 || !outnumbered && (len(proven) < len(own) || len(idle) > 0 || q.stacks != nil && q.stacks.Culprits != nil) || !oneSignature(own) {
		return nil
	}
	found := &ruling{causes: own, blamed: true}
	found.Summary, found.Culprits, found.Confidence = subject(own, own[0].Summary), ranksOf(own), answer.Likely
	if found.Advice = "gpucore explain on its dump says what the kernel waits for."; len(proven) > 0 {
		found.Action = answer.FixProgram
	}
	return found
}

// recorded is what the flight records show.
func (q *inquiry) recorded() *ruling {
	if q.flight == nil || q.flight.Culprits == nil && q.late() != nil {
		return nil
	}
	found := &ruling{Answer: *q.flight}
	if len(ofKind(q.waiting, gpulog.CollectiveTimeout)) > 0 {
		found.Action = cmp.Or(found.Action, found.IfTimedOut)
	}
	return found
}

// late blames the ranks that a message names, or whose own counters show that they never made the call.
func (q *inquiry) late() *ruling {
	if reports := only(ofKind(q.waiting, producer.LateRank), func(f *Failure) bool { return f.Named != nil }); len(reports) > 0 {
		found := &ruling{causes: reports, Answer: answer.Answer{Summary: reports[0].Summary, Confidence: answer.Likely, Action: reports[0].Action, Culprits: reports[0].Named}}
		if found.Action != "" || reports[0].Step.Known {
			found.Advice = lateAdvice
		}
		if q.inGroups(reports[0]) {
			found.Culprits, found.Evidence = nil, []string{"Those numbers may count within a process group."}
		}
		return found
	}
	timeouts := only(q.waiting, func(f *Failure) bool {
		return f.Fault == gpulog.CollectiveTimeout && f.Step.Known && !isTransfer(f.Clues.Op)
	})
	// A rank that was only told to dump waited too, if it had a collective under way.
	if at := slices.IndexFunc(q.Notes, (*Failure).busy); at >= 0 && len(timeouts) == 0 {
		clues := q.Notes[at].Clues
		timeouts = []*Failure{{Step: wave.Known(max(clues.Counters[1], 0) + 1), Clues: clues}}
	}
	// Those of one group and number say the same, and a job has few such.
	timeouts = slices.CompactFunc(slices.SortedStableFunc(slices.Values(timeouts), func(a, b *Failure) int {
		return cmp.Or(cmp.Compare(a.Step.Value, b.Step.Value), cmp.Compare(b.Clues.Group, a.Clues.Group), cmp.Compare(b.Clues.Op, a.Clues.Op))
	}), func(a, b *Failure) bool { return a.Step == b.Step && a.Clues.Group == b.Clues.Group })
	for _, wait := range timeouts[:min(len(timeouts), crowd)] {
		behind := only(q.Notes, func(f *Failure) bool {
			if len(f.Clues.Counters) != 2 || !f.Rank.Known || q.waited[f.Rank.Value] {
				return false
			}
			enqueued, idle := f.Clues.Counters[0], !f.busy()
			// Without the group's name, only a counter that is just short shows it to be the same.
			return idle && (wait.Clues.Group == f.Clues.Group && enqueued < wait.Step.Value || wait.Clues.Group == "" && enqueued == wait.Step.Value-1)
		})
		if len(behind) == 0 {
			continue
		}
		found := &ruling{Answer: answer.Answer{Culprits: ranksOf(behind), Confidence: answer.Likely, Action: answer.FixProgram, Advice: lateAdvice}}
		found.Summary = fmt.Sprintf("%s never entered %s number %d, in which the others timed out", answer.Ranks(found.Culprits), cmp.Or(wait.Clues.Op, "collective"), wait.Step.Value)
		found.Evidence = []string{fmt.Sprintf("%s: the last collective that rank %d had queued is number %d.", behind[0].place(), behind[0].Rank.Value, behind[0].Clues.Counters[0])}
		return found
	}
	return nil
}

// busy reports whether a rank's counters show a collective that it has queued and not finished.
func (f *Failure) busy() bool {
	c := f.Clues.Counters
	return len(c) == 2 && c[0] > max(c[1], 0)
}

// signalled is for the output of ranks that only heard of another's timeout.
func (q *inquiry) signalled() *ruling {
	told := ofKind(q.Notes, producer.Progress)
	if len(told) == 0 {
		return nil
	}
	who := "another rank"
	if len(q.waited) > 0 {
		who = answer.Ranks(sortedKeys(q.waited))
	}
	return &ruling{causes: told, Answer: answer.Answer{Confidence: answer.Guess, Advice: moreEvidence,
		Summary: fmt.Sprintf("%s timed out in a collective, and told %s to dump", who, cmp.Or(nameAll(told), "the others"))}}
}

// silent suspects the few ranks that did not time out with the rest.
func (q *inquiry) silent() *ruling {
	var suspects []int
	if lead := q.finding(SilentRank); lead != nil {
		suspects = slices.Clone(lead.Ranks)
	}
	for _, f := range ofKind(q.Notes, producer.Progress) {
		if f.Rank.Known && !q.waited[f.Rank.Value] {
			suspects = append(suspects, f.Rank.Value)
		}
	}
	// One with a collective under way waited too, only not for long enough to time out.
	busy := map[int]bool{}
	for _, f := range q.Notes {
		if f.busy() && f.Rank.Known {
			busy[f.Rank.Value] = true
		}
	}
	suspects = slices.DeleteFunc(answer.Set(suspects), func(rank int) bool { return busy[rank] })
	if len(suspects) == 0 || len(suspects) >= len(q.waited) {
		return nil
	}
	return &ruling{Answer: answer.Answer{Culprits: suspects, Confidence: answer.Guess,
		Summary: fmt.Sprintf("nothing shows that %s waited, while %s did", answer.Ranks(suspects), terminal.Count(len(q.waited), "other"))}}
}

// waits is for a job of which only the waiting is known.
func (q *inquiry) waits() *ruling {
	if len(q.waiting) == 0 {
		return nil
	}
	// Losing a peer comes after whatever ended the peer.
	leading := only(q.waiting, func(f *Failure) bool { return f.Fault != producer.CommunicationError && f.Evidence != FromAPI })
	if len(leading) == 0 {
		if found := q.exit(); found != nil && found.Culprits != nil {
			return found
		}
		leading = q.waiting
	}
	first := leading[0]
	found := &ruling{causes: only(leading, func(f *Failure) bool { return f.Summary == first.Summary && f.Step == first.Step })}
	found.Summary, found.Confidence = subject(found.causes, first.Summary+first.stepText()), answer.Guess
	found.Advice = moreEvidence
	if first.Evidence == FromDump {
		found.Advice = "gpucore explain on a dump says what its kernel waits for."
	}
	if lead := q.silent(); lead != nil {
		found.Culprits, found.Summary = lead.Culprits, lead.Summary+": "+first.Summary+first.stepText()
	} else if odd := q.finding(OddRank); odd != nil {
		found.Summary = odd.Text
	}
	return found
}
