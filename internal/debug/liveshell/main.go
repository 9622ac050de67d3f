// Package liveshell puts the prompt, the TUI or an editor on a live process: it owns the standard streams and signals.
package liveshell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/screen"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
)

// Options says what to debug, Argv or PID, and how.
type Options struct {
	Argv    []string
	PID     procfs.PID
	Symbols symbols.Options
	Shell   shell.Flags
	TUI     bool
}

// Main debugs on the standard streams until the user quits, and then leaves the process as Close does.
func Main(ctx context.Context, name string, open process.Opener, options Options) (err error) {
	ctx, restore := outliveSignals(ctx)
	defer restore()
	display, warnings := screen.Options{Steps: options.Shell.Steps}, io.Writer(os.Stderr)
	debugging := process.Options{Symbols: options.Symbols, Warn: func(message string) { cli.Warn(warnings, message) }}
	if !options.Shell.Batch || terminal.IsTerminal(os.Stdin) {
		// Standard input is for commands. A terminal would also stop a reader that is in a group of its own.
		if debugging.Stdio[0], err = os.Open(os.DevNull); err != nil {
			return err
		}
	}
	if options.Shell.Batch && len(options.Shell.Steps) == 0 && len(options.Argv) > 0 {
		options.Shell.Steps = []shell.Step{{Command: "run"}}
	}
	if options.Shell.JSON {
		debugging.Stdio[1] = os.Stderr
	}
	if options.TUI {
		if err := display.Check(); err != nil {
			return err
		}
		// A pipe would kill a program that goes on printing after we have detached and quit.
		output, err := safefile.Scratch("")
		if err != nil {
			return err
		}
		defer output.Close()
		debugging.Stdio[1], debugging.Stdio[2], warnings, display.ProgramOutput = output, output, output, &follower{file: output}
	}
	debugger, err := open(debugging)
	if err != nil {
		return err
	}
	l := shell.New(name, session.New(debugger, options.Argv))
	defer func() { err = errors.Join(err, l.Close()) }()
	if l.Title = strings.Join(options.Argv, " "); options.PID != 0 {
		l.Title = fmt.Sprintf("process %d", options.PID)
		if _, err := l.Attach(options.PID); err != nil {
			return err
		}
	}
	if options.TUI {
		return screen.Run(ctx, l, display)
	}
	return l.Run(ctx, options.Shell, shell.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// outliveSignals keeps a signal from ending us before we have left the process, whose waves
// would stay halted. SIGPIPE is what `gpudbg attach | head` gets.
func outliveSignals(parent context.Context) (context.Context, func()) {
	ctx, stop := signal.NotifyContext(parent, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	harmless := make(chan os.Signal, 1)
	signal.Notify(harmless, syscall.SIGINT, syscall.SIGPIPE)
	return ctx, func() {
		signal.Stop(harmless)
		stop()
	}
}

// follower reads a file as it grows, until it is closed.
type follower struct {
	file   *os.File
	offset int64
}

func (f *follower) Read(p []byte) (int, error) {
	const pause = 50 * time.Millisecond
	for ; ; time.Sleep(pause) {
		n, err := f.file.ReadAt(p, f.offset)
		if f.offset += int64(n); n > 0 {
			return n, nil
		} else if !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
}
