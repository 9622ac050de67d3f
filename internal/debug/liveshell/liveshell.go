// Package liveshell adds the commands of a live process to the shell's table. It
// turns their words into calls of package control, and its stops into words.
package liveshell

import (
	"context"
	"errors"
	"slices"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/host/procfs"
)

// Live is a shell with a debugger behind it.
type Live struct {
	*shell.Session
	debugger *control.Debugger
	// argv is what "run" starts; it is empty after an attach.
	argv    []string
	started bool
	// background is the run that "continue &" started, or nil.
	background *backgroundRun
}

// New returns a shell that has no process yet. The debugger may be nil for one that only lists its commands.
func New(name string, debugger *control.Debugger, argv []string) *Live {
	l := &Live{Session: shell.New(name), debugger: debugger, argv: argv}
	commands := slices.Concat(l.runCommands(), l.breakpointCommands(), l.changeCommands())
	for _, command := range commands {
		if !slices.Contains([]string{"continue", "interrupt", "detach", "kill"}, command.Name) {
			command.Run = l.whileStopped(command.Run)
		}
	}
	l.Add(commands...)
	l.Absent = `the program is not being run: "run" starts it`
	return l
}

// Attach stops a running process's GPU work, and puts the focus where the verdict points.
func (l *Live) Attach(pid procfs.PID) error {
	if _, err := l.debugger.Attach(pid); err != nil {
		return err
	}
	l.started = true
	l.retarget()
	if l.Target != nil {
		l.FocusBlamed()
	}
	return nil
}

// Close kills a program that was launched, and detaches from any other.
func (l *Live) Close() error {
	l.endBackground()
	return l.debugger.Close()
}

type action = func(context.Context, *shell.Call) error

var errRunning = errors.New(`the program is running: "interrupt" stops it`)

func (l *Live) whileStopped(run action) action {
	return func(ctx context.Context, c *shell.Call) error {
		if l.background != nil {
			return errRunning
		}
		return run(ctx, c)
	}
}

// retarget shows the debugger's present snapshot.
func (l *Live) retarget() {
	switch {
	case l.debugger.PID() == 0:
		l.Absent = control.ErrNotRunning.Error()
	default:
		l.Absent = `the ROCm runtime is not running in the program: "continue" goes on`
	}
	l.Diagnosis = diagnose.OptionsFor(l.debugger.Origin())
	l.SetTarget(l.debugger.Table())
	l.markBreakpoints()
}

func (l *Live) markBreakpoints() {
	l.Breakpoints = nil
	for _, b := range l.debugger.Breakpoints() {
		if !b.Disabled {
			l.Breakpoints = append(l.Breakpoints, b.Addresses()...)
		}
	}
}
