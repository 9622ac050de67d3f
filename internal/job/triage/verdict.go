package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/internal/job/standing"
	"gpudbg/wave"
)

// Verdict is the answer for a whole job.
type Verdict struct {
	// Cause is what came first, in one line.
	Cause      string            `json:"cause"`
	Confidence answer.Confidence `json:"confidence"`
	Culprits   []Process         `json:"culprits"`
	Evidence   []string          `json:"evidence"`
	// Consequences are what followed on other ranks, and Waits who waited for whom.
	Consequences []string      `json:"consequences"`
	Waits        []answer.Wait `json:"waits"`
	Advice       Text          `json:"advice"`

	// subsumes are the findings, and folded the buckets, that the verdict leaves nothing to add to.
	subsumes []FindingKind
	folded   map[string]bool
}

// Process is a culprit, as far as it is known. A broken device may have no rank.
type Process struct {
	Rank wave.Optional[int] `json:"rank"`
	Host Text               `json:"host"`
	GPU  Text               `json:"gpu"`
}

// inquiry is a report's evidence, sorted for the search for a first cause.
type inquiry struct {
	*Report
	// current leaves out what the drivers said on other days. faults and waiting are among it.
	current, faults, waiting []*Failure
	// waited holds the ranks that are known to have waited.
	waited map[int]bool
	// flight and stacks are what the flight records and the snapshots show, if anything.
	flight, stacks *answer.Answer
}

// ruling is one way of explaining the job.
type ruling struct {
	answer.Answer
	// causes are the failures that it rests on. If blamed, they happened on the culprits' own machines.
	causes []*Failure
	blamed bool
	// scattered is true if the causes are unrelated, so that nothing follows from them.
	scattered bool
	subsumes  []FindingKind
}

// judge finds the verdict. Of only some of a job's files, it concludes nothing from what is absent.
func (r *Report) judge(partial bool) {
	q := &inquiry{Report: r, waited: map[int]bool{}}
	q.current, _ = splitHistory(r.Failures)
	q.faults, q.waiting = faultsAndWaits(q.current)
	for _, rank := range ranksOf(q.waiting) {
		q.waited[rank] = true
	}
	for _, f := range r.Notes {
		if f.Clues.TimedOut != nil {
			q.waited[*f.Clues.TimedOut] = true
		}
	}
	if partial {
		r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Kind == SilentRank })
	} else {
		q.flight, q.stacks = explainFlights(r.Flights, r.Unreadable), standing.Explain(r.Processes)
	}
	// An error of a rank's own explains waits, and a wait explains nothing but other waits and exits.
	for _, explain := range []func() *ruling{
		q.machine, q.fault, q.killed, q.mismatch, q.network, q.hungKernel, q.living, q.recorded, q.late, q.waits, q.signalled, q.unclear, q.exit, q.stopped,
	} {
		if found := explain(); found != nil {
			q.pronounce(found)
			return
		}
	}
	r.Headline = q.nothing()
}

func (q *inquiry) nothing() string {
	switch at := slices.IndexFunc(q.Notes, func(f *Failure) bool { return f.Evidence == FromDriver }); {
	case at >= 0:
		return "No failure recognised, but the driver notes: " + q.Notes[at].Summary
	case len(q.Unreadable) > 0:
		return "Nothing recognised in the files that could be read"
	case len(q.Processes) > 0:
		p := slices.MaxFunc(q.Processes, func(a, b *standing.Process) int { return cmp.Compare(a.Part, b.Part) })
		return fmt.Sprintf("There are no two ranks to compare. Process %d is %s", p.PID, p.Doing)
	case len(q.Flights) > 0:
		return "Nothing recognised: no rank waits in the flight records"
	}
	return "Nothing recognised: no dump or message of a failure that gpucore knows"
}

var adviceFor = map[answer.Action]string{
	answer.FixProgram:   "A restart would most likely meet the same error.",
	answer.RestartJob:   "Nothing here shows a bug in the program, or a machine that needs service.",
	answer.ResetGPU:     "Drain the host, reset that GPU, and then restart the job.",
	answer.RebootNode:   "Drain and reboot the host, and have it checked. Restart the job without it.",
	answer.CheckNetwork: "Check the links and settings of the hosts named, and that the peer had not died first.",
}

func (q *inquiry) pronounce(found *ruling) {
	v := &Verdict{Cause: found.Summary, Confidence: found.Confidence, Waits: found.Waits, Culprits: q.processesOf(found),
		Advice: Text(cmp.Or(found.Advice, adviceFor[found.Action])), folded: map[string]bool{}}
	q.Headline, q.Action, q.Verdict = capitalised(found.Summary), found.Action, v
	if len(found.causes) > 0 && found.blamed && !found.scattered {
		v.Cause = slices.MinFunc(found.causes, byWorth).Summary
	}
	if len(found.Culprits) > 0 {
		q.CulpritRanks = found.Culprits
	}
	for _, c := range v.Culprits {
		if c.Host != "" {
			q.CulpritHosts = append(q.CulpritHosts, string(c.Host))
		}
	}
	slices.Sort(q.CulpritHosts)
	q.CulpritHosts = slices.Compact(q.CulpritHosts)
	v.Evidence = slices.Concat(cite(found.causes), found.Evidence)
	for _, w := range found.Waits {
		v.Consequences = append(v.Consequences, w.String())
	}
	if !found.scattered {
		v.subsumes = append([]FindingKind{Culprit, Earliest, SilentRank}, found.subsumes...)
		q.fold(found, v)
	}
	v.Evidence, v.Consequences, v.Waits = append([]string{}, v.Evidence...), append([]string{}, v.Consequences...), append([]answer.Wait{}, v.Waits...)
}

// cite says where the first few kinds of cause stand.
func cite(causes []*Failure) (lines []string) {
	const most = 3
	seen := map[string]bool{}
	for _, f := range causes {
		if seen[f.Signature] || len(seen) == most {
			continue
		}
		seen[f.Signature] = true
		line := strings.Join(append([]string{f.place()}, f.Logs...), ", ")
		if f.Clues.RaisedAt != "" {
			line += ", raised at " + f.Clues.RaisedAt
		} else if f.Clues.CalledAt != "" {
			line += ", called at " + f.Clues.CalledAt
		}
		switch meaning := strings.TrimSuffix(string(f.Meaning), "."); {
		case !strings.Contains(f.Summary, meaning):
			line += ": " + string(f.Meaning)
		case len(seen) > 1:
			line += ": " + f.Summary
		}
		lines = append(lines, line)
	}
	return lines
}

// processesOf adds the hosts and GPUs that any file gives for the culprits.
func (q *inquiry) processesOf(found *ruling) []Process {
	known := map[int]Process{}
	note := func(rank int, host, gpu Text) {
		known[rank] = Process{wave.Known(rank), cmp.Or(known[rank].Host, host), cmp.Or(known[rank].GPU, gpu)}
	}
	for _, f := range slices.Concat(found.causes, q.current, q.Notes) {
		for _, rank := range f.ownRanks() {
			note(rank, f.Host, f.GPU)
		}
	}
	for _, d := range q.Flights {
		note(d.Rank, Text(d.Host), "")
	}
	for _, p := range q.Processes {
		if p.Rank.Known && p.Part >= standing.UsesGPU {
			note(p.Rank.Value, Text(p.Host), "")
		}
	}
	processes := []Process{}
	for _, rank := range found.Culprits {
		note(rank, "", "")
		processes = append(processes, known[rank])
	}
	seen := map[Process]bool{{}: true}
	for _, f := range found.causes {
		if p := (Process{Host: f.Host, GPU: f.GPU}); found.blamed && !f.Rank.Known && !seen[p] {
			seen[p], processes = true, append(processes, p)
		}
	}
	// A machine is drained only for its own error.
	if found.Action.Drains() {
		hosts := map[Text]bool{}
		for _, f := range found.causes {
			hosts[shortHost(f.Host)] = true
		}
		for i, p := range processes {
			if !hosts[shortHost(p.Host)] {
				processes[i].Host = ""
			}
		}
	}
	return processes
}

// ownRanks returns the ranks to which a failure or exit happened.
func (f *Failure) ownRanks() []int {
	switch {
	case f.Named != nil && f.Fault != producer.LateRank:
		return f.Named
	case f.Rank.Known:
		return []int{f.Rank.Value}
	}
	return nil
}

// fold lists what followed from the causes: the waits and lesser errors of other ranks, and how they ended.
func (q *inquiry) fold(found *ruling, v *Verdict) {
	isCause := map[*Failure]bool{}
	for _, f := range found.causes {
		isCause[f] = true
	}
	var order []string
	alike := map[string][]*Failure{}
	for _, f := range slices.Concat(q.current, q.Notes) {
		text := f.Summary + f.stepText()
		// Stacks have said where the ranks of their dumps wait.
		if f.Evidence == FromDriver || isCause[f] && f.Role != Waiting || f.Evidence == FromDump && f.Role == Waiting && q.stacks != nil && len(found.Waits) > 0 {
			continue
		}
		if alike[text] == nil {
			order = append(order, text)
		}
		alike[text] = append(alike[text], f)
	}
	for _, text := range order {
		first := alike[text][0]
		innocent := slices.DeleteFunc(ranksOf(alike[text]), func(rank int) bool { _, blamed := slices.BinarySearch(found.Culprits, rank); return blamed })
		if first.Role == Waiting && len(found.Waits) == 0 && len(innocent) > 0 {
			v.Waits = append(v.Waits, answer.Wait{Ranks: innocent, In: strings.TrimPrefix(text, timedOutIn), For: found.Culprits})
		}
		if !isCause[first] {
			v.Consequences = append(v.Consequences, subject(alike[text], text))
			v.folded[first.Signature] = v.folded[first.Signature] || first.Role == Waiting
		}
	}
	for _, f := range found.causes {
		delete(v.folded, f.Signature)
	}
}

const timedOutIn = "Timed out waiting in "

func (f *Failure) stepText() string {
	if f.Step.Known && f.Evidence != FromNotice {
		return fmt.Sprint(" number ", f.Step)
	}
	return ""
}

// subject puts before text those to whom it happened, if anything names them.
func subject(failures []*Failure, text string) string {
	if who := nameAll(failures); who != "" {
		return who + ": " + text
	}
	return text
}

// nameAll names the processes of some failures, or their machine. It returns "" for one process of which nothing is known.
func nameAll(failures []*Failure) string {
	var ranks, local []int
	for _, f := range failures {
		if ranks = append(ranks, f.ownRanks()...); f.LocalRank.Known {
			local = append(local, f.LocalRank.Value)
		}
	}
	ranks, local = answer.Set(ranks), answer.Set(local)
	switch first := failures[0]; {
	case len(ranks) == 1 && first.Rank.Known && others(failures, nil) == 1:
		return first.who()
	case len(ranks) > 0:
		return answer.Ranks(ranks)
	case len(local) > 0 && first.Clues.Scope == InEngine:
		return "worker " + answer.Ranks(local)
	case len(local) > 0 && first.Clues.Scope == InGroup:
		return "its group's " + answer.Ranks(local)
	case len(local) > 0:
		return "local " + answer.Ranks(local)
	case len(failures) > 1:
		return terminal.Count(len(failures), "report")
	case first.Host != "" || first.GPU != "":
		return machinePart{first.Host, first.GPU}.String()
	}
	return ""
}
