package gpulog

import (
	"slices"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

const (
	tracebackAnchor = "Traceback (most recent call last)"
	// frameGap is the lines from one frame to the next: its code, and the marks under it.
	frameGap = 8
)

// chainAnchors come between an exception and the one that it led to.
var chainAnchors = []string{"uring handling of the above exception", "exception was the direct cause of"}

var (
	frameLine     = &pattern{source: `^File "([^"]+)", line (\d+)(?:, in (.+))?`}
	exceptionLine = &pattern{source: `^((?:\w+\.)*\w*(?:Error|Exception|Exit|Interrupt|Expired|Timeout|Iteration|Empty))(?:: *(.*))?$`}
)

// traceback is Python's, while its lines are still coming.
type traceback struct {
	origin Origin
	// source is the innermost frame of the user's own code.
	source *Source
	last   int64
	// fatal is true if it is known to have ended its process.
	fatal bool
	// prefixed is true if its lines have the prefix of the first. A logger prints that only once.
	prefixed bool
}

// followTraceback returns the traceback that a line ends, and whether the line is only a part of one.
func (s *scanner) followTraceback(l *line) (ended *traceback, inside bool) {
	if strings.Contains(l.text, tracebackAnchor) {
		// PyTorch's prefix comes from its hook for exceptions that nothing caught.
		fatal := strings.Contains(l.raw, "]: "+tracebackAnchor) && l.ownRank || strings.Contains(l.text, " hit an exception")
		s.latest = &traceback{origin: l.Origin, last: l.Line, fatal: fatal}
		s.stream(*l).traceback = s.latest
		s.attend(frameGap)
		return nil, false
	}
	if t := s.latest; t != nil && !t.prefixed && l.Line-t.last <= 2 && t.origin.SameWriter(&l.Origin) {
		if t.prefixed = t.origin.streamID() == l.streamID(); !t.prefixed {
			l.absorb(t.origin)
			t.last = l.Line
		}
	}
	from := s.streams[l.streamID()]
	if from == nil {
		return nil, false
	}
	if containsAny(l.text, chainAnchors) && from.exception != nil {
		from.exception.dropped = true
	}
	t := from.traceback
	if t == nil || l.Line-t.last > int64(frameGap*max(len(s.streams), 2)) {
		return nil, false
	}
	if match := frameLine.find(l.text); match != nil {
		if !answer.InPythonLibrary(match[1]) {
			t.source = &Source{keep(match[1]), decimal(match[2]), keep(match[3])}
		}
		t.last = l.Line
		s.attend(frameGap)
		return nil, true
	}
	if exceptionLine.find(l.text) == nil {
		return nil, strings.HasPrefix(l.text, "raise ")
	}
	from.traceback, s.latest = nil, nil
	return t, false
}

// notCauses are the exceptions with which a launcher or a signal ends a process, or with which it learns of another's end.
var notCauses = []string{"ChildFailedError", "SignalException", "KeyboardInterrupt", "SystemExit", "CalledProcessError", "ProcessExitedException",
	"ProcessRaisedException", "CancelledError", "DistBackendError", "BrokenPipeError", "ConnectionResetError", "EOFError"}

// programErrors can hardly come from anything but the program or its input.
var programErrors = []string{"AssertionError", "AttributeError", "ImportError", "IndexError", "KeyError", "ModuleNotFoundError", "NameError",
	"NotImplementedError", "StopIteration", "SyntaxError", "TypeError", "UnboundLocalError", "ValueError", "ZeroDivisionError"}

// raised gives a message the place from which Python raised it. If the line was no known message, it becomes one.
func (s *scanner) raised(t *traceback, l line, known *Message) {
	if known != nil {
		if place := t.source.Place(); place != "" && known.Fact(RaisedAt) == "" {
			known.Facts = append(known.Facts, Fact{RaisedAt, Text(place)})
		}
		return
	}
	match, from := exceptionLine.find(l.text), s.stream(l)
	name := match[1][strings.LastIndex(match[1], ".")+1:]
	follows := func(m *Message) bool {
		return m.Fault != producer.Progress && !m.dropped && l.Line-m.lastLine <= nearLines
	}
	if slices.Contains(notCauses, name) || slices.ContainsFunc(from.recent, follows) {
		return
	}
	m := &Message{Origin: l.Origin, Fault: producer.Exception, Producer: "Python", Source: t.source, Count: 1, parts: partRule, lastLine: l.Line,
		Summary: string(keep(name)), Meaning: "An exception on the CPU ended this process.", Facts: []Fact{{"type", keep(name)}}}
	if place := t.source.Place(); place != "" {
		m.Summary += " at " + place
	}
	if match[2] != "" {
		m.Summary += ": " + brief(string(keep(match[2])))
	}
	if slices.Contains(programErrors, name) {
		m.Action = answer.FixProgram
	}
	if from.exception = m; t.fatal {
		s.start(m, from)
	} else {
		s.unproven = m
	}
}

// RaisedAt is the name of the fact that gives the user's line in Python's traceback.
const RaisedAt = "raised_at"

// proveException lists the last traceback, once a launcher reports an exit that nothing else explains.
// Programs also print those of exceptions that they have handled.
func (s *scanner) proveException(exit *Message) {
	m := s.unproven
	s.unproven = nil
	explains := func(m *Message) bool { return !m.IsExit() && !m.dropped && m.Fault != wave.NoFault }
	if m != nil && !m.dropped && exit.Line-m.Line <= nearLines && exit.rule.Kind == producer.Exited &&
		!slices.ContainsFunc(s.log.Runtime, explains) && !slices.ContainsFunc(s.log.Notices, explains) {
		s.log.Notices = slices.Insert(s.log.Notices, max(len(s.log.Notices)-1, 0), m)
	}
}
