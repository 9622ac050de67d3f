package session

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Break sets a breakpoint or watchpoint, and numbers it.
func (s *Session) Break(b *process.Breakpoint) error {
	defer s.markBreakpoints()
	if err := checkCondition(b.Condition); err != nil {
		return err
	}
	b.Convenience = s.own.get
	err := s.Debugger.Add(b)
	if err == nil {
		s.Keep("bpnum", eval.Integer(int64(b.Number)))
	}
	return err
}

func checkCondition(condition string) error {
	if condition == "" {
		return nil
	}
	return eval.Check(condition)
}

// SetCondition changes a breakpoint's condition, or with "" removes it.
func (s *Session) SetCondition(b *process.Breakpoint, condition string) error {
	if err := checkCondition(condition); err != nil {
		return err
	}
	b.Condition = condition
	return s.Debugger.Update()
}

// Enable says whether waves stop at a breakpoint.
func (s *Session) Enable(b *process.Breakpoint, on bool) error {
	defer s.markBreakpoints()
	b.Disabled = !on
	return s.Debugger.Update()
}

// Delete removes a breakpoint.
func (s *Session) Delete(b *process.Breakpoint) error {
	defer s.markBreakpoints()
	return s.Debugger.Delete(b)
}

// BreakpointsAt returns those that were set at a location, or that ended up there.
func (s *Session) BreakpointsAt(location process.Location) []*process.Breakpoint {
	isThere := func(address wave.Address) bool {
		if location.Address.Known || s.Target == nil {
			return address == location.Address.Value
		}
		places := s.Symbols.Places(address)
		return len(places) > 0 && location.Line > 0 && places[0].Line == location.Line && symbols.IsFile(places[0].File, location.File)
	}
	return slices.DeleteFunc(s.Debugger.Breakpoints(), func(b *process.Breakpoint) bool {
		return b.Watch != nil || b.Location != location && !slices.ContainsFunc(b.Addresses, isThere)
	})
}

// WatchOf returns the memory of an expression's value as something to watch.
func WatchOf(value eval.Value, expression string, mode process.WatchMode) (*process.Watch, error) {
	switch {
	case value.Location.Space != wave.Global:
		return nil, fmt.Errorf("%s is not in global memory, and a GPU can watch nothing else: use a breakpoint with a condition", expression)
	case value.Type.Size == 0 || value.Type.Size > process.MaxWatchSize:
		return nil, fmt.Errorf("%s has %s, and from 1 byte to %s can be watched", expression, terminal.Size(value.Type.Size), terminal.Size(process.MaxWatchSize))
	}
	return &process.Watch{Range: wave.RangeOf(value.Location.Address, value.Type.Size), Mode: mode, Expression: expression, Type: value.Type}, nil
}

func (s *Session) markBreakpoints() {
	s.Breakpoints = nil
	for _, b := range s.Debugger.Breakpoints() {
		if !b.Disabled {
			s.Breakpoints = append(s.Breakpoints, b.Addresses...)
		}
	}
}

// Skip names functions that "step" does not enter. All of its parts that are set must match.
type Skip struct {
	Number   int
	Disabled bool
	// Function is a name and File the end of a path. FunctionPattern is a regular expression, and FileGlob has * and ?.
	Function, File, FileGlob string
	FunctionPattern          *regexp.Regexp
}

func (s *Session) skips(p symbols.Place) bool {
	return slices.ContainsFunc(s.Skips, func(k Skip) bool {
		parts := strings.Split(p.File, "/")
		globbed, _ := path.Match(k.FileGlob, strings.Join(parts[max(len(parts)-1-strings.Count(k.FileGlob, "/"), 0):], "/"))
		return !k.Disabled && (k.Function == "" || symbols.IsFunction(p.Function, k.Function)) && (k.File == "" || symbols.IsFile(p.File, k.File)) &&
			(k.FileGlob == "" || globbed) && (k.FunctionPattern == nil || k.FunctionPattern.MatchString(p.Function))
	})
}

// BreakAtFirstKernel makes the next kernel that starts stop, once.
func (s *Session) BreakAtFirstKernel() error {
	first := process.Location{AnyKernel: true}
	if slices.ContainsFunc(s.Debugger.Breakpoints(), func(b *process.Breakpoint) bool { return b.Location == first }) {
		return nil
	}
	return s.Break(&process.Breakpoint{Location: first, Temporary: true})
}
