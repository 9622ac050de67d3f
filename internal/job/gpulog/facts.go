package gpulog

import (
	"cmp"
	"slices"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// Fact is something that a message says, under the name that its producer's rule gives it.
type Fact struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
}

// Source is a place in the user's code.
type Source struct {
	File     Text               `json:"file"`
	Line     wave.Optional[int] `json:"line"`
	Function Text               `json:"function"`
}

// Place returns "train.py:32", or "" if the line is unknown.
func (s *Source) Place() string {
	if s == nil || s.File == "" || !s.Line.Known {
		return ""
	}
	return answer.Place(string(s.File), s.Line.Value)
}

const (
	// mostValues is how many different values of one fact a message keeps.
	mostValues = 8
	// mostNamed bounds the ranks that one message can name.
	mostNamed = 1 << 14
)

// facts returns the named groups that took part in a match.
func (p *pattern) facts(text string) (facts []Fact, ok bool) {
	match := p.find(text)
	for i, name := range p.compiled.SubexpNames()[:len(match)] {
		if name != "" && match[i] != "" {
			facts = append(facts, Fact{name, keep(match[i])})
		}
	}
	return facts, match != nil
}

func withFacts(facts, more []Fact) []Fact {
	for _, fact := range more {
		values := 0
		for _, old := range facts {
			if old.Name == fact.Name {
				values++
			}
		}
		if values < mostValues && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	return facts
}

// Fact returns the first value of that name, or "".
func (m *Message) Fact(name string) string {
	if at := slices.IndexFunc(m.Facts, func(f Fact) bool { return f.Name == name }); at >= 0 {
		return string(m.Facts[at].Value)
	}
	return ""
}

// learn takes a fact about whose line it is, and reports whether it is one.
func (o *Origin) learn(fact Fact) bool {
	number := decimal(string(fact.Value))
	switch fact.Name {
	case "rank":
		// A prefix has the job's rank, where a message may count within a group.
		if !o.ownRank {
			o.Rank, o.ownRank = number, true
		}
	case "local_rank":
		o.LocalRank = number
	case "worker":
		o.LocalRank, o.Worker = number, true
	case "host":
		o.Host = fact.Value
	case "pid":
		o.PID = number
	default:
		return false
	}
	return true
}

// learn puts the facts that have a meaning into their fields, and lists the others.
func (m *Message) learn(facts []Fact) {
	for _, fact := range facts {
		number := decimal(string(fact.Value))
		switch fact.Name {
		case "ranks":
			m.Named = answer.Set(appendRanks(m.Named, string(fact.Value)))
		case "gpu":
			fill(&m.GPUIndex, number)
		case "kernel":
			fill(&m.Kernel, fact.Value)
		case "dump":
			fill(&m.DumpFile, fact.Value)
		case "collective":
			fill(&m.Collective, fact.Value)
		case "sequence":
			fill(&m.Sequence, number)
		case "group":
			fill(&m.Group, fact.Value)
		case "file":
			fill(&m.source().File, fact.Value)
		case "line":
			fill(&m.source().Line, number)
		case "function":
			fill(&m.source().Function, fact.Value)
		default:
			if !m.Origin.learn(fact) {
				m.Facts = withFacts(m.Facts, []Fact{fact})
			}
		}
	}
}

func (m *Message) source() *Source {
	if m.Source == nil {
		m.Source = &Source{}
	}
	return m.Source
}

// appendRanks reads "0, 4" and "1-3,7".
func appendRanks(ranks []int, list string) []int {
	for span := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(strings.TrimSpace(span), "-")
		from, to := decimal(first), decimal(cmp.Or(last, first))
		for rank := from.Value; from.Known && rank <= min(to.Value, 1<<30) && len(ranks) < mostNamed; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// word returns what stands for a name in a rule's title.
func (m *Message) word(name string) string {
	switch name {
	case "place":
		return m.Source.Place()
	case "function":
		return string(cmp.Or(m.Source, &Source{}).Function)
	case "ranks":
		if len(m.Named) > 0 {
			return answer.Ranks(m.Named)
		}
	case "host":
		return string(m.Host)
	case "gpu":
		return given("%d", m.GPUIndex)
	case "kernel":
		return brief(KernelName(m.Kernel))
	case "collective":
		return string(m.Collective)
	case "sequence":
		return given("%d", m.Sequence)
	}
	return brief(m.Fact(name))
}

// title fills in the rule's. Its pieces are by turns outside and inside square brackets.
func (m *Message) title() string {
	var title strings.Builder
	for i, piece := range strings.Split(strings.ReplaceAll(m.rule.Title, "]", "["), "[") {
		text, whole := "", true
		for j, part := range strings.Split(strings.ReplaceAll(piece, "}", "{"), "{") {
			if j%2 == 1 {
				part = m.word(part)
				whole = whole && part != ""
			}
			text += part
		}
		if whole || i%2 == 0 {
			title.WriteString(text)
		}
	}
	return title.String()
}
