// Package shell is the debugger's command language: one table of commands, and the
// prompt and scripts that run them. It turns words into calls of a session, and the
// session's values into text. It knows neither dump files nor the driver.
//
// Commands print lines of spans whose roles a front end turns into colours.
package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

var (
	// ErrQuit is what the quit command returns.
	ErrQuit = errors.New("quit")
	// ErrUndefined is the error of a line whose first word is no command of ours or gdb's.
	ErrUndefined = errors.New("undefined command")
	// ErrInterrupted is the error of a command that Ctrl-C cut short.
	ErrInterrupted = errors.New("interrupted")
)

const defaultListSize = 10

// maxNesting bounds scripts that source themselves.
const maxNesting = 32

// Shell runs one command at a time; only Look and Commands may be called while one runs.
type Shell struct {
	*session.Session
	// Name is the program's, for the prompt.
	Name string
	// Interactive is true if a person reads the output, so long listings are cut short.
	Interactive bool
	// Width is the columns that prose is wrapped to.
	Width int

	commands []*Command
	listSize int
	listing  listPosition
	listedIn listFocus
	examined examinePosition
	repeat   string
	nesting  int
	// answeredInterrupt is set by a command that stops the program for a Ctrl-C. A script then goes on.
	answeredInterrupt bool

	logging logging
	// terminal is set while commands are typed at one.
	terminal *Stdio

	displays              []display
	lastDisplay, lastSkip int

	// Logs gets the lines of dprintf.
	Logs  Logs
	hooks map[process.Number]hook
	// block is open until "end". due has the breakpoint's commands that are still to run, and inHook is true while they do.
	block  *block
	due    []string
	inHook bool
}

// New returns a shell over a session. It has the commands that run a process if the session has a debugger.
func New(name string, over *session.Session) *Shell {
	s := &Shell{Session: over, Name: name, Width: 100, hooks: map[process.Number]hook{}, commands: lookingCommands(), listSize: defaultListSize, examined: firstExamine}
	if over.Debugger != nil {
		s.commands = append(s.commands, liveCommands()...)
	}
	return s
}

// Open returns a shell on a table's snapshot, with the blamed wave and lane in focus.
func Open(name string, table *symbols.Table, diagnosis diagnose.Options) *Shell {
	return New(name, session.Open(table, diagnosis))
}

// Add puts commands in the table, in place of any of the same name. Call it before the first command runs.
func (s *Shell) Add(commands ...*Command) {
	for _, command := range commands {
		s.commands = slices.DeleteFunc(s.commands, func(old *Command) bool { return old.Name == command.Name })
		s.commands = append(s.commands, command)
	}
}

// Commands returns the table. Do not change it.
func (s *Shell) Commands() []*Command { return s.commands }

// Execute runs one line, and returns the command's result.
func (s *Shell) Execute(ctx context.Context, line string, emit func(Line)) (any, error) {
	if ctx.Err() != nil {
		return nil, ErrInterrupted
	}
	s.answeredInterrupt = false
	result, err := s.run(ctx, line, s.logging.tee(emit))
	if err != nil && s.logging.file != nil && !errors.Is(err, ErrQuit) {
		fmt.Fprintln(s.logging.file, "error:", terminal.CleanLines(err.Error()))
	}
	if errors.Is(err, context.Canceled) {
		err = ErrInterrupted
	}
	return result, err
}

func (s *Shell) run(ctx context.Context, line string, emit func(Line)) (any, error) {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
		return nil, nil
	}
	if s.block != nil {
		s.collect(line)
		return nil, nil
	}
	if s.nesting++; s.nesting > maxNesting {
		s.nesting--
		return nil, fmt.Errorf("commands are nested more than %d deep", maxNesting)
	}
	defer func() { s.nesting-- }()
	s.repeat = ""
	c, err := s.parse(line)
	if word, _ := nextWord(line); err != nil {
		// The lines of a block that is refused are not to run on their own.
		if opensBlock(word, line) && !s.Interactive && s.nesting == 1 {
			s.block = &block{}
		}
		return nil, err
	}
	c.Line = emit
	if here := (listFocus{s.Wave, s.Host, s.Lane, s.Frame}); here != s.listedIn {
		s.listing, s.listedIn = listPosition{}, here
	}
	if err = c.Command.Run(ctx, c); err == nil {
		err = s.runDue(ctx, c)
	}
	if err == nil {
		s.repeat = [...]string{RepeatLine: line, RepeatBare: c.Command.Name}[c.Command.Repeat]
	}
	return c.Result, err
}

// Typed returns the line to run for one that a person entered: as in gdb, an empty one repeats.
func (s *Shell) Typed(line string) string {
	if strings.TrimSpace(line) == "" {
		return s.repeat
	}
	return line
}

// Look runs a command that only looks, on a view of the caller's, and changes nothing in the session.
func (s *Shell) Look(ctx context.Context, v session.View, width int, line string) ([]Line, error) {
	var lines []Line
	aside := s.aside(v)
	aside.Width = width
	_, err := aside.Execute(ctx, line, func(l Line) { lines = append(lines, l) })
	return lines, err
}

// aside returns a shell that shares nothing that changes.
func (s *Shell) aside(v session.View) *Shell {
	return &Shell{Session: session.Aside(v), Width: 100, Interactive: true, commands: s.commands, listSize: defaultListSize, examined: firstExamine}
}

// Record is what one command did. It is the object that --json prints.
type Record struct {
	Schema  int                   `json:"schema"`
	Command string                `json:"command"`
	OK      bool                  `json:"ok"`
	Error   wave.Optional[string] `json:"error"`
	// Text is what the prompt would have shown.
	Text     string   `json:"text"`
	Result   any      `json:"result"`
	Warnings []string `json:"warnings"`
}

// Capture runs one line and returns its record, which holds the error too.
func (s *Shell) Capture(ctx context.Context, line string) (Record, error) {
	var text strings.Builder
	result, err := s.Execute(ctx, line, func(l Line) { text.WriteString(l.String() + "\n") })
	record := Record{Schema: cli.Schema, Command: strings.TrimSpace(line), OK: true, Text: text.String(), Result: result, Warnings: s.NewWarnings()}
	if err != nil && !errors.Is(err, ErrQuit) {
		record.OK, record.Error = false, wave.Known(err.Error())
	}
	return record, err
}
