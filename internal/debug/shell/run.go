package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/script"
)

// Stdio is where a session reads and prints.
type Stdio struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run is a session's whole life on the command line: the opening verdict, the
// steps, and then the prompt or whatever is piped in. SIGINT interrupts the command
// that is running, or else the next one of the steps. SIGTERM and SIGHUP end the
// session, so that the caller can clean up.
func (s *Shell) Run(ctx context.Context, flags Flags, stdio Stdio) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	r := &runner{Shell: s, Flags: flags, Stdio: stdio, palette: terminal.PaletteFor(stdio.Out)}
	r.interrupts = make(chan os.Signal, 1)
	signal.Notify(r.interrupts, os.Interrupt)
	defer signal.Stop(r.interrupts)
	s.Width = min(terminal.Width(stdio.Out, s.Width), s.Width)
	if err := r.all(ctx); !errors.Is(err, ErrQuit) {
		return err
	}
	return nil
}

// runner prints what a session's commands do. Its methods return an error only to end the session.
type runner struct {
	*Shell
	Flags
	Stdio
	palette terminal.Palette
	ran     int
	// interrupts holds a Ctrl-C that no command has answered.
	interrupts chan os.Signal
}

// takeInterrupt reports whether a Ctrl-C is unanswered, and forgets it.
func (r *runner) takeInterrupt() bool {
	select {
	case <-r.interrupts:
		return true
	default:
		return false
	}
}

func (r *runner) all(ctx context.Context) error {
	in, ok := r.In.(*os.File)
	typed := ok && term.IsTerminal(int(in.Fd()))
	if !r.Batch && !r.JSON && !r.Quiet && r.Target != nil {
		cli.Warn(r.Err, r.NewWarnings()...)
		r.Greet(ctx, r.print)
	}
	for _, step := range r.Steps {
		if err := r.step(ctx, step); err != nil {
			return err
		}
	}
	switch {
	case r.Batch && len(r.Steps) > 0:
		return nil
	case !typed:
		if err := r.script(ctx, "", r.In); err != nil {
			return err
		}
	case !r.Batch:
		return r.prompt(ctx)
	}
	if r.Batch && r.ran == 0 && r.Target != nil {
		_, err := r.command(ctx, "explain", nil)
		return err
	}
	return nil
}

// Greet prints the verdict and where the focus is.
func (s *Shell) Greet(ctx context.Context, emit func(Line)) {
	// Neither command can fail when there is a wave.
	_, _ = s.run(ctx, "explain", emit)
	if s.Wave != nil {
		emit(Line{})
		_, _ = s.run(ctx, "wave", emit)
	}
}

func (r *runner) step(ctx context.Context, step Step) error {
	if script.IsStarlark(step.Script) {
		step = Step{Command: "source " + step.Script}
	}
	switch step.Script {
	case "":
		_, err := r.command(ctx, step.Command, nil)
		return err
	case "-":
		return r.script(ctx, "", r.In)
	}
	text, err := readScript(step.Script)
	if err != nil {
		return err
	}
	return r.script(ctx, step.Script, text)
}

// script runs a file up to its first failure, as gdb does, or with no path all of standard input.
func (r *runner) script(ctx context.Context, path string, text io.Reader) error {
	next, stop := iter.Pull2(commandsIn(text))
	for {
		var more bool
		line, err := await(ctx, func() (line scriptLine, err error) { line, err, more = next(); return line, err })
		if ctx.Err() != nil {
			return context.Cause(ctx) // The read may still be waiting, so it cannot be stopped.
		}
		failed := false
		if err == nil && more {
			if path == "" {
				r.takeInterrupt() // The line may have come long after it.
			}
			failed, err = r.command(ctx, line.text, func(err error) error {
				if path == "" {
					return err
				}
				return &scriptError{path, line.number, err}
			})
		}
		if err != nil || !more || failed && path != "" {
			r.endBlock()
			stop()
			return err
		}
	}
}

// await returns what read does, unless ctx ends first.
func await[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

// command runs one line and reports its failure, with the place that locate adds.
func (r *runner) command(outer context.Context, line string, locate func(error) error) (failed bool, end error) {
	ctx, stop := signal.NotifyContext(outer, os.Interrupt)
	defer stop()
	if r.takeInterrupt() {
		stop()
	}
	r.ran++
	var err error
	if r.JSON {
		var record Record
		record, err = r.Capture(ctx, line)
		if err := cli.WriteJSONLine(r.Out, record); err != nil {
			return true, err
		}
	} else {
		_, err = r.Execute(ctx, line, r.print)
		cli.Warn(r.Err, r.NewWarnings()...)
	}
	stop() // This waits until a signal on its way has reached r.interrupts too.
	if r.answeredInterrupt || errors.Is(err, ErrInterrupted) {
		r.takeInterrupt()
	}
	_, exits := errors.AsType[cli.ExitStatus](err)
	switch {
	case outer.Err() != nil:
		return true, context.Cause(outer)
	case err == nil, exits, errors.Is(err, ErrQuit):
		return false, err
	case locate != nil:
		err = locate(err)
	}
	if r.Batch {
		return true, err
	}
	if !r.JSON {
		fmt.Fprintln(r.Err, terminal.PaletteFor(r.Err).Bad("error:"), terminal.CleanLines(err.Error()))
	}
	return true, nil
}

func (r *runner) print(line Line) {
	if !r.palette.Enabled {
		fmt.Fprintln(r.Out, line)
		return
	}
	var text strings.Builder
	for _, span := range line.Spans {
		text.WriteString(paint(r.palette, span))
	}
	fmt.Fprintln(r.Out, text.String())
}

func paint(p terminal.Palette, span Span) string {
	switch span.Role {
	case Faint:
		return p.Faint(span.Text)
	case Heading, Keyword:
		return p.Strong(span.Text)
	case Function, Notice:
		return p.Caution(span.Text)
	case Path, Good, Literal:
		return p.Good(span.Text)
	case Name:
		return p.Name(span.Text)
	case Bad:
		return p.Bad(span.Text)
	}
	return span.Text
}
