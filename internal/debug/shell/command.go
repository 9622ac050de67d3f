package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/lazy"
)

// Group is a chapter of the help and the reference.
type Group string

// The groups.
const (
	Overview Group = "The whole process"
	Focusing Group = "Choosing a wave, lane and frame"
	Code     Group = "Code"
	Data     Group = "Data"
	Running  Group = "Running a live process"
	Stopping Group = "Breakpoints and watchpoints"
	Support  Group = "The shell"
)

var groups = []Group{Overview, Focusing, Code, Data, Running, Stopping, Support}

// Need is what must be there before a command can run.
type Need uint8

// The needs. Each includes those before it.
const (
	NeedsNothing Need = iota
	// NeedsStop refuses while "continue &" lets the program run.
	NeedsStop
	NeedsSnapshot
	// NeedsThread is a wave or a thread of the host.
	NeedsThread
	NeedsWave
)

// Command is a row of the table that gives the prompt, the TUI and scripts their
// commands, and help, completion and the reference their text.
type Command struct {
	// Name is one or more words, such as "info waves". Each may be cut short
	// while it stays unique. A command whose name begins another's gets the
	// lines that match none of those.
	Name string
	// Aliases are other names. One that is typed in full beats an abbreviation.
	Aliases []string
	Group   Group
	// Usage is what follows the name. If it is empty, arguments are refused.
	// If it starts with "[/", the command takes a Format. A choice of plain words, such as "on|off", admits no other.
	Usage string
	// Required refuses a call without arguments.
	Required bool
	// Summary is one line. Help is paragraphs; indented lines are shown as they are.
	Summary, Help string
	Needs         Need
	// Repeat says what an empty line does after this command at the prompt.
	Repeat Repeat
	// Key runs the command in the TUI, which shows it in the footer.
	Key string
	// Complete lists the words that may follow. It may be nil.
	Complete func(*Shell) []string
	// Run should return soon after ctx is cancelled, which Ctrl-C does.
	Run action
}

type action = func(context.Context, *Call) error

// Repeat is what an empty line does.
type Repeat uint8

// The ways to repeat.
const (
	NoRepeat Repeat = iota
	// RepeatLine runs the same line again.
	RepeatLine
	// RepeatBare runs the command without its arguments, so that it goes on from where it ended.
	RepeatBare
)

func (c *Command) names() []string { return append([]string{c.Name}, c.Aliases...) }

func (c *Command) synopsis() string {
	if c.takesFormat() {
		return c.Name + c.Usage
	}
	return strings.TrimSpace(c.Name + " " + c.Usage)
}

func (c *Command) takesFormat() bool { return strings.HasPrefix(c.Usage, "[/") }

var plainWords = lazy.Regexp(`^(?:\[/FORMAT\] ?)?(\[?)([a-z|]*)\]?$`)

// accepts reports whether arguments fit the usage, as far as that alone tells.
func (c *Command) accepts(args string) bool {
	if choice := plainWords.FindStringSubmatch(c.Usage); choice != nil {
		return slices.Contains(strings.Split(choice[2], "|"), args) || args == "" && choice[1] == "["
	}
	return args != "" || !c.Required
}

// lookingCommands are those that every session has.
func lookingCommands() []*Command {
	return slices.Concat(overviewCommands(), waveCommands(), hostCommands(), focusCommands(), stackCommands(), sourceCommands(),
		disassemblyCommands(), printCommands(), printfCommands(), displayCommands(), variableCommands(), registerCommands(),
		memoryCommands(), searchCommands(), symbolCommands(), supportCommands(), outsideCommands(), settingCommands())
}

// liveCommands need a debugger.
func liveCommands() []*Command {
	return slices.Concat(runCommands(), skipCommands(), programCommands(), breakpointCommands(), hookCommands(), changeCommands())
}

// Call is one use of a command.
type Call struct {
	*Shell
	Command *Command
	// Format is what followed a slash, and Args the rest of the line.
	Format, Args string
	// typed is the whole line.
	typed string
	// Line prints a line.
	Line func(Line)
	// Result is the command's answer in --json. Set it to a struct or a slice of them.
	Result any
}

// Print prints a line of spans.
func (c *Call) Print(spans ...Span) { c.Line(NewLine(spans...)) }

// Printf prints a line of plain text.
func (c *Call) Printf(format string, args ...any) { c.Print(Plain.Textf(format, args...)) }

// printed runs a line for a program, which is to get every row, and returns its text.
func (c *Call) printed(ctx context.Context, line string) (result any, text string, err error) {
	var lines strings.Builder
	defer func(was bool) { c.Interactive = was }(c.Interactive)
	c.Interactive = false
	result, err = c.run(ctx, line, func(l Line) { lines.WriteString(l.String() + "\n") })
	return result, lines.String(), err
}

// UsageError says how the command is used.
func (c *Call) UsageError() error { return fmt.Errorf("usage: %s", c.Command.synopsis()) }

// Do runs another command line as part of this one, and returns its result.
func (c *Call) Do(ctx context.Context, line string) (any, error) { return c.run(ctx, line, c.Line) }
