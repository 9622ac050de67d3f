package adapter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-dap"
	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/diagnose/report"
	"gpudbg/wave"
)

// announce tells the editor of a stop, or of the program's end.
func (s *server) announce(stop process.Stop) {
	if s.stop.clear(); stop.Cause != process.Stepped {
		s.stop.hosts = nil
	}
	s.reportBreakpoints()
	if s.Debugger != nil && s.Debugger.PID() == 0 {
		if stop.Cause == process.Exited {
			s.ExplainExit(stop, s.print)
			s.emit("exited", dap.ExitedEventBody{ExitCode: exitCode(stop)})
		}
		s.emit("terminated", nil)
		return
	}
	body := dap.StoppedEventBody{Reason: "step", ThreadId: threadOf(s.View), AllThreadsStopped: true}
	switch b := stop.Breakpoint; {
	case s.Debugger == nil, stop.Cause == process.Faulted:
		body.Reason, body.Description, body.Text = "exception", s.exceptionName(), terminal.Clean(s.Verdict().Summary)
	case stop.Cause == process.Interrupted:
		body.Reason = "pause"
	case stop.Cause == process.Trapped:
		body.Reason, body.Description = "breakpoint", "The program's own debug trap"
	case stop.Cause == process.WaveEnded:
		body.Description = fmt.Sprintf("Wave %d has ended", stop.Wave)
	case b != nil && b.Location.AnyKernel:
		body.Reason = "entry"
	case b != nil:
		if body.Reason, body.HitBreakpointIds = "breakpoint", []int{int(b.Number)}; b.Watch != nil {
			old, now := eval.FromBytes(b.Watch.Type, stop.Touch.Old).Text(eval.Natural), eval.FromBytes(b.Watch.Type, stop.Touch.New).Text(eval.Natural)
			body.Reason, body.Text = "data breakpoint", terminal.Clean(fmt.Sprintf("%s was %s, and is %s", b.Watch.Expression, old, now))
			s.print(shell.NewLine(shell.Plain.Text(body.Text)))
		}
	}
	if stop.Problem != nil {
		s.complain("The breakpoint's condition cannot be evaluated: " + stop.Problem.Error())
	}
	for _, warning := range s.NewWarnings() {
		s.complain("warning: " + warning)
	}
	s.emit("stopped", body)
}

// exitCode counts a signal as shells do.
func exitCode(stop process.Stop) int {
	if stop.Signal != "" {
		return 128 + int(unix.SignalNum(stop.Signal))
	}
	return stop.ExitCode
}

func (s *server) exceptionName() string {
	switch verdict := s.Verdict(); {
	case verdict.Hang != nil:
		return "hang"
	case verdict.Fault == wave.NoFault:
		return "no fault"
	default:
		return strings.ReplaceAll(string(verdict.Fault), "_", " ")
	}
}

func (s *server) exceptionInfo() (any, error) {
	if s.Target == nil {
		return nil, errors.New(s.Absent)
	}
	verdict := s.Verdict()
	return dap.ExceptionInfoResponseBody{
		ExceptionId: s.exceptionName(), Description: terminal.Clean(verdict.Summary), BreakMode: "always",
		Details: &dap.ExceptionDetails{Message: terminal.Clean(verdict.Summary), StackTrace: s.verdictText()},
	}, nil
}

// explain prints the verdict in the console, in one piece.
func (s *server) explain() {
	if s.Target != nil {
		s.emit("output", dap.OutputEventBody{Category: "console", Output: s.verdictText()})
	}
}

func (s *server) verdictText() string {
	var text strings.Builder
	_ = report.Text(&text, s.Verdict(), report.Options{Sources: s.View, Width: consoleWidth}) // a builder takes everything
	return text.String()
}
