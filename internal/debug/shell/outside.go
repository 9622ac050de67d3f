package shell

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
)

func outsideCommands() []*Command {
	return []*Command{
		{Name: "shell", Group: Support, Usage: "COMMAND", Required: true, Run: func(ctx context.Context, c *Call) error { return c.runOutside(ctx, c.Args, nil) },
			Summary: "Run a command of $SHELL", Help: `"!COMMAND" is the same. Its status is kept in $_shell_exitcode.`},
		{Name: "pipe", Group: Support, Usage: "[-d SEPARATOR] COMMAND | SHELL-COMMAND", Run: pipe,
			Summary: "Send all that a command prints to a command of $SHELL",
			Help:    "\"| COMMAND | SHELL-COMMAND\" is the same. The first bar ends the command, unless -d names another separator.\n\n    pipe info waves | grep -c barrier"},
	}
}

func pipe(ctx context.Context, c *Call) error {
	separator, args := "|", c.Args
	if rest, ok := strings.CutPrefix(args, "-d "); ok {
		separator, args = session.CutArgument(strings.TrimSpace(rest))
	}
	command, outside, _ := strings.Cut(args, separator)
	if strings.TrimSpace(command) == "" || strings.TrimSpace(outside) == "" {
		return c.UsageError()
	}
	_, text, err := c.printed(ctx, command)
	if err != nil {
		return err
	}
	return c.runOutside(ctx, outside, strings.NewReader(text))
}

// runOutside is the one place where a program is started, and only the two commands above lead to it.
// At the prompt it gets the terminal. Elsewhere its output becomes ours.
func (c *Call) runOutside(ctx context.Context, command string, input io.Reader) error {
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", command)
	cmd.Stdin, cmd.WaitDelay = input, time.Second
	output := &lineWriter{emit: c.Line}
	if tty := c.terminal; tty != nil && c.nesting == 1 && c.logging.file == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = cmp.Or(input, tty.In), tty.Out, tty.Err
		cmd.Cancel, cmd.WaitDelay = nil, 0 // Ctrl-C reaches it from the terminal, and a pager is to outlive that
	} else {
		cmd.Stdout, cmd.Stderr = output, output
	}
	err := cmd.Run()
	if output.flush(); cmd.ProcessState == nil {
		return err
	}
	c.Keep("_shell_exitcode", eval.Integer(int64(cmd.ProcessState.ExitCode())))
	return ctx.Err()
}

// lineWriter prints what is written to it as lines of text.
type lineWriter struct {
	emit    func(Line)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if w.partial = append(w.partial, line...); line[len(line)-1] == '\n' || len(w.partial) > maxScript {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.emit(NewLine(Plain.Text(expandTabs(strings.TrimRight(string(w.partial), "\r\n")))))
	}
	w.partial = nil
}

// printText prints text that may have several lines.
func printText(emit func(Line), text string) {
	w := &lineWriter{emit: emit}
	_, _ = io.WriteString(w, text)
	w.flush()
}
