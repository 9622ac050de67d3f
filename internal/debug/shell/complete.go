package shell

import (
	"path"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// Complete returns the words that can finish the last one of a line, and the part of the line before them.
// It must not be called while a command runs.
func (s *Shell) Complete(v session.View, line string) (head string, words []string) {
	start := strings.LastIndexAny(line, " \t()[]*&+,=!#") + 1
	head, partial := line[:start], line[start:]

	aside := s.aside(v)
	own := *s.Session
	own.View, aside.Session = v, &own
	words = aside.candidates(strings.TrimSpace(head))
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, partial) })
	for i, word := range words {
		words[i] = terminal.Clean(word)
	}
	slices.Sort(words)
	return head, slices.Compact(words)
}

// candidates lists all that may follow the whole words of a line.
func (s *Shell) candidates(line string) []string {
	prefix := ""
	for line != "" {
		word, rest := nextWord(line)
		matches := s.expand(prefix, word)
		if len(matches) != 1 {
			break
		}
		name := prefix + matches[0]
		if command := s.Lookup(name); command != nil {
			name = command.Name
		}
		prefix, line = name+" ", rest
	}
	if prefix == "help " {
		return s.candidates(line)
	}
	var words []string
	if line == "" {
		// Abbreviations would only clutter the list.
		words = slices.DeleteFunc(s.following(prefix), func(word string) bool {
			command := s.Lookup(prefix + word)
			return command != nil && command.Name != prefix+word && strings.HasPrefix(command.Name, prefix+word)
		})
	}
	command := s.Lookup(strings.TrimSpace(prefix))
	if command != nil && command.Complete != nil && (s.Target != nil || command.Needs < NeedsSnapshot) {
		words = append(words, command.Complete(s)...)
	}
	return words
}

// CompleteLocations lists the functions, kernels and source files that a location may name.
func CompleteLocations(s *Shell) []string {
	if s.Target == nil {
		return nil
	}
	var words []string
	for _, object := range objectsToSearch(s.Symbols) {
		for _, function := range object.Functions() {
			// A name without its template arguments is one word, and finds the function too.
			name, _, _ := strings.Cut(function.Name, "<")
			words = append(words, name)
		}
	}
	if s.Wave != nil {
		for _, frame := range s.Stack().Frames {
			if name, _, _ := strings.Cut(frame.Function, "<"); frame.File != "" {
				words = append(words, name, path.Base(frame.File)+":")
			}
		}
	}
	return words
}

// CompleteExpressions lists the variables and registers of the frame in focus.
func CompleteExpressions(s *Shell) []string {
	words := []string{"threadIdx", "blockIdx", "blockDim", "gridDim"}
	words = append(words, eval.FunctionNames()...)
	for _, space := range []wave.Space{wave.Global, wave.Generic, wave.Local, wave.PrivateLane, wave.PrivateWave} {
		words = append(words, string(space)+"#")
	}
	for _, name := range slices.Concat(eval.IdentityNames(), registerNames(s), s.OwnNames()) {
		words = append(words, "$"+name)
	}
	if s.Wave != nil {
		scope := s.Scope()
		for _, list := range []func() ([]eval.Variable, error){scope.Args, scope.Locals} {
			variables, _ := list()
			for _, variable := range variables {
				words = append(words, variable.Name)
			}
		}
	}
	return words
}

func registerNames(s *Shell) []string {
	if s.Wave == nil {
		return nil
	}
	registers, err := s.Wave.Registers()
	if err != nil {
		return nil
	}
	var names []string
	for register := range registers.All() {
		names = append(names, register.Name)
	}
	return names
}
