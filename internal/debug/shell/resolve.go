package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
)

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

// Resolve finds the command that a line starts with, and returns the rest of the line.
func (s *Shell) Resolve(line string) (*Command, string, error) {
	if rest, ok := strings.CutPrefix(line, "!"); ok {
		line = "shell " + rest
	} else if rest, ok := strings.CutPrefix(line, "|"); ok {
		line = "pipe " + rest
	}
	command, rest, err := s.match(line)
	if word, _ := nextWord(line); s.Debugger == nil && (err != nil || s.Lookup(word) == nil) {
		// The line may be one that only a live process has. If it is also short for one of ours, a whole word counts.
		all := &Shell{commands: slices.Concat(liveCommands(), s.commands)}
		if live, _, errLive := all.match(line); errLive == nil && s.Lookup(live.Name) == nil && (err != nil || all.Lookup(word) == live) {
			return nil, "", fmt.Errorf("%s needs a live process, and this is a dump: use gpudbg attach or gpudbg run", live.Name)
		}
	}
	return command, rest, err
}

// isAssignment tells "set p = 1" from "set pagination".
func isAssignment(line string) bool {
	word, rest := nextWord(line)
	assigns, _ := eval.IsAssignment(line)
	return assigns || word == "" || strings.HasPrefix(rest, "=")
}

func (s *Shell) match(line string) (*Command, string, error) {
	var found *Command
	for prefix := ""; ; {
		word, rest := nextWord(line)
		matches := s.expand(prefix, word)
		switch {
		case prefix == "set " && found != nil && isAssignment(line):
			return found, line, nil
		case !slices.Contains(matches, word) && instead(prefix+word) != "":
			return nil, "", absent(prefix+word, instead(prefix+word))
		case len(matches) == 1:
			name := prefix + matches[0]
			if found = s.Lookup(name); found != nil {
				name = found.Name
			}
			if prefix, line = name+" ", rest; name == "set" && word != "set" && strings.HasPrefix(matches[0], "var") {
				return found, line, nil
			}
		case len(matches) > 1:
			return nil, "", fmt.Errorf("%q is ambiguous: %s", prefix+word, strings.Join(matches, ", "))
		case found != nil && prefix != "set ":
			return found, line, nil
		case prefix != "" && word != "":
			return nil, "", absent(prefix+word, fmt.Sprintf(`"help %s" lists what there is`, strings.Fields(prefix)[0]))
		case prefix != "":
			return nil, "", fmt.Errorf("%q must be followed by one of: %s", strings.TrimSpace(prefix), strings.Join(s.following(prefix), ", "))
		default:
			first, _, _ := strings.Cut(line, " ")
			return nil, "", fmt.Errorf(`%w %q: try "help"`, ErrUndefined, first)
		}
	}
}

// parse turns a line into a call that is ready to run.
func (s *Shell) parse(line string) (*Call, error) {
	command, args, err := s.Resolve(line)
	if err != nil {
		return nil, err
	}
	c := &Call{Shell: s, Command: command, Args: args, typed: line}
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
	case s.Wave == nil && (command.Needs == NeedsWave || command.Needs == NeedsThread && s.Host == nil):
		return nil, s.NoWave()
	case !command.accepts(c.Args):
		return nil, c.UsageError()
	}
	return c, nil
}
