// Package shell is the debugger's command language: one table of commands, and the
// prompt and scripts that run them. It works on a snapshot, and knows neither dump
// files nor the driver; a live debugger adds its commands as further rows.
//
// Commands print lines of spans whose roles a front end turns into colours.
package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

var (
	// ErrQuit is what the quit command returns.
	ErrQuit = errors.New("quit")
	// ErrInterrupted is the error of a command that Ctrl-C cut short.
	ErrInterrupted = errors.New("interrupted")
)

// maxNesting bounds scripts that source themselves.
const maxNesting = 32

// Session is a debugging session. It runs one command at a time; only Look and
// Commands may be called while one runs.
type Session struct {
	View
	// Name is the program's, for the prompt. Title says what is being debugged.
	Name, Title string
	// Absent is the error of a command that needs a snapshot while there is none.
	Absent string
	// Interactive is true if a person reads the output, so long listings are cut short.
	Interactive bool
	// Width is the columns that prose is wrapped to.
	Width int
	// Diagnosis is what is known of a fault beyond the snapshot. Set it before SetTarget.
	Diagnosis diagnose.Options
	// AnsweredInterrupt is set by a command that stops the program for a Ctrl-C. A script then goes on.
	AnsweredInterrupt bool

	commands []*Command
	settings settings
	values   []eval.Value
	named    map[string]eval.Value
	listing  listPosition
	examined examinePosition
	repeat   string
	warned   map[string]bool
	nesting  int

	displays    []display
	lastDisplay int
}

// New returns a session with the commands that look, and no snapshot.
func New(name string) *Session {
	return &Session{
		Name: name, Absent: "the program is not being run", Width: 100,
		commands: lookingCommands(), settings: defaultSettings, examined: firstExamine,
		named: map[string]eval.Value{}, warned: map[string]bool{},
	}
}

// Open returns a session on a table's snapshot, with the blamed wave and lane in focus.
func Open(name string, table *symbols.Table, diagnosis diagnose.Options) *Session {
	s := New(name)
	s.Diagnosis = diagnosis
	s.SetTarget(table)
	s.FocusBlamed()
	return s
}

// Add puts commands in the table, in place of any of the same name. Call it before the first command runs.
func (s *Session) Add(commands ...*Command) {
	for _, command := range commands {
		s.commands = slices.DeleteFunc(s.commands, func(old *Command) bool { return old.Name == command.Name })
		s.commands = append(s.commands, command)
	}
}

// Commands returns the table. Do not change it.
func (s *Session) Commands() []*Command { return s.commands }

// SetTarget replaces the snapshot with a table's, or with none if table is nil. The
// focus stays with its wave and lane if that is still there, in the innermost frame.
func (s *Session) SetTarget(table *symbols.Table) {
	s.Target, s.Wave, s.Frame, s.listing = nil, nil, 0, listPosition{}
	if table == nil {
		return
	}
	s.Target = newTarget(table, s.Diagnosis)
	if s.Wave = s.WaveByID(s.waveID); s.Wave == nil && len(s.Snapshot.Waves) > 0 {
		s.View = s.WithWave(s.Snapshot.Waves[0])
	}
}

// SetView moves the focus. The view must come from this session's own.
func (s *Session) SetView(v View) {
	if v.Wave != s.Wave || v.Frame != s.Frame || v.Lane != s.Lane {
		s.listing = listPosition{}
	}
	s.View = v
}

// FocusBlamed moves the focus to the wave and lane that the verdict blames, if it blames one.
func (s *Session) FocusBlamed() { s.SetView(s.Blamed()) }

// Execute runs one line, and returns the command's result.
func (s *Session) Execute(ctx context.Context, line string, emit func(Line)) (any, error) {
	if ctx.Err() != nil {
		return nil, ErrInterrupted
	}
	result, err := s.run(ctx, line, emit)
	if errors.Is(err, context.Canceled) {
		err = ErrInterrupted
	}
	return result, err
}

func (s *Session) run(ctx context.Context, line string, emit func(Line)) (any, error) {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
		return nil, nil
	}
	if s.nesting++; s.nesting > maxNesting {
		s.nesting--
		return nil, fmt.Errorf("commands are nested more than %d deep", maxNesting)
	}
	defer func() { s.nesting-- }()
	s.repeat = ""
	c, err := s.parse(line)
	if err != nil {
		return nil, err
	}
	c.Line = emit
	if err = c.Command.Run(ctx, c); err == nil {
		s.repeat = [...]string{RepeatLine: line, RepeatBare: c.Command.Name}[c.Command.Repeat]
	}
	return c.Result, err
}

// Typed returns the line to run for one that a person entered: as in gdb, an empty one repeats.
func (s *Session) Typed(line string) string {
	if strings.TrimSpace(line) == "" {
		return s.repeat
	}
	return line
}

// Look runs a command that only looks, on a view of the caller's, and changes nothing in the session.
func (s *Session) Look(ctx context.Context, v View, width int, line string) ([]Line, error) {
	var lines []Line
	aside := s.aside(v)
	aside.Width = width
	_, err := aside.Execute(ctx, line, func(l Line) { lines = append(lines, l) })
	return lines, err
}

// aside returns a session that shares nothing that changes.
func (s *Session) aside(v View) *Session {
	return &Session{
		View: v, Absent: "there is nothing to show", Width: 100, Interactive: true,
		commands: s.commands, settings: defaultSettings, examined: firstExamine, named: map[string]eval.Value{},
	}
}

// NewWarnings returns what has been found missing or damaged since it was last called.
func (s *Session) NewWarnings() []string {
	fresh := []string{}
	if s.Target == nil {
		return fresh
	}
	for _, warning := range slices.Concat(s.Snapshot.Warnings, s.Symbols.Warnings()) {
		if !s.warned[warning] {
			s.warned[warning] = true
			fresh = append(fresh, warning)
		}
	}
	return fresh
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
func (s *Session) Capture(ctx context.Context, line string) (Record, error) {
	var text strings.Builder
	result, err := s.Execute(ctx, line, func(l Line) { text.WriteString(l.String() + "\n") })
	record := Record{Schema: cli.Schema, Command: strings.TrimSpace(line), OK: true, Text: text.String(), Result: result, Warnings: s.NewWarnings()}
	if err != nil && !errors.Is(err, ErrQuit) {
		record.OK, record.Error = false, wave.Known(err.Error())
	}
	return record, err
}

func (s *Session) convenienceNames() []string { return slices.Sorted(maps.Keys(s.named)) }
