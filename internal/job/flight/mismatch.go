package flight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/answer"
)

// sameSizeOps take equally many elements from every rank. The others may be uneven by design.
var sameSizeOps = []string{
	"all_reduce", "broadcast", "reduce", "all_gather", "_all_gather_base", "all_gather_into_tensor", "_reduce_scatter_base", "reduce_scatter_tensor",
}

// shape is what all ranks' calls of one collective must share.
type shape struct {
	op, elementType string
	elements        int64
}

func shapeOf(c *Call) shape {
	s := shape{op: c.Op}
	// An uneven all_gather is recorded as a batch of these.
	if slices.Contains(sameSizeOps, c.Op) {
		s.elementType, s.elements = c.Type, c.Elements
	}
	return s
}

// camp is the ranks that made a collective in one way.
type camp struct {
	call  *Call
	ranks []int
}

// mismatch finds the first collective that ranks made in different ways, and that one of them got no further than.
func (j *job) mismatch() *answer.Answer {
	for _, g := range j.groups {
		camps, open := map[int64]map[shape]*camp{}, map[int64]bool{}
		for _, rank := range slices.Sorted(maps.Keys(g.views)) {
			view, previous := g.views[rank], int64(-1)
			for i := range view.Calls {
				c := &view.Calls[i]
				// The calls of one batch share a number.
				if c.Transfer || c.Number == previous || strings.Contains(c.Op, "coalesced") {
					continue
				}
				if previous = c.Number; camps[c.Number] == nil {
					camps[c.Number] = map[shape]*camp{}
				}
				same := camps[c.Number][shapeOf(c)]
				if same == nil {
					same = &camp{call: c}
					camps[c.Number][shapeOf(c)] = same
				}
				same.ranks = append(same.ranks, rank)
				open[c.Number] = open[c.Number] || !c.State.over() || c.State == Ended && c.Number == view.Entered
			}
		}
		for _, number := range slices.Sorted(maps.Keys(camps)) {
			if len(camps[number]) > 1 && open[number] {
				return disagreement(g, slices.Collect(maps.Values(camps[number])))
			}
		}
	}
	return nil
}

func disagreement(g *sharedGroup, camps []*camp) *answer.Answer {
	slices.SortFunc(camps, func(a, b *camp) int {
		return cmp.Or(cmp.Compare(len(b.ranks), len(a.ranks)), cmp.Compare(a.ranks[0], b.ranks[0]))
	})
	usual, odd := camps[0], camps[1]
	what, detail := "called different collectives", func(*Call) string { return "" }
	if usual.call.Op == odd.call.Op {
		what, detail = "passed different sizes or types", func(c *Call) string {
			return fmt.Sprintf(" with %s of %s", terminal.Count(int(c.Elements), "element"), c.Type)
		}
	}
	a := &answer.Answer{Confidence: answer.Certain, Action: answer.FixProgram,
		Advice: "Make every rank of the group call the same collectives in the same order, with the same sizes and types."}
	if len(usual.ranks) > len(odd.ranks) {
		for _, c := range camps[1:] {
			a.Culprits = append(a.Culprits, c.ranks...)
		}
		a.Culprits = answer.Set(a.Culprits)
	}
	a.Summary = fmt.Sprintf("Mismatch: %s called %s%s, but %s called %s%s", answer.Ranks(odd.ranks), describe(g, odd.call), detail(odd.call),
		answer.Ranks(usual.ranks), usual.call.Op+at(usual.call), detail(usual.call))
	a.Evidence = []string{fmt.Sprintf("The flight records show that the ranks %s under one number.", what)}
	if a.Culprits == nil {
		a.Evidence = append(a.Evidence, "Neither side is the smaller, so neither is singled out.")
	}
	for _, c := range camps {
		w := answer.Wait{Ranks: c.ranks, In: describe(g, c.call) + detail(c.call)}
		if c == usual {
			w.For = a.Culprits
		}
		a.Waits = append(a.Waits, w)
	}
	return a
}

func at(c *Call) string {
	if c.Place == "" {
		return ""
	}
	return " at " + c.Place
}
