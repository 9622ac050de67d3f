package gpulog

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// What PyTorch's reports say of each rank's collective.

func (m *Message) values(name string) (values []string) {
	for _, fact := range m.Facts {
		if fact.Name == name {
			values = append(values, string(fact.Value))
		}
	}
	return values
}

// readSnapshot weighs a desync report whose slowest ranks are inside a collective. Either others
// have gone past it, or all are in it, and then they may have called different ones.
func (m *Message) readSnapshot() {
	calls, callers := m.values("started"), m.values("started_by")
	switch {
	case slices.ContainsFunc(m.values("snapshot_of"), func(number string) bool { return decimal(number).Value > m.Sequence.Value }):
		m.Fault, m.Named = producer.LateRank, answer.Set(appendRanks(nil, m.Fact("joined")))
		m.Summary = fmt.Sprintf("Timed out after collective number %d, which %s did not finish", m.Sequence.Value, answer.Ranks(m.Named))
		m.Meaning = "The others had gone on to a later collective."
	case len(calls) > 1 && len(calls) == len(callers):
		m.Calls = map[int]string{}
		var sides []string
		for i, call := range calls {
			ranks := answer.Set(appendRanks(nil, callers[i]))
			for _, rank := range ranks {
				m.Calls[rank] = call
			}
			sides = append(sides, answer.Ranks(ranks)+" called "+call)
		}
		m.Fault, m.Action, m.Meaning = producer.Mismatch, answer.FixProgram, producer.MismatchMeaning
		m.Summary = fmt.Sprintf("Collective mismatch at number %d: %s", m.Sequence.Value, strings.Join(sides, ", but "))
	default:
		return
	}
	m.Facts = nil
}

// readFingerprints notes the two calls that TORCH_DISTRIBUTED_DEBUG found to differ, unless their ranks count within a group.
func (m *Message) readFingerprints() {
	caller, other := decimal(m.Fact("caller")), decimal(m.Fact("other_rank"))
	if !other.Known || caller != m.Rank {
		return
	}
	call := func(side string) string {
		return strings.Join([]string{m.Fact(side + "call"), m.Fact(side + "number"), m.Fact(side + "shape"), m.Fact(side + "type")}, " ")
	}
	m.Calls = map[int]string{caller.Value: call(""), other.Value: call("other_")}
}

// TimedOut returns the rank that a dump signal came from, if it was another and is named.
func (m *Message) TimedOut() wave.Optional[int] {
	rank := decimal(strings.TrimPrefix(m.Fact("timeout_on"), "rank "))
	rank.Known = rank.Known && rank.Value >= 0
	return rank
}
