package shell

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gpudbg/internal/debug/session"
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
	// If it starts with "[/", the command takes a Format.
	Usage string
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

// lookingCommands are those that every session has.
func lookingCommands() []*Command {
	return slices.Concat(overviewCommands(), waveCommands(), focusCommands(), stackCommands(), sourceCommands(),
		disassemblyCommands(), printCommands(), printfCommands(), displayCommands(), variableCommands(), registerCommands(),
		memoryCommands(), supportCommands())
}

// liveCommands need a debugger.
func liveCommands() []*Command {
	return slices.Concat(runCommands(), breakpointCommands(), changeCommands())
}

// instead says what takes the place of gdb's commands that are absent here.
func instead(command string) string {
	switch command {
	case "dir", "directory":
		return "start with --search-path DIR to find sources and programs"
	case "start", "starti":
		return `"tbreak KERNEL" and "run" stop at the start of a kernel`
	}
	return `try "help"`
}

// assignment matches what follows a variable's name in "set", so that "set p = 1" is not taken for "set pagination".
var assignment = regexp.MustCompile(`^(?:[\[.]|(?:[-+*/%&|^]|<<|>>)?=)`)

// Call is one use of a command.
type Call struct {
	*Shell
	Command *Command
	// Format is what followed a slash, and Args the rest of the line.
	Format, Args string
	// Line prints a line.
	Line func(Line)
	// Result is the command's answer in --json. Set it to a struct or a slice of them.
	Result any
}

// Print prints a line of spans.
func (c *Call) Print(spans ...Span) { c.Line(NewLine(spans...)) }

// Printf prints a line of plain text.
func (c *Call) Printf(format string, args ...any) { c.Print(Plain.Textf(format, args...)) }

// UsageError says how the command is used.
func (c *Call) UsageError() error { return fmt.Errorf("usage: %s", c.Command.synopsis()) }

// Do runs another command line as part of this one, and returns its result.
func (c *Call) Do(ctx context.Context, line string) (any, error) { return c.run(ctx, line, c.Line) }

// nextWord splits off the letters at the start of text.
func nextWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	})
	if end < 0 {
		end = len(text)
	}
	return text[:end], strings.TrimSpace(text[end:])
}

// following lists the words that can come after prefix, which is empty or ends in a space.
func (s *Shell) following(prefix string) []string {
	var words []string
	for _, command := range s.commands {
		for _, name := range command.names() {
			if rest, ok := strings.CutPrefix(name, prefix); ok {
				word, _, _ := strings.Cut(rest, " ")
				words = append(words, word)
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// Lookup returns the command of that full name or alias, or nil.
func (s *Shell) Lookup(name string) *Command {
	for _, command := range s.commands {
		if command.Name == name || slices.Contains(command.Aliases, name) {
			return command
		}
	}
	return nil
}

// expand returns the words after prefix that word may stand for.
func (s *Shell) expand(prefix, word string) []string {
	if prefix == "" && word == "i" { // as in gdb, whatever else starts with it
		word = "info"
	}
	words := s.following(prefix)
	if slices.Contains(words, word) {
		return []string{word}
	}
	words = slices.DeleteFunc(words, func(w string) bool { return word == "" || !strings.HasPrefix(w, word) })
	// Several names of one command are no ambiguity.
	if len(words) > 1 {
		first := s.Lookup(prefix + words[0])
		if first != nil && !slices.ContainsFunc(words, func(w string) bool { return s.Lookup(prefix+w) != first }) {
			return words[len(words)-1:]
		}
	}
	return words
}

// resolve finds the command that a line starts with, and returns the rest of the line.
func (s *Shell) resolve(line string) (*Command, string, error) {
	word, _ := nextWord(line)
	if s.Lookup(word) == nil && s.Debugger == nil && slices.ContainsFunc(liveCommands(), func(c *Command) bool { return slices.Contains(c.names(), word) }) {
		return nil, "", fmt.Errorf("%s needs a live process, and this is a dump: use gpudbg attach or gpudbg run", word)
	}
	var found *Command
	for prefix := ""; ; {
		word, rest := nextWord(line)
		matches := s.expand(prefix, word)
		switch {
		case prefix == "set " && found != nil && assignment.MatchString(rest):
			return found, line, nil
		case len(matches) == 1:
			name := prefix + matches[0]
			if found = s.Lookup(name); found != nil {
				name = found.Name
			}
			prefix, line = name+" ", rest
		case len(matches) > 1:
			return nil, "", fmt.Errorf("%q is ambiguous: %s", prefix+word, strings.Join(matches, ", "))
		case found != nil:
			return found, line, nil
		case prefix != "" && word != "":
			return nil, "", fmt.Errorf("undefined command %q: try \"help %s\"", prefix+word, strings.TrimSpace(prefix))
		case prefix != "":
			return nil, "", fmt.Errorf("%q must be followed by one of: %s", strings.TrimSpace(prefix), strings.Join(s.following(prefix), ", "))
		default:
			first, _, _ := strings.Cut(line, " ")
			return nil, "", fmt.Errorf("undefined command %q: %s", first, instead(first))
		}
	}
}

// parse turns a line into a call that is ready to run.
func (s *Shell) parse(line string) (*Call, error) {
	command, args, err := s.resolve(line)
	if err != nil {
		return nil, err
	}
	c := &Call{Shell: s, Command: command, Args: args}
	if rest, ok := strings.CutPrefix(args, "/"); ok && command.takesFormat() {
		c.Format, c.Args = nextWord(rest)
	}
	switch {
	case command.Usage == "" && args != "":
		return nil, fmt.Errorf("%s takes no arguments", command.Name)
	case command.Needs >= NeedsStop && s.Running():
		return nil, session.ErrRunning
	case command.Needs >= NeedsSnapshot && s.Target == nil:
		return nil, errors.New(s.Absent)
	case command.Needs >= NeedsWave && s.Wave == nil:
		return nil, s.NoWave()
	}
	return c, nil
}
