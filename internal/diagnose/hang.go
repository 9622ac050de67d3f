package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// explainHang explains a snapshot in which no wave faulted. forcing holds the trap that forced it, if one did.
func (q *inquiry) explainHang(forcing []wave.Report) {
	v := q.verdict
	v.Fault = wave.NoFault
	crowds := q.survey(true)
	if !q.doubtUnseenFault() {
		q.note("No %s has a fault.", q.terms.Wave)
	}
	own := ownCrowds(crowds)
	awaited := slices.MinFunc(crowds, compareAwaited)
	if len(own) > 0 {
		awaited = cmp.Or(q.findHangCause(own), slices.MinFunc(own, compareAwaited))
	}
	if site := awaited.sites[0]; q.blamed == nil {
		q.blame(site.samples[0], site.lane)
	} else {
		q.blame(q.blamed, finding.SpotOf(q.blamed).Lanes.First())
	}
	v.CallStack, v.Place = awaited.CallStack, awaited.Place
	v.StopPC = wave.Known(finding.SpotOf(v.Wave).StopPC)
	q.setGroups(crowds, awaited)
	if v.Hang = q.hangOf(crowds, awaited); len(own) == 0 {
		q.explainCollective(crowds)
	}

	if len(forcing) > 0 {
		q.doubt(Likely, "The runtime was told of %s, but a %s that raises one is halted and would be here.", forcing[0].Problem, q.terms.Wave)
		q.headline = q.forcedSummary("A trap that no " + q.terms.Wave + " shows")
	}
	switch {
	case awaited.Activity == Stopped:
		q.note("The %s was stopped by: %v.", q.terms.Wave, v.Wave.Reasons())
	case v.Hang.Waiting && awaited.Endless:
		q.doubt(Likely, "Run on from here, the loop comes back to the same registers and memory. "+
			"One snapshot cannot prove a hang: something else may yet write what it reads.")
	case v.Hang.Waiting:
		q.doubt(Likely, "Every %s spins or waits at a barrier, so none can release another. %s", q.terms.Wave, q.whoMayWrite(crowds))
	case v.Cause != nil:
		q.doubt(Likely, "Other %ss still run. %s", q.terms.Wave, q.whoMayWrite([]*crowd{awaited}))
	default:
		q.doubt(Guess, "One snapshot cannot tell a hang from slow progress.")
	}
	if len(awaited.found) > 0 && awaited.found[0].Advice != "" && q.step == "" {
		q.step = awaited.found[0].Advice
	}
}

// whoMayWrite says what could still end the spins of some crowds.
func (q *inquiry) whoMayWrite(crowds []*crowd) string {
	local, other := false, false
	for _, c := range crowds {
		for _, poll := range c.Polls {
			local, other = local || poll.Space == wave.Local, other || poll.Space != wave.Local
		}
	}
	switch {
	case other:
		return "One snapshot cannot prove a hang: the host or another GPU may yet write what they wait for in global memory."
	case local:
		return fmt.Sprintf("What they read is in %s, which nothing outside their kernel can write. Only a limit in the loop itself could end it.", q.terms.Local)
	}
	return "One snapshot cannot prove a hang."
}

// describeBystanders groups the waves of a snapshot with a fault, and looks for a
// hang behind a trap that only served to force the dump.
func (q *inquiry) describeBystanders(forced bool) {
	v := q.verdict
	crowds := q.survey(forced)
	blamed := crowds[slices.IndexFunc(crowds, func(c *crowd) bool {
		return c.Activity == Faulted && slices.ContainsFunc(c.sites, func(s *site) bool { return s.pc == v.Wave.SourcePC() })
	})]
	q.setGroups(crowds, blamed)
	others := slices.DeleteFunc(crowds, func(c *crowd) bool { return c.Activity == Faulted })
	if forced && len(others) > 0 {
		v.Hang = q.hangOf(others, cmp.Or(q.findHangCause(ownCrowds(others)), slices.MinFunc(others, compareAwaited)))
		q.doubt(Likely, "The kernel does nothing but trap, as one that is launched to force a dump does. "+
			"One snapshot cannot prove that the others hang.")
	}
}

func (q *inquiry) survey(hung bool) []*crowd {
	sites := q.freshSites()
	q.classify(sites, hung)
	return q.crowds(sites, hung)
}

func (q *inquiry) setGroups(crowds []*crowd, first *crowd) {
	if first != nil {
		q.verdict.Groups = append(q.verdict.Groups, first.Group)
	}
	for _, c := range crowds {
		if c != first {
			q.verdict.Groups = append(q.verdict.Groups, c.Group)
		}
	}
}

// compareAwaited puts first the waves that the others most likely wait for: a
// barrier waits for whoever is not at it, and many wait for few.
func compareAwaited(a, b *crowd) int {
	order := []Activity{Stopped, Spinning, Running, AtBarrier}
	return cmp.Or(cmp.Compare(slices.Index(order, a.Activity), slices.Index(order, b.Activity)), cmp.Compare(a.Count, b.Count))
}

func (q *inquiry) hangOf(crowds []*crowd, awaited *crowd) *Hang {
	const told = 3
	hang := &Hang{Kernel: awaited.Kernel, Place: awaited.Place, Waiting: true}
	var clauses []string
	total := q.verdict.WaveCount - q.verdict.FaultedWaves
	for _, c := range crowds {
		hang.Waiting = hang.Waiting && (c.Activity == Spinning || c.Activity == AtBarrier)
		if len(clauses) >= told && c != awaited {
			continue
		}
		count := terminal.Number(c.Count)
		switch {
		case len(clauses) == 0 && c.Count == total && !c.Partial:
			count = terminal.Count(total, q.terms.Wave)
		case len(clauses) == 0:
			count += " of " + terminal.Count(total, q.terms.Wave)
		}
		if c.Kernel != awaited.Kernel && c.Kernel != "" {
			count += " in " + shortName(c.Kernel)
		}
		clauses = append(clauses, count+" "+c.Description)
	}
	hang.Waiting = hang.Waiting && len(q.passingThrough()) == 0
	if rest := len(crowds) - len(clauses); rest > 0 {
		clauses = append(clauses, fmt.Sprintf("the rest are at %s", terminal.Count(rest, "other place")))
	}
	hang.Summary = strings.Join(clauses, "; ")
	return hang
}

// passingThrough returns the workgroups whose waves are all at barriers which any barrier opens. They wait for nothing.
func (q *inquiry) passingThrough() map[*wave.Workgroup]int {
	arrived := map[*wave.Workgroup]int{}
	for i, s := range q.siteOf {
		if s.passing {
			arrived[q.snapshot.Waves[i].Workgroup]++
		}
	}
	maps.DeleteFunc(arrived, func(group *wave.Workgroup, count int) bool { return count != len(group.Waves) })
	return arrived
}
