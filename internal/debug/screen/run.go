// Package screen is the full-screen debugger, on Bubble Tea. It draws a shell
// session: its panes show what the shell's commands and views give, and its keys
// move the focus or run commands. It knows nothing of dumps or live processes.
//
// Nothing that reads a snapshot runs on the goroutine that draws.
package screen

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	tea "charm.land/bubbletea/v2"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/shell"
)

// ErrNoTerminal is the error of Run where input or output is redirected.
var ErrNoTerminal = errors.New("the TUI needs a terminal; for a pipe or a script, use the prompt's --batch and --ex")

// Options says where the screen is and how it starts.
type Options struct {
	// Input and Output are the terminal. They default to the standard ones.
	Input, Output *os.File
	// Steps are run first, in the console.
	Steps []shell.Step
	// ProgramOutput is what a live program prints. It is shown in the console. It may be nil.
	ProgramOutput io.Reader
}

// Check returns the refusal that Run would, so that it can come before long work.
func (o Options) Check() error {
	if !terminal.IsTerminal(cmp.Or(o.Input, os.Stdin)) || !terminal.IsTerminal(cmp.Or(o.Output, os.Stdout)) || os.Getenv("TERM") == "dumb" {
		return ErrNoTerminal
	}
	return nil
}

// Run shows a session until the user quits, ctx ends, or SIGTERM or SIGHUP arrives.
// When it returns, the terminal is as it was and nothing is using the session.
func Run(ctx context.Context, sh *shell.Shell, options Options) error {
	if err := options.Check(); err != nil {
		return err
	}
	input, output := cmp.Or(options.Input, os.Stdin), cmp.Or(options.Output, os.Stdout)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	working, cancel := context.WithCancel(ctx)
	m := newModel(working, sh, options.Steps)
	m.console.history = shell.LoadHistory()
	defer m.workers.close()
	defer cancel()

	program := tea.NewProgram(m, tea.WithInput(input), tea.WithOutput(output), tea.WithoutSignalHandler(), tea.WithFPS(120))
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	go func() {
		for {
			select {
			case <-interrupts:
				program.Send(change((*model).interrupt))
			case <-working.Done():
				program.Quit()
				return
			}
		}
	}()
	if options.ProgramOutput != nil {
		go forward(options.ProgramOutput, program)
	}
	if _, err := program.Run(); err != nil {
		return err
	}
	return errors.Join(m.exit, context.Cause(ctx))
}

// forward copies a live program's output to the console.
func forward(output io.Reader, program *tea.Program) {
	for reader := bufio.NewReader(output); ; {
		text, _, err := reader.ReadLine()
		if err != nil {
			return
		}
		line := shell.NewLine(shell.Literal.Text(string(text)))
		program.Send(change(func(m *model) { m.console.add(line); m.status = line }))
	}
}

// workers is read-locked by each goroutine that uses the session, so that Run can wait for them.
type workers struct {
	sync.RWMutex
	closed bool
}

func (w *workers) close() {
	w.Lock()
	defer w.Unlock()
	w.closed = true
}
