package session

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// Break sets a breakpoint or watchpoint, and numbers it.
func (s *Session) Break(b *process.Breakpoint) error {
	defer s.markBreakpoints()
	if err := checkCondition(b.Condition); err != nil {
		return err
	}
	return s.Debugger.Add(b)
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
		return len(places) > 0 && location.Line > 0 && places[0].Line == location.Line && IsFile(places[0].File, location.File)
	}
	return slices.DeleteFunc(s.Debugger.Breakpoints(), func(b *process.Breakpoint) bool {
		return b.Watch != nil || b.Location != location && !slices.ContainsFunc(b.Addresses, isThere)
	})
}

// WatchOf returns the memory of an expression as something to watch.
func (s *Session) WatchOf(expression string, mode process.WatchMode) (*process.Watch, error) {
	value, err := s.Scope().Evaluate(expression)
	switch {
	case err != nil:
		return nil, err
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
