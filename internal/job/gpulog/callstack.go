package gpulog

import (
	"slices"
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/producer"
	"gpudbg/wave"
)

// CalledAt is the name of the fact that gives the user's line which called a collective that timed out.
const CalledAt = "called_at"

const callStackHeading = "Stack trace of the failed collective:"

var callFrame = &pattern{source: `^#(\d+) .* from (.+):(\d+)$`}

// callStack is the one that PyTorch's watchdog prints, innermost first, while its lines are still coming.
type callStack struct {
	// about are the messages of its collective, and next is the number of the frame to come.
	about []*Message
	next  int
}

// readCallStack reports whether the line is a frame of such a stack. Only the heading has PyTorch's prefix.
func (s *scanner) readCallStack(l line, from *stream) bool {
	writer := l.streamID()
	writer.rank = l.task
	if strings.Contains(l.text, callStackHeading) {
		if len(s.callStacks) == maxStreams {
			clear(s.callStacks)
		}
		// If another rank's is still open, nothing tells whose frames follow.
		rival := s.callStacks[writer]
		s.callStacks[writer] = &callStack{}
		if from != nil && l.ownRank && (rival == nil || rival.next > 0) {
			s.callStacks[writer].about = timedOut(from)
		}
		s.attend(frameGap)
		return false
	}
	if !strings.HasPrefix(l.text, "#") {
		return false
	}
	stack, match := s.callStacks[writer], callFrame.find(l.text)
	if stack == nil || match == nil {
		return false
	}
	if decimal(match[1]) != wave.Known(stack.next) {
		stack.about = nil
	}
	if file := match[2]; strings.HasSuffix(file, ".py") && !answer.InPythonLibrary(file) {
		for _, m := range stack.about {
			m.Facts = append(m.Facts, Fact{CalledAt, keep(answer.Place(file, decimal(match[3]).Value))})
		}
		stack.about = nil
	}
	if stack.next++; stack.about != nil {
		s.attend(frameGap)
	}
	return true
}

// timedOut returns a rank's messages about the collective whose stack comes next, or none if there are several.
func timedOut(from *stream) (about []*Message) {
	for _, m := range from.recent {
		if (m.Fault == CollectiveTimeout || m.Fault == producer.Progress) && m.Sequence.Known && !m.stacked {
			m.stacked, about = true, append(about, m)
		}
	}
	if slices.ContainsFunc(about, func(m *Message) bool { return m.Sequence != about[0].Sequence }) {
		return nil
	}
	return about
}
