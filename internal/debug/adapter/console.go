package adapter

import (
	"context"
	"errors"
	"strings"
	"unicode/utf16"

	"github.com/google/go-dap"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
)

// evaluate runs a command only for what the user has typed in the console. A hover or
// a watch may hold text from the program's source, and is an expression that changes nothing.
func (s *server) evaluate(r *dap.EvaluateRequest) (any, error) {
	v, err := s.frame(r.Arguments.FrameId)
	if err != nil {
		return nil, err
	}
	text := strings.TrimSpace(r.Arguments.Expression)
	if r.Arguments.Context == "repl" {
		if assigns, _ := eval.IsAssignment(text); s.isCommand(v, text) {
			return s.command(r, v, text)
		} else if assigns {
			return s.command(r, v, "print "+text)
		}
	}
	n := s.expression(v, text)
	if expression, letters, ok := cutFormat(text); ok {
		n = s.expression(v, expression)
		n.format = letters
	}
	shown, err := s.show(n, r.Arguments.Format)
	return dap.EvaluateResponseBody{
		Result: shown.Value, Type: shown.Type, VariablesReference: shown.VariablesReference, IndexedVariables: shown.IndexedVariables, MemoryReference: shown.MemoryReference,
	}, err
}

// cutFormat reads "/x EXPRESSION".
func cutFormat(text string) (string, eval.Format, bool) {
	letters, expression, _ := strings.Cut(text, " ")
	format, err := eval.ParseFormat(strings.TrimPrefix(letters, "/"))
	return expression, format, err == nil && strings.HasPrefix(letters, "/")
}

// isCommand lets a variable win over a command: i, n, x and p are both.
func (s *server) isCommand(v session.View, text string) bool {
	if s.InBlock() || strings.Contains(text, "\n") {
		return true
	}
	if names, err := s.ScopeOf(v).FrameVariables(text); err == nil && (len(names) > 0 || !strings.HasPrefix(text, "!")) {
		// It may still be a command, as "p *p" is.
		assigns, _ := eval.IsAssignment(text)
		if _, err := s.ScopeOf(v).Evaluate(text); err == nil || assigns || strings.Trim(text, nameLetters) == "" {
			return false
		}
	}
	_, _, err := s.Resolve(text)
	return !errors.Is(err, shell.ErrUndefined) && !strings.HasPrefix(text, "/") && (err == nil || eval.Check(text) != nil || strings.Trim(text, nameLetters) == "")
}

// command runs lines of the shell in the frame that the editor has selected, and tells it what they changed.
func (s *server) command(r *dap.EvaluateRequest, v session.View, text string) (any, error) {
	s.View = v
	j, runs := &job{request: r.Seq}, s.Runs
	if command, args, err := s.Resolve(text); err == nil && !s.InBlock() && command.Group == shell.Running {
		j.runs = command.Repeat == shell.RepeatLine || command.Name == "run" || command.Name == "start"
		if (command.Name == "continue" || command.Name == "run") && args == "" {
			text += " &" // so that breakpoints can be changed meanwhile
		}
	}
	thread := threadOf(s.View)
	if j.runs {
		s.emit("continued", dap.ContinuedEventBody{ThreadId: thread, AllThreadsContinued: true})
	}
	s.start(j, func(ctx context.Context) func() {
		var printed strings.Builder
		emit := func(line shell.Line) { printed.WriteString(line.String() + "\n") }
		if j.runs {
			emit = s.print
		}
		var err error
		for line := range strings.Lines(text) {
			if _, err = s.Execute(ctx, line, emit); err != nil {
				break
			}
		}
		return func() {
			_, exits := errors.AsType[cli.ExitStatus](err)
			quits := exits || errors.Is(err, shell.ErrQuit)
			if quits {
				err = nil
			} else if err != nil && printed.Len() > 0 {
				s.emit("output", dap.OutputEventBody{Category: "console", Output: printed.String()})
			}
			s.respond(&r.Request, dap.EvaluateResponseBody{Result: strings.TrimSuffix(printed.String(), "\n")}, err)
			if quits {
				s.emit("terminated", nil)
			} else {
				s.follow(j, v, s.Runs != runs)
			}
		}
	})
	return nil, errLater
}

// follow brings the editor up to date after a command.
func (s *server) follow(j *job, before session.View, ran bool) {
	moved := s.Target != nil && (threadOf(s.View) != threadOf(before) || s.Lane != before.Lane)
	ended := s.Debugger != nil && !s.Running() && s.Debugger.PID() == 0 && s.configured
	if !j.runs && !ran && !moved && !ended && !s.Running() {
		if s.reportBreakpoints(); s.Target != before.Target || s.Elements != before.Elements {
			s.invalidate("variables")
		}
		if len(s.Substitutions) != len(before.Substitutions) || s.Wave != nil && before.Wave != nil && s.Wave.PC != before.Wave.PC {
			clear(s.stop.stacks)
			s.invalidate("stacks")
		}
		return
	}
	// Only a new stop moves an editor to another thread, and some take a second one in a row for a reason to continue.
	if !j.runs {
		s.emit("continued", dap.ContinuedEventBody{ThreadId: threadOf(s.View), AllThreadsContinued: true})
	}
	switch {
	case s.Running():
		s.goOn()
	case ran:
		s.announce(s.LastStop)
	case ended:
		s.announce(process.Stop{})
	default:
		s.emit("stopped", dap.StoppedEventBody{Reason: "goto", Description: "Chosen in the console", ThreadId: threadOf(s.View), AllThreadsStopped: true})
	}
}

func (s *server) completions(arguments dap.CompletionsArguments) any {
	v, err := s.frame(arguments.FrameId)
	units := utf16.Encode([]rune(arguments.Text))
	typed := string(utf16.Decode(units[:min(max(arguments.Column-s.columnOut(1), 0), len(units))]))
	items := []dap.CompletionItem{}
	if err == nil {
		head, words := s.Complete(v, typed)
		if _, _, err := s.Resolve(typed); err != nil || head == "" {
			_, names := s.Complete(v, "print "+typed)
			words = append(words, names...)
		}
		for _, word := range page(words, 0, maxRows) {
			items = append(items, dap.CompletionItem{Label: word, Length: len(utf16.Encode([]rune(typed[len(head):])))})
		}
	}
	return dap.CompletionsResponseBody{Targets: items}
}
