package standing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
)

// crowd is the members that stand at one place.
type crowd []*Process

func (c crowd) ranks() (ranks []int) {
	for _, p := range c {
		if p.Rank.Known {
			ranks = append(ranks, p.Rank.Value)
		}
	}
	return answer.Set(ranks)
}

func (c crowd) name() string {
	switch {
	case c[0].Rank.Known:
		return answer.Ranks(c.ranks())
	case len(c) == 1:
		return fmt.Sprint("process ", c[0].PID)
	}
	return fmt.Sprint(terminal.Number(len(c)), " processes")
}

func (c crowd) String() string {
	p := c[0]
	one, several := "is", "are"
	switch p.Stance {
	case InCollective:
		one, several = "waits", "wait"
	case OnGPU:
		one, several = "waits for its GPU", "wait for their GPUs"
	case Stopped:
		one, several = "is stopped by a signal", "are stopped by a signal"
	case Blocked:
		one, several = "is blocked in the kernel", "are blocked in the kernel"
	}
	if len(c) > 1 {
		one = several
	}
	if p.Holder != "" {
		return fmt.Sprintf("%s %s %s, while another thread holds the GIL %s", c.name(), one, p.Doing, p.Holder)
	}
	return fmt.Sprintf("%s %s %s", c.name(), one, p.Doing)
}

// crowds merges the members by place, the largest crowd first.
func (j *job) crowds() (waiting, other []crowd) {
	type place struct {
		doing, callers, holder string
		stance                 Stance
	}
	var all []crowd
	index := map[place]int{}
	for _, p := range j.members {
		here := place{p.Doing, p.Callers, p.Holder, p.Stance}
		if _, seen := index[here]; !seen {
			index[here], all = len(all), append(all, nil)
		}
		all[index[here]] = append(all[index[here]], p)
	}
	slices.SortStableFunc(all, func(a, b crowd) int { return cmp.Compare(len(b), len(a)) })
	for _, c := range all {
		if c[0].Stance.waits() {
			waiting = append(waiting, c)
		} else {
			other = append(other, c)
		}
	}
	return waiting, other
}

const (
	lookAgain  = "One snapshot cannot tell a hang from slow progress: take another into the same folder."
	allThreads = "gpucore explain --all on its dump shows all its threads."
)

// Explain says where a job's ranks stand, and which of them the others wait for. It returns nil without two ranks to compare.
func Explain(processes []*Process) *answer.Answer {
	j := newJob(processes)
	missing := j.missing()
	if len(j.members)+len(missing) < 2 {
		return nil
	}
	waiting, other := j.crowds()
	all := slices.Concat(waiting, other)
	a := &answer.Answer{Confidence: answer.Guess, Advice: lookAgain}
	var odd []crowd
	switch idle := len(slices.Concat(other...)); {
	case len(missing) > 0:
		a.Culprits, a.Confidence, a.Advice = missing, answer.Likely, "Read that rank's own output, and its host's kernel log."
		a.Summary = fmt.Sprintf("%s; %s %s no process", all[0], answer.Ranks(missing), answer.Verb(missing, "has", "have"))
	case idle > 0 && 2*idle <= len(j.members):
		odd = other
	case idle == 0 && len(waiting) == 2 && len(waiting[1]) == 1 && len(waiting[0]) > 1:
		odd = waiting[1:]
		a.Evidence = []string{"Every rank waits, but one at another place. Flight records would show whether the calls match."}
	case len(all) == 1:
		a.Summary = all[0].String()
	default:
		a.Summary = fmt.Sprintf("%s; the others are at %s, and none stands out", all[0], terminal.Count(len(all)-1, "other place"))
	}
	if odd != nil {
		j.blame(a, waiting[0], odd)
	}
	if slices.ContainsFunc(j.members, func(p *Process) bool { return p.Stalled }) && missing == nil {
		if a.Advice = "gpucore triage on the whole folder adds what the GPUs' dumps show."; odd != nil {
			a.Confidence, a.Advice = answer.Likely, allThreads
		}
	}
	for _, c := range all {
		switch {
		case slices.ContainsFunc(odd, func(o crowd) bool { return o[0] == c[0] }):
		case c[0].Stance.waits() && c[0].Rank.Known:
			a.Waits = append(a.Waits, answer.Wait{Ranks: c.ranks(), In: strings.TrimPrefix(c[0].Doing, "in "), For: a.Culprits})
		case c[0] != all[0][0]:
			a.Evidence = append(a.Evidence, sentence(c.String()))
		}
	}
	return a
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

func (j *job) blame(a *answer.Answer, usual crowd, odd []crowd) {
	suspects := slices.Concat(odd...)
	a.Culprits, a.Summary = suspects.ranks(), usual.String()+"; "+odd[0].String()
	for _, c := range odd[1:] {
		a.Evidence = append(a.Evidence, sentence(c.String()))
	}
	if !slices.ContainsFunc(suspects, func(p *Process) bool { return p.Stance == Busy && p.Holder == "" }) {
		a.Confidence = answer.Likely
	}
	first := suspects[0]
	a.Evidence = append([]string{first.Path}, append(a.Evidence, j.children(first)...)...)
	switch before := j.earlier[first.id()]; {
	case before == nil:
	case before.Doing == first.Doing && before.Callers == first.Callers:
		a.Confidence, a.Advice = answer.Likely, allThreads
		a.Evidence = append(a.Evidence, fmt.Sprintf("It was at the same place %s earlier.", first.Time.Sub(before.Time)))
	default:
		a.Confidence = answer.Guess
		a.Evidence = append(a.Evidence, fmt.Sprintf("It was %s %s earlier, so it moves.", before.Doing, first.Time.Sub(before.Time)))
	}
}

// children says where a process's workers stand, as a loader that is stuck waits for one of them.
func (j *job) children(parent *Process) (lines []string) {
	counts := map[string]int{}
	for _, p := range j.latest {
		if j.parent(p) == parent {
			counts[p.Doing]++
		}
	}
	for doing, count := range counts {
		lines = append(lines, fmt.Sprintf("Under it: %s %s.", terminal.Count(count, "worker"), doing))
	}
	slices.Sort(lines)
	return lines
}

// missing returns the ranks that a launcher started beside those that are there, if they are few.
func (j *job) missing() (ranks []int) {
	const mostOnAHost = 1024
	present, expected := map[int]bool{}, map[[2]int]bool{}
	for _, p := range j.members {
		if present[p.Rank.Value] = true; p.Rank.Known && len(p.HostRanks) == 2 && p.HostRanks[0] >= 0 && p.HostRanks[1]-p.HostRanks[0] < mostOnAHost {
			expected[[2]int(p.HostRanks)] = true
		}
	}
	for span := range expected {
		for i := range span[1] - span[0] + 1 {
			if !present[span[0]+i] {
				ranks = append(ranks, span[0]+i)
			}
		}
	}
	// Someone who dumps one rank of eight has not lost seven.
	if ranks = answer.Set(ranks); len(ranks) >= len(j.members) {
		return nil
	}
	return ranks
}
