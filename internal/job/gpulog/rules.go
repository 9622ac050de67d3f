package gpulog

import (
	"slices"
	"strings"
	"sync"

	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// rule is a producer's, with patterns that compile on first use.
type rule struct {
	producer.Rule
	producer            Text
	first, unless, skip *pattern
	then                []*pattern
}

var rules = sync.OnceValue(func() (all []*rule) {
	optional := func(source string) *pattern {
		if source == "" {
			return nil
		}
		return &pattern{source: source}
	}
	for _, p := range producer.All() {
		for _, data := range p.Rules {
			r := &rule{Rule: data, producer: Text(p.Name), first: optional(data.Pattern), unless: optional(data.Unless), skip: optional(data.Skip)}
			for _, source := range data.Then {
				r.then = append(r.then, optional(source))
			}
			all = append(all, r)
		}
	}
	return all
})

// block is a rule's message whose further lines may yet come.
type block struct {
	rule    *rule
	message *Message
	// left counts the writer's lines that are still looked at.
	left int
}

// match returns the facts of a line that is the rule's.
func (r *rule) match(l line) ([]Fact, bool) {
	if !containsAny(l.raw, r.Anchors) || r.unless != nil && r.unless.find(l.text) != nil {
		return nil, false
	}
	return r.first.facts(l.text)
}

// readMarks notes whose line it is, where the message itself says so.
func readMarks(l *line) {
	if !l.anchored {
		return
	}
	for _, r := range rules() {
		if r.Use != producer.Mark {
			continue
		}
		if facts, ok := r.match(*l); ok {
			for _, fact := range facts {
				l.learn(fact)
			}
		}
	}
}

// readBlock tries a line as a further one of the writer's open message.
func (s *scanner) readBlock(l line, from *stream) bool {
	if from == nil || from.block.left == 0 {
		return false
	}
	b := &from.block
	if b.rule.skip != nil && b.rule.skip.find(l.text) != nil {
		s.keepOpen(b)
		return true
	}
	for _, then := range b.rule.then {
		if facts, ok := then.facts(l.text); ok {
			b.message.learn(facts)
			b.message.lastLine = l.Line
			s.keepOpen(b)
			return true
		}
	}
	b.left--
	return false
}

func (s *scanner) keepOpen(b *block) {
	b.left = b.rule.Reach
	// Some copies of a log have an empty line after each.
	s.attend(2 * b.left)
}

// readRule applies the first rule that matches. If the line is already part of a
// runtime's message, which is known, a rule can only add to that.
func (s *scanner) readRule(l line, known *Message) *Message {
	if !l.anchored {
		return known
	}
	for _, r := range rules() {
		if r.Use == producer.Mark || known != nil && r.Kind != producer.ByWords {
			continue
		}
		facts, ok := r.match(l)
		switch {
		case !ok:
			continue
		case r.Use == producer.Hint:
			s.hints[r.Kind] = withFacts(s.hints[r.Kind], facts)
			// Warnings and errors can share a line.
			continue
		case r.Use == producer.AllClear:
			s.clear(r, l)
			return nil
		case known == nil:
			known = s.report(r, facts, l)
		case known.rule == nil && known.Echo():
			known.rule, known.Producer = r, r.producer
			fallthrough
		default:
			known.learn(facts)
		}
		b := &s.stream(l).block
		*b = block{rule: r, message: known}
		s.keepOpen(b)
		break
	}
	return known
}

// saying is a message's words, and the launcher's number for their writer.
type saying struct {
	words string
	task  wave.Optional[int]
}

// report starts a rule's message, or returns the one that the line only repeats.
func (s *scanner) report(r *rule, facts []Fact, l line) *Message {
	m := &Message{Origin: l.Origin, Fault: r.Kind, Producer: r.producer, Count: 1, rule: r, parts: partRule, lastLine: l.Line}
	if r.Kind == producer.ByWords {
		m.Fault = faultOfWords(l.text)
	}
	m.learn(facts)
	readLibraryPrefix(l.text, &m.Origin)
	// An engine that waits for its workers is none of them.
	if m.IsWait() && strings.HasPrefix(string(m.Label), "EngineCore") {
		m.LocalRank, m.Worker = wave.Optional[int]{}, false
	}
	m.opening = m.title()
	from := s.stream(l)
	if earlier := s.repeated(m, l, from); earlier != nil {
		if earlier.lastLine = l.Line; earlier.rule == r && earlier.SameWriter(&m.Origin) {
			earlier.Count++
			earlier.learn(facts)
		}
		return earlier
	}
	if len(s.said) >= maxStreams {
		clear(s.said)
	}
	if l.ownRank {
		s.said[saying{m.opening, l.task}] = m
	}
	s.lastOfKind[m.Fault] = m
	s.start(m, from)
	return m
}

// repeated returns the message that tells of the same event as m.
func (s *scanner) repeated(m *Message, l line, from *stream) *Message {
	r := m.rule
	if r.Needs != "" {
		return nil
	}
	for _, earlier := range slices.Backward(from.recent) {
		same := earlier.rule == r && earlier.opening == m.opening && slices.Equal(earlier.Named, m.Named) && earlier.Group == m.Group && r.Kind != producer.Exited
		// A program aborts in its own words after any error.
		echoed := r.Use == producer.Echo && (earlier.Fault == m.Fault || r.Kind == producer.Exception && earlier.isError())
		if (same || echoed) && !earlier.dropped && earlier.SameWriter(&m.Origin) {
			return earlier
		}
		if r.Use == producer.Report && earlier.rule != nil && earlier.rule.Use == producer.Echo && earlier.Fault == m.Fault && earlier.SameWriter(&m.Origin) {
			earlier.dropped = true
		}
	}
	// A process that dies prints its error again without PyTorch's prefix, and an engine or launcher quotes it.
	if earlier := s.said[saying{m.opening, l.task}]; earlier != nil && !m.ownRank && r.Kind != producer.Exited {
		return earlier
	}
	nameless := !m.Rank.Known && !m.LocalRank.Known && !m.PID.Known
	if earlier := s.lastOfKind[m.Fault]; earlier != nil && !earlier.dropped && (r.Use == producer.Echo && nameless || strings.Contains(l.text, engineQuote)) {
		return earlier
	}
	return nil
}

// engineQuote is how vLLM's engine repeats a worker's error.
const engineQuote = "Worker failed with error"

func (s *scanner) clear(r *rule, l line) {
	s.log.Notices = slices.DeleteFunc(s.log.Notices, func(m *Message) bool {
		// The line may come from another of the host's processes.
		m.dropped = m.dropped || m.Producer == r.producer && m.Fault == r.Kind && !differ(m.Host, l.Host) && !differ(m.task, l.task)
		return m.dropped
	})
}

// finishRules completes the messages of rules, and drops those that came to nothing.
func (s *scanner) finishRules(messages []*Message) []*Message {
	messages = slices.DeleteFunc(messages, func(m *Message) bool {
		return m.dropped || m.rule != nil && m.rule.Needs != "" && m.Fact(m.rule.Needs) == ""
	})
	for _, m := range messages {
		if m.rule == nil {
			continue
		}
		if m.Fault == producer.Exited {
			m.readStatus()
		}
		if m.Fact("snapshot_of") != "" {
			m.readSnapshot()
		} else if m.Fault == producer.Mismatch {
			m.readFingerprints()
		}
		if m.rule.Kind == producer.ByWords && !isSpecific(m.Fault) {
			m.Fault = faultOfWords(m.Fact("exception"))
		}
		m.learn(s.hints[m.Fault])
		fill(&m.Summary, m.title())
		fill(&m.Meaning, m.rule.Meaning)
		fill(&m.Action, m.rule.Action)
	}
	return messages
}

// faultWords are the words in which drivers, debuggers and tools name a GPU's exceptions, the more particular first.
var faultWords = []struct {
	words string
	fault wave.Fault
}{
	{"misaligned address", wave.MisalignedAddress}, {"misaligned shared", wave.MisalignedAddress},
	{"illegal instruction", wave.IllegalInstruction}, {"stack overflow", wave.StackOverflow}, {"assert", wave.Abort}, {"aborted", wave.Abort},
	{"out of range address", wave.MemoryViolation}, {"out-of-range", wave.MemoryViolation}, {"mmu fault", wave.MemoryViolation},
	{"illegal address", wave.MemoryViolation}, {"address space", wave.MemoryViolation}, {"segmentation fault", wave.MemoryViolation},
	{"bus error", wave.ApertureViolation}, {"arithmetic exception", wave.MathError},
	{"out of memory", producer.OutOfMemory}, {"outofmemory", producer.OutOfMemory}, {"no binary for gpu", InvalidISA},
}

func faultOfWords(text string) wave.Fault {
	text = strings.ReplaceAll(strings.ToLower(text), "_", " ")
	for _, known := range faultWords {
		if strings.Contains(text, known.words) {
			return known.fault
		}
	}
	return wave.UnknownFault
}
