package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// The causes that are a rank's or a machine's own error.

func only(failures []*Failure, keep func(*Failure) bool) []*Failure {
	return slices.DeleteFunc(slices.Clone(failures), func(f *Failure) bool { return !keep(f) })
}

func ofKind(failures []*Failure, kind wave.Fault) []*Failure {
	return only(failures, func(f *Failure) bool { return f.Fault == kind })
}

func (q *inquiry) finding(kind FindingKind) *Finding {
	if at := slices.IndexFunc(q.Findings, func(f Finding) bool { return f.Kind == kind }); at >= 0 {
		return &q.Findings[at]
	}
	return nil
}

// machine blames a GPU or switch that the driver or runtime blames itself.
func (q *inquiry) machine() *ruling {
	job := only(q.current, func(f *Failure) bool { return f.Evidence != FromDriver })
	// A kernel's log goes back for hours, so its error does not explain a job that has its own at another time.
	own := only(job, func(f *Failure) bool { return f.Role == Faulted && f.Action != "" && f.hasOwnTime() })
	broken := only(q.current, func(f *Failure) bool {
		near := func(fault *Failure) bool { return fault.Time.Value.Sub(f.Time.Value).Abs() <= sameJob }
		return (f.Role == Broken || f.Action.Drains()) && (!f.hasOwnTime() || len(own) == 0 || slices.ContainsFunc(own, near))
	})
	// A warning such as a high rate of corrected errors calls for nothing, and so does not outweigh a fault that does.
	idle := !slices.ContainsFunc(broken, func(f *Failure) bool { return f.Action != "" })
	if len(broken) == 0 || idle && slices.ContainsFunc(q.faults, func(f *Failure) bool { return f.Role == Faulted && f.Action != "" }) {
		return nil
	}
	found := &ruling{causes: broken, blamed: true}
	deciding := only(broken, func(f *Failure) bool { return f.Evidence == FromDriver })
	if len(deciding) == 0 {
		deciding = broken
	}
	for _, f := range deciding {
		found.Action = found.Action.Or(f.Action)
	}
	worst := only(deciding, func(f *Failure) bool { return f.Action == found.Action })
	found.causes = slices.Concat(worst, only(broken, func(f *Failure) bool { return f.Evidence != worst[0].Evidence && f.Evidence != FromDriver }))
	if found.Confidence = answer.Certain; len(job) > 0 && len(ranksOf(broken)) == 0 || worst[0].Role != Broken {
		found.Confidence = answer.Likely
	}
	if leads := brokenGPUs(worst); len(leads) > 0 && worst[0].GPU != "" {
		found.Summary = leads[0].Text
	} else {
		found.Summary = subject(worst, worst[0].Summary)
	}
	if len(worst) == len(deciding) {
		found.subsumes = []FindingKind{HardwareFault}
	}
	if found.Culprits = q.ranksBehind(found.causes); found.Culprits == nil {
		// The ranks that the broken GPU failed are those with an error of their own on its host.
		found.Culprits = q.ranksBehind(only(job, func(f *Failure) bool {
			return f.Role.isFault() && slices.ContainsFunc(worst, func(b *Failure) bool { return !conflict(shortHost(b.Host), shortHost(f.Host)) })
		}))
	}
	return found
}

// ranksBehind returns the ranks of some failures. Where none has one, a local rank may stand for it.
func (q *inquiry) ranksBehind(failures []*Failure) []int {
	if ranks := ranksOf(failures); len(ranks) > 0 {
		return ranks
	}
	hosts, _ := groupByPart(slices.Concat(q.current, q.Notes), hostOf)
	oneHost := len(hosts) <= 1 && !slices.ContainsFunc(slices.Concat(q.current, q.Notes), func(f *Failure) bool { return f.Rank.Known && f.Rank != f.LocalRank })
	// Prefixes name the host because there are several, unless a rank shows this one to be the first.
	firstHost := oneHost && len(ranksOf(slices.Concat(q.current, q.Notes))) > 0
	var ranks []int
	for _, f := range failures {
		if f.LocalRank.Known && (f.Clues.Scope == InEngine || f.Clues.Scope == "" && (oneHost && f.Host == "" || firstHost)) {
			ranks = append(ranks, f.LocalRank.Value)
		}
	}
	return answer.Set(ranks)
}

// vague reports whether a failure is one that a rank can also get from another's.
func vague(f *Failure) bool {
	return f.Action == "" && (f.Fault == wave.UnknownFault || f.Fault == producer.Exception)
}

// fault blames the first of the program's own errors.
func (q *inquiry) fault() *ruling {
	firstWait := map[string]*Failure{}
	for _, f := range slices.Backward(slices.SortedFunc(slices.Values(ofKind(q.waiting, gpulog.CollectiveTimeout)), byPlace)) {
		firstWait[f.Inputs[0]] = f
	}
	faults := only(withoutRetold(q.faults), func(f *Failure) bool {
		wait := firstWait[f.Inputs[0]]
		// Tearing down a job that has timed out gives errors too.
		return f.Role == Faulted && (!vague(f) || wait == nil || wait.Line > f.Line)
	})
	if telling := only(faults, func(f *Failure) bool { return !vague(f) }); len(telling) > 0 {
		faults = telling
	}
	if len(faults) == 0 {
		return nil
	}
	found := &ruling{causes: faults, blamed: true}
	first := earliest(faults)
	switch {
	case oneSignature(faults):
	case len(first) > 0 && q.finding(SuspectGPU) == nil && q.finding(SuspectHost) == nil:
		found.causes = only(faults, func(f *Failure) bool { return f.Signature == first[0].Signatures[0] })
	default:
		return q.scattered(faults)
	}
	if len(q.waiting) > 0 && !couldWaitFor(q.waiting, found.causes[0]) {
		return q.scattered(faults)
	}
	best := slices.MinFunc(found.causes, byWorth)
	found.Action, found.Confidence = best.Action, confidenceIn(best)
	if found.Action == "" {
		found.Advice = "A dump of the next failure would name the kernel and line: run the job under gpudbg watch."
	}
	if best.Fault == producer.Exception {
		found.Advice = ""
	}
	if len(found.causes) < len(faults) {
		found.Confidence = atMostLikely(found.Confidence)
	}
	// Copying gives files new times, in no telling order.
	if len(found.causes) < len(faults) && slices.ContainsFunc(faults[:2], func(f *Failure) bool { return f.TimeFrom == FileTime }) {
		found.Confidence = answer.Guess
	}
	if len(first) > 0 && others(faults, nil) > 1 && nameAll(faults[:1]) != "" {
		lead, _, _ := strings.Cut(first[0].Text, ": ")
		found.Evidence = append(found.Evidence, lead+".")
	}
	who := nameAll(found.causes)
	if found.Culprits = q.ranksBehind(found.causes); len(ranksOf(found.causes)) == 0 && len(q.waiting)+len(found.Culprits) > 0 {
		found.Confidence = atMostLikely(found.Confidence)
	}
	if found.Culprits == nil {
		if q.findRankOf(found); found.Confidence == answer.Guess && found.Culprits != nil {
			who = "one process, probably " + answer.Ranks(found.Culprits) + ","
		} else if found.Culprits != nil {
			who = answer.Ranks(found.Culprits)
		}
	}
	switch waiters := others(q.waiting, found.Culprits); {
	case waiters > 0:
		found.Summary = fmt.Sprintf("%s failed while %s waited: %s", cmp.Or(who, "one process"), terminal.Count(waiters, "other"), best.Summary)
	case who != "":
		found.Summary = strings.TrimSuffix(who, ",") + ": " + best.Summary
	default:
		found.Summary = best.Summary
	}
	if q.flight != nil {
		found.Waits = q.flight.Waits
	}
	return found
}

func atMostLikely(c answer.Confidence) answer.Confidence {
	if c == answer.Certain {
		return answer.Likely
	}
	return c
}

func confidenceIn(f *Failure) answer.Confidence {
	// A program may catch these and go on; and of a hang or an API's error, the one who is told need not be the cause.
	if f.Action == "" || f.Evidence == FromAPI || conflict(f.Confidence, Text(answer.Certain)) || slices.Contains([]wave.Fault{producer.OutOfMemory, producer.Exception, gpulog.Hang}, f.Fault) {
		return answer.Likely
	}
	return answer.Certain
}

// findRankOf looks in the other evidence for the rank of a fault whose own lines have none.
func (q *inquiry) findRankOf(found *ruling) {
	exits := q.firstExits(func(f *Failure) bool { return folderOf(f) == folderOf(found.causes[0]) })
	if ranks := q.ranksOfExits(exits); len(ranks) > 0 {
		found.Culprits, found.Confidence = ranks, atMostLikely(found.Confidence)
		found.Evidence = append(found.Evidence, fmt.Sprintf("%s: the launcher saw %s end first.", exits[0].place(), answer.Ranks(ranks)))
		return
	}
	for _, other := range []func() *ruling{q.recorded, q.late, q.silent} {
		lead := other()
		if lead == nil || lead.Culprits == nil {
			continue
		}
		found.Evidence = append(found.Evidence, capitalised(lead.Summary)+".")
		// A launcher such as torchrun ends a host's other ranks before they can time out.
		if len(lead.Culprits) > len(found.causes) {
			found.Evidence = append(found.Evidence, "The error is probably that of one of those.")
		} else {
			found.Culprits, found.Confidence = lead.Culprits, atMostLikely(lead.Confidence)
		}
		return
	}
}

// scattered is the answer for faults that nothing puts in order, as in a fleet's folder.
func (q *inquiry) scattered(faults []*Failure) *ruling {
	found := &ruling{causes: faults, blamed: true, scattered: true}
	found.Summary, found.Culprits, found.Confidence, found.Action = fleetHeadline(q.Report), q.ranksBehind(faults), answer.Guess, faults[0].Action
	if q.finding(SuspectGPU) != nil || q.finding(SuspectHost) != nil || slices.ContainsFunc(faults, func(f *Failure) bool { return f.Action != found.Action }) {
		found.Action = ""
	}
	found.Advice = "No one failure is known to have come first. If these are several jobs, triage each alone."
	return found
}

// firstExits returns the exits that a launcher saw first, of processes that ended for a reason of their own.
func (q *inquiry) firstExits(wanted func(*Failure) bool) []*Failure {
	ended := map[string]*Failure{}
	for _, f := range slices.Concat(q.waiting, ofKind(q.Notes, producer.Stopped)) {
		// A rank that loses its peer says so before the launcher does, and torchrun stops the others before it reports.
		lost := f.Fault == producer.CommunicationError || f.Fault == producer.NetworkError || f.Fault == producer.Stopped && f.LocalRank.Known
		if first := ended[f.Inputs[0]]; !lost && (first == nil || f.Line < first.Line) {
			ended[f.Inputs[0]] = f
		}
	}
	exits := only(q.Notes, func(f *Failure) bool {
		first := ended[f.Inputs[0]]
		// After a timeout, an exit is its consequence, unless the ranks that waited are known and this is not one.
		afterwards := first != nil && first.Line < f.Line && (f.Fault == producer.Killed || !first.Rank.Known || first.Fault == producer.Stopped)
		innocent := len(f.ownRanks()) > 0 && !slices.ContainsFunc(f.ownRanks(), func(rank int) bool { return !q.waited[rank] })
		return (f.Fault == producer.Exited || f.Fault == producer.Killed) && wanted(f) && !afterwards && !innocent
	})
	if killed := ofKind(exits, producer.Killed); len(killed) > 0 {
		exits = killed
	}
	if marked := only(exits, func(f *Failure) bool { return f.Clues.First }); len(marked) > 0 {
		return marked
	}
	return only(exits, func(f *Failure) bool { return f.Summary == exits[0].Summary })
}

func (q *inquiry) ranksOfExits(exits []*Failure) (ranks []int) {
	for _, f := range exits {
		ranks = append(ranks, f.ownRanks()...)
	}
	if len(ranks) == 0 {
		ranks = q.ranksBehind(exits)
	}
	if ranks = slices.DeleteFunc(answer.Set(ranks), func(rank int) bool { return q.waited[rank] }); len(ranks) == 0 {
		return nil
	}
	return ranks
}

func (q *inquiry) blameExits(exits []*Failure) *ruling {
	if len(exits) == 0 {
		return nil
	}
	found := &ruling{causes: exits, blamed: true}
	found.Summary, found.Culprits, found.Confidence = subject(exits, exits[0].Summary), q.ranksOfExits(exits), answer.Likely
	return found
}

// killed blames a process that crashed on the CPU, or that something outside the job ended.
func (q *inquiry) killed() *ruling {
	found := q.blameExits(q.firstExits(func(f *Failure) bool { return f.Fault == producer.Killed }))
	if found != nil {
		found.Advice = "Read that process's own output and its host's kernel log."
	}
	return found
}

// exit is for a process that ended with an error which the logs do not show.
func (q *inquiry) exit() *ruling {
	found := q.blameExits(q.firstExits(func(*Failure) bool { return true }))
	if found != nil {
		found.Confidence, found.Advice = answer.Guess, "No message that gpucore knows says why. Read that process's own output."
	}
	return found
}

// stopped is for a job that was ended from outside.
func (q *inquiry) stopped() *ruling {
	stops := ofKind(q.Notes, producer.Stopped)
	at := slices.IndexFunc(stops, func(f *Failure) bool { return f.Named == nil && !f.Rank.Known })
	if at < 0 {
		return nil
	}
	return &ruling{causes: stops[at : at+1], Answer: answer.Answer{Summary: stops[at].Summary, Confidence: answer.Likely, Action: stops[at].Action}}
}

// unclear is for dumps without their waves, and messages without their error.
func (q *inquiry) unclear() *ruling {
	if len(q.current) == 0 {
		return nil
	}
	found := &ruling{causes: q.current, scattered: !oneSignature(q.current)}
	found.Summary, found.Confidence, found.Action = subject(q.current, q.current[0].Summary), answer.Guess, q.current[0].Action
	if found.scattered {
		found.Summary, found.Action = fleetHeadline(q.Report), ""
	}
	return found
}
