package liveshell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

const breakUsage = "[LOCATION] [workgroup X,Y,Z] [wave N] [if CONDITION]"

func (l *Live) breakpointCommands() []*shell.Command {
	breakAt := func(temporary bool) action {
		return func(_ context.Context, c *shell.Call) error { return l.addBreakpoint(c, temporary) }
	}
	watch := func(mode kfd.WatchMode) action {
		return func(_ context.Context, c *shell.Call) error { return l.addWatchpoint(c, mode) }
	}
	enable := func(on bool) action {
		return l.each(func(b *control.Breakpoint) error {
			b.Disabled = !on
			return l.debugger.Update()
		})
	}
	return []*shell.Command{
		{Name: "break", Aliases: []string{"b", "br"}, Group: shell.Stopping, Usage: breakUsage, Run: breakAt(false), Complete: shell.CompleteLocations,
			Summary: "Stop waves at a kernel, function, line or address",
			Help: `LOCATION is a name, FILE:LINE, a LINE of the file in focus, or *ADDRESS; without one it is where the wave stands. It stays pending until code that has it is loaded, and is also set in all that is loaded later.

A condition is tried in each active lane, and the first in which it holds gets the focus.

    break scatter.hip:8 if index[i] < 0
    break reduce workgroup 3,0,0`},
		{Name: "tbreak", Group: shell.Stopping, Usage: breakUsage, Run: breakAt(true), Complete: shell.CompleteLocations,
			Summary: "Set a breakpoint that is deleted at its first stop"},
		{Name: "watch", Group: shell.Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: shell.NeedsSnapshot, Run: watch(kfd.WatchWrite), Complete: shell.CompleteExpressions,
			Summary: "Stop when a wave changes a value in global memory",
			Help:    `The expression is evaluated once, and its address is watched. A GPU has four watchpoints for all its processes, and cannot watch registers, LDS or scratch. The wave stops some instructions after the access unless precise memory is on.`},
		{Name: "rwatch", Group: shell.Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: shell.NeedsSnapshot, Run: watch(kfd.WatchRead), Complete: shell.CompleteExpressions,
			Summary: "Stop when a wave reads a value in global memory",
			Help:    "The GPU watches at least 128 bytes. A stop says so if it may be for a neighbour of the value."},
		{Name: "awatch", Group: shell.Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: shell.NeedsSnapshot, Run: watch(kfd.WatchAll), Complete: shell.CompleteExpressions,
			Summary: "Stop when a wave reads or writes a value in global memory"},
		{Name: "delete", Aliases: []string{"d"}, Group: shell.Stopping, Usage: "[NUMBER...]", Summary: "Delete breakpoints and watchpoints, or all of them",
			Run: l.each(func(b *control.Breakpoint) error { return l.debugger.Delete(b) })},
		{Name: "clear", Group: shell.Stopping, Usage: "[LOCATION]", Run: l.clearAt, Complete: shell.CompleteLocations,
			Summary: "Delete the breakpoints at a location, or at the PC"},
		{Name: "disable", Aliases: []string{"dis"}, Group: shell.Stopping, Usage: "[NUMBER...]", Run: enable(false), Summary: "Keep breakpoints, but pass them"},
		{Name: "enable", Group: shell.Stopping, Usage: "[NUMBER...]", Run: enable(true), Summary: "Stop at disabled breakpoints again"},
		{Name: "condition", Group: shell.Stopping, Usage: "NUMBER [CONDITION]", Run: l.setCondition, Summary: "Change or remove a breakpoint's condition"},
		{Name: "ignore", Group: shell.Stopping, Usage: "NUMBER COUNT", Run: l.ignore, Summary: "Pass a breakpoint's next hits"},
		{Name: "info breakpoints", Aliases: []string{"info b", "i b", "info watchpoints"}, Group: shell.Stopping, Run: l.listBreakpoints, Summary: "List the breakpoints and watchpoints"},
		{Name: "set breakpoint", Group: shell.Stopping, Usage: "pending on", Summary: "Do nothing, so that gdb's scripts run",
			Run: func(context.Context, *shell.Call) error { return nil }},
	}
}

// cutClause takes "… KEYWORD VALUE" off the end of text.
func cutClause(text, keyword string) (rest, value string, found bool) {
	rest, value, found = strings.Cut(" "+text, " "+keyword+" ")
	return strings.TrimSpace(rest), strings.TrimSpace(value), found
}

func cutCondition(text string) (rest, condition string, err error) {
	rest, condition, found := cutClause(strings.Replace(text, " if(", " if (", 1), "if")
	if found {
		err = eval.Check(condition)
	}
	return rest, condition, err
}

func (l *Live) addBreakpoint(c *shell.Call, temporary bool) (err error) {
	b, text := &control.Breakpoint{Temporary: temporary}, c.Args
	if text, b.Condition, err = cutCondition(text); err != nil {
		return err
	}
	for _, keyword := range []string{"thread", "wave"} {
		if rest, value, ok := cutClause(text, keyword); ok {
			id, err := strconv.ParseUint(value, 10, 64)
			if err != nil {
				return c.UsageError()
			}
			text, b.Wave = rest, wave.Known(wave.ID(id))
		}
	}
	if rest, value, ok := cutClause(text, "workgroup"); ok {
		if b.Workgroup.Value, err = shell.ParsePosition(value); err != nil {
			return err
		}
		text, b.Workgroup.Known = rest, true
	}
	if b.Location, err = parseLocation(c, text); err != nil {
		return err
	}
	if err := l.debugger.Add(b); err != nil {
		return err
	}
	l.markBreakpoints()
	c.Result = describe(b)
	addresses := b.Addresses()
	if len(addresses) == 0 {
		c.Printf("%s (%s) is pending, until code that has it is loaded.", title(b), b.Location)
		return nil
	}
	c.Printf("%s at %s.", title(b), placeOf(c, addresses))
	return nil
}

func placeOf(c *shell.Call, addresses []wave.Address) string {
	text := addresses[0].String()
	if c.Target != nil {
		text += ": " + c.Symbols.Label(addresses[0])
		if places := c.Symbols.Places(addresses[0]); len(places) > 0 && places[0].Line > 0 {
			text += ", " + places[0].Position()
		}
	}
	return text + parenthesized(terminal.Count(len(addresses), "location"), len(addresses) > 1)
}

func parseLocation(c *shell.Call, text string) (location control.Location, err error) {
	if expression, ok := strings.CutPrefix(text, "*"); ok || text == "" {
		location.Address.Value, err = codeAddress(c, strings.TrimSpace(expression))
		location.Address.Known = true
		return location, err
	}
	colon := strings.LastIndexByte(text, ':')
	line, err := strconv.ParseUint(text[colon+1:], 10, 31)
	switch {
	case err != nil:
		return control.Location{Function: strings.Trim(text, `'"`)}, nil
	case line == 0:
		return location, errors.New("lines are numbered from 1")
	case colon > 0:
		return control.Location{File: strings.Trim(text[:colon], `'"`), Line: int(line)}, nil
	case c.Wave == nil || c.SelectedFrame().File == "":
		return location, errors.New("no source file is in focus: give FILE:LINE")
	}
	return control.Location{File: c.SelectedFrame().File, Line: int(line)}, nil
}

func codeAddress(c *shell.Call, expression string) (address wave.Address, err error) {
	switch {
	case address.UnmarshalText([]byte(expression)) == nil:
		return address, nil
	case c.Target == nil:
		return 0, errors.New(c.Absent)
	case expression == "" && c.Wave == nil:
		return 0, c.UsageError()
	case expression == "":
		return c.SelectedFrame().PC, nil
	}
	value, err := c.Scope().Evaluate(expression)
	if err == nil {
		_, address, err = value.Target()
	}
	return address, err
}

func (l *Live) addWatchpoint(c *shell.Call, mode kfd.WatchMode) error {
	expression, condition, err := cutCondition(strings.TrimPrefix(strings.TrimPrefix(c.Args, "-location "), "-l "))
	if err != nil {
		return err
	}
	if expression == "" {
		return c.UsageError()
	}
	value, err := c.Scope().Evaluate(expression)
	switch {
	case err != nil:
		return err
	case value.Location.Space != wave.Global:
		return fmt.Errorf("%s is not in global memory, and a GPU can watch nothing else: use a breakpoint with a condition", expression)
	case value.Type.Size == 0 || value.Type.Size > control.MaxWatchSize:
		return fmt.Errorf("%s has %s, and from 1 byte to %s can be watched", expression, terminal.Size(value.Type.Size), terminal.Size(control.MaxWatchSize))
	}
	b := &control.Breakpoint{Condition: condition, Watch: &control.Watch{
		Range: wave.RangeOf(value.Location.Address, value.Type.Size), Mode: mode, Expression: expression, Type: value.Type,
	}}
	if err := l.debugger.Add(b); err != nil {
		return err
	}
	c.Result = describe(b)
	c.Printf("%s: %s (%s at %v)", title(b), expression, terminal.Size(b.Watch.Size()), b.Watch.Start)
	return nil
}

func (l *Live) numbered(text string) (*control.Breakpoint, error) {
	all := l.debugger.Breakpoints()
	if i := slices.IndexFunc(all, func(b *control.Breakpoint) bool { return strconv.Itoa(int(b.Number)) == text }); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf(`there is no breakpoint %q: "info breakpoints" lists them`, text)
}

// each applies a change to the breakpoints that are named, or to all.
func (l *Live) each(change func(*control.Breakpoint) error) action {
	return func(_ context.Context, c *shell.Call) error {
		defer l.markBreakpoints()
		chosen := l.debugger.Breakpoints()
		if numbers := strings.Fields(strings.TrimPrefix(c.Args, "breakpoints")); len(numbers) > 0 {
			chosen = make([]*control.Breakpoint, len(numbers))
			for i, number := range numbers {
				var err error
				if chosen[i], err = l.numbered(number); err != nil {
					return err
				}
			}
		}
		for _, b := range chosen {
			if err := change(b); err != nil {
				return err
			}
		}
		return nil
	}
}

func (l *Live) setCondition(_ context.Context, c *shell.Call) error {
	number, condition, _ := strings.Cut(c.Args, " ")
	b, err := l.numbered(number)
	if condition = strings.TrimSpace(condition); err == nil && condition != "" {
		err = eval.Check(condition)
	}
	if err != nil {
		return err
	}
	b.Condition = condition
	return l.debugger.Update()
}

func (l *Live) ignore(_ context.Context, c *shell.Call) error {
	number, text, _ := strings.Cut(c.Args, " ")
	count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return c.UsageError()
	}
	b, err := l.numbered(number)
	if err == nil {
		b.Ignore = int(count)
	}
	return err
}
