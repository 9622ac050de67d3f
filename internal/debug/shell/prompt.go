package shell

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-delve/liner"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
)

// Prompt returns the text that asks for a command.
func (s *Shell) Prompt() string {
	if s.block != nil {
		return "> "
	}
	return "(" + s.Name + ") "
}

// prompt reads commands from a terminal until the user quits.
func (r *runner) prompt(ctx context.Context) error {
	if r.Interactive = terminal.IsTerminal(r.Out) && !r.JSON; r.Interactive {
		cli.Warn(r.Err, r.NewWarnings()...)
	}
	if !terminal.IsTerminal(r.Out) {
		// The output is going to a file or a pipe, where line editing has no place.
		return r.script(ctx, "", r.In)
	}

	if !r.JSON {
		r.terminal = &r.Stdio
	}
	cooked, err := liner.TerminalMode()
	if err != nil {
		return err
	}
	editor := liner.NewLiner()
	defer editor.Close()
	editing, err := liner.TerminalMode()
	if err != nil {
		return err
	}
	editor.SetCtrlCAborts(true)
	editor.SetCtrlZStop(true)
	editor.SetMultiLineMode(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetWordCompleter(func(line string, pos int) (string, []string, string) {
		runes := []rune(line)
		head, words := r.Complete(r.View, string(runes[:pos]))
		return head, words, string(runes[pos:])
	})
	history := LoadHistory()
	for _, line := range history.Lines {
		editor.AppendHistory(line)
	}

	for {
		if err := editing.ApplyMode(); err != nil {
			return err
		}
		line, err := await(ctx, func() (string, error) { return editor.Prompt(r.Prompt()) })
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			continue
		case errors.Is(err, io.EOF):
			fmt.Fprintln(r.Out, "quit")
			return nil
		case err != nil:
			return err
		}
		if history.Add(line) {
			editor.AppendHistory(line)
		}
		// A live program shares the terminal, and expects it as it was.
		if err := cooked.ApplyMode(); err != nil {
			return err
		}
		if line = r.Typed(line); line == "" {
			continue
		}
		r.takeInterrupt()
		if _, err := r.command(ctx, line, nil); err != nil {
			return err
		}
	}
}
