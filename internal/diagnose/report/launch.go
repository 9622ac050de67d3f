package report

import (
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func (s *screen) launchedBy() {
	l := s.verdict.Launch
	if l == nil {
		return
	}
	if s.section("Launched by"); l.Replay {
		s.section("Replayed by")
	}
	s.hostStack(l.Stack, 3)
	for _, other := range l.Others[:s.limit(len(l.Others), 2)] {
		s.section("or by")
		s.hostStack(other.Stack, 2)
	}
	s.section("Captured by")
	s.hostStack(l.Capture, 2)
}

func (s *screen) pending() {
	p := s.verdict.Pending
	if p == nil || s.verdict.Launch != nil {
		return
	}
	s.section("Not awaited")
	calls := p.Calls[:s.limit(len(p.Calls), 3)]
	for i, call := range calls {
		if left := p.Count - len(calls); left > 0 && i == len(calls)/2 {
			s.say(fmt.Sprintf("and %s more, then", terminal.Number(left)), s.palette.Faint)
		}
		s.say(call.Subject(), s.palette.Name)
		s.hostStack(call.Stack, 1)
	}
}

// hostStack shows the user's frames, after the innermost of a package that they called.
func (s *screen) hostStack(stack diagnose.HostStack, most int) {
	telling := stack.Telling()
	if telling < 0 && !s.options.Full {
		// With no frame of the user's, the outermost tell what the thread is for.
		for _, frame := range stack[max(len(stack)-most, 0):] {
			s.hostFrame(frame, s.palette.Faint)
		}
		return
	}
	inner := slices.IndexFunc(stack, func(f diagnose.HostFrame) bool { return f.Owner != diagnose.FrameworkCode })
	for i, frame := range stack {
		switch {
		case i == telling:
			s.hostFrame(frame, s.palette.Strong)
			most--
		case s.options.Full || i == inner:
			s.hostFrame(frame, s.palette.Faint)
		case i > telling && frame.Owner == stack[telling].Owner && most > 0:
			s.hostFrame(frame, plain)
			most--
		}
	}
}

func (s *screen) hostFrame(frame diagnose.HostFrame, look style) {
	text := frame.Label()
	if s.options.Sources != nil && frame.Line > 0 && (frame.Language == wave.Python || frame.Owner == diagnose.UserCode) {
		if source, err := s.options.Sources.Source(string(frame.File)); err == nil && !source.Changed && int(frame.Line) <= len(source.Lines) {
			text += ":  " + strings.ReplaceAll(strings.TrimSpace(source.Lines[frame.Line-1]), "\t", " ")
		}
	}
	s.say(terminal.Clip(terminal.Clean(text), s.room()), look)
}
