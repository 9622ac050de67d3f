package shell

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

const breakUsage = "[LOCATION] [workgroup X,Y,Z] [wave N] [lane N] [if CONDITION]"

func breakpointCommands() []*Command {
	breakAt := func(temporary bool) action {
		return func(_ context.Context, c *Call) error {
			return setBreakpoint(c, &process.Breakpoint{Temporary: temporary}, c.Args)
		}
	}
	watch := func(mode process.WatchMode) action {
		return func(_ context.Context, c *Call) error { return addWatchpoint(c, mode) }
	}
	enable := func(on bool) action {
		return eachBreakpoint(func(c *Call, b *process.Breakpoint) error { return c.Enable(b, on) })
	}
	commands := []*Command{
		{Name: "break", Aliases: []string{"b", "br"}, Group: Stopping, Usage: breakUsage, Run: breakAt(false), Complete: CompleteLocations,
			Summary: "Stop waves at a kernel, function, line or address",
			Help: `LOCATION is [FILE:]FUNCTION, [FILE:]LINE, +N or -N lines from the frame in focus, *ADDRESS, or -source, -function and -line; without one it is where the wave stands. It stays pending until code that has it is loaded, and is also set in all that is loaded later.

A condition is tried in each active lane, and the first in which it holds gets the focus.

    break scatter.hip:8 if index[i] < 0
    break reduce workgroup 3,0,0`},
		{Name: "tbreak", Group: Stopping, Usage: breakUsage, Run: breakAt(true), Complete: CompleteLocations,
			Summary: "Set a breakpoint that is deleted at its first stop"},
		{Name: "watch", Group: Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: NeedsSnapshot, Run: watch(process.WatchWrite), Complete: CompleteExpressions,
			Summary: "Stop when a wave changes a value in global memory",
			Help:    `The expression is evaluated once, and its address is watched. A GPU has four watchpoints for all its processes, and cannot watch registers, LDS or scratch. The wave stops some instructions after the access unless precise memory is on.`},
		{Name: "rwatch", Group: Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: NeedsSnapshot, Run: watch(process.WatchRead), Complete: CompleteExpressions,
			Summary: "Stop when a wave reads a value in global memory",
			Help:    "The GPU watches at least 128 bytes. A stop says so if it may be for a neighbour of the value."},
		{Name: "awatch", Group: Stopping, Usage: "EXPRESSION [if CONDITION]", Needs: NeedsSnapshot, Run: watch(process.WatchAll), Complete: CompleteExpressions,
			Summary: "Stop when a wave reads or writes a value in global memory"},
		{Name: "delete", Aliases: []string{"d"}, Group: Stopping, Usage: "[NUMBER...]", Summary: "Delete breakpoints and watchpoints, or all of them",
			Run: eachBreakpoint((*Call).Delete)},
		{Name: "clear", Group: Stopping, Usage: "[LOCATION]", Run: clearAt, Complete: CompleteLocations,
			Summary: "Delete the breakpoints at a location, or at the PC"},
		{Name: "disable", Aliases: []string{"dis"}, Group: Stopping, Usage: "[NUMBER...]", Run: enable(false), Summary: "Keep breakpoints, but pass them"},
		{Name: "enable", Group: Stopping, Usage: "[NUMBER...]", Run: enable(true), Summary: "Stop at disabled breakpoints again"},
		{Name: "condition", Group: Stopping, Usage: "NUMBER [CONDITION]", Run: setCondition, Summary: "Change or remove a breakpoint's condition"},
		{Name: "ignore", Group: Stopping, Usage: "NUMBER COUNT", Run: ignore, Summary: "Pass a breakpoint's next hits"},
		{Name: "info breakpoints", Aliases: []string{"info b", "info watchpoints"}, Group: Stopping, Run: listBreakpoints, Summary: "List the breakpoints and watchpoints"},
		{Name: "set breakpoint", Group: Stopping, Usage: "pending on", Summary: "Do nothing, so that gdb's scripts run",
			Run: func(context.Context, *Call) error { return nil }},
	}
	for _, command := range commands {
		command.Needs = max(command.Needs, NeedsStop)
	}
	return commands
}

// cutClause takes "… KEYWORD VALUE" off the end of text.
func cutClause(text, keyword string) (rest, value string, found bool) {
	rest, value, found = strings.Cut(" "+text, " "+keyword+" ")
	return strings.TrimSpace(rest), strings.TrimSpace(value), found
}

// cutLimits takes the clauses that limit a breakpoint off the end of text, in any order.
func cutLimits(b *process.Breakpoint, text string) (rest string, err error) {
	text, b.Condition = cutCondition(text)
	clause := regexp.MustCompile(`(?:^|\s)(thread|wave|lane|workgroup|block)\s+([(\d][\d\s,)]*)$`)
	for match := clause.FindStringSubmatch(text); match != nil && err == nil; match = clause.FindStringSubmatch(text) {
		text = strings.TrimSpace(strings.TrimSuffix(text, match[0]))
		switch n, errNumber := strconv.ParseUint(match[2], 10, 63); {
		case match[1] == "workgroup" || match[1] == "block":
			b.Workgroup.Value, err = session.ParsePosition(match[2])
			b.Workgroup.Known = true
		case errNumber != nil || match[1] == "lane" && n >= 64:
			err = fmt.Errorf("there is no %s %s", match[1], match[2])
		case match[1] == "lane":
			b.Lane = wave.Known(int(n))
		default:
			b.Wave = wave.Known(wave.ID(n))
		}
	}
	return text, err
}

func setBreakpoint(c *Call, b *process.Breakpoint, text string) error {
	text, err := cutLimits(b, text)
	if err != nil {
		return err
	}
	if b.Location, err = c.Location(text); err != nil {
		return err
	}
	if err := c.Break(b); err != nil {
		return err
	}
	if c.Result = describe(b); len(b.Addresses) == 0 {
		c.Printf("%s (%s) is pending, until code that has it is loaded.", b.Title(), b.Location)
	} else {
		c.Printf("%s at %s.", b.Title(), addressesText(c, b.Addresses))
	}
	return nil
}

// numbered returns a breakpoint by its number, which may be a $name.
func (c *Call) numbered(text string) (*process.Breakpoint, error) {
	number := text
	if value, err := c.Scope().Evaluate(text); err == nil && strings.HasPrefix(text, "$") {
		number = value.Text(eval.Decimal)
	}
	all := c.Debugger.Breakpoints()
	if i := slices.IndexFunc(all, func(b *process.Breakpoint) bool { return strconv.Itoa(int(b.Number)) == number }); i >= 0 {
		return all[i], nil
	}
	return nil, fmt.Errorf(`there is no breakpoint %q: "info breakpoints" lists them`, text)
}

// chosenBreakpoints returns those that numbers and ranges name, or with none all.
func (c *Call) chosenBreakpoints(text string) (chosen []*process.Breakpoint, err error) {
	if text == "" {
		return c.Debugger.Breakpoints(), nil
	}
	for word := range strings.FieldsSeq(text) {
		if numbers, _ := session.CutRanges(word); len(numbers) > 0 && strings.Contains(word, "-") {
			chosen = append(chosen, slices.DeleteFunc(c.Debugger.Breakpoints(), func(b *process.Breakpoint) bool { return !numbers.Has(uint64(b.Number)) })...)
			continue
		}
		b, err := c.numbered(word)
		if chosen = append(chosen, b); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

func eachBreakpoint(change func(*Call, *process.Breakpoint) error) action {
	return func(_ context.Context, c *Call) error {
		chosen, err := c.chosenBreakpoints(strings.TrimSpace(strings.TrimPrefix(c.Args, "breakpoints")))
		for i := 0; i < len(chosen) && err == nil; i++ {
			err = change(c, chosen[i])
		}
		return err
	}
}

// codeText names an address by its function and offset, and its line if it has one.
func (c *Call) codeText(address wave.Address) string {
	if place, err := c.PlaceAt(address); err == nil {
		return c.Symbols.Label(address) + ", " + place.Position()
	}
	return c.Symbols.Label(address)
}

func addressesText(c *Call, addresses []wave.Address) string {
	text := addresses[0].String()
	if c.Target != nil {
		text += ": " + c.codeText(addresses[0])
	}
	return text + parenthesized(terminal.Count(len(addresses), "location"), len(addresses) > 1)
}

func setCondition(_ context.Context, c *Call) error {
	number, condition, _ := strings.Cut(c.Args, " ")
	b, err := c.numbered(number)
	if err != nil {
		return err
	}
	return c.SetCondition(b, strings.TrimSpace(condition))
}

func ignore(_ context.Context, c *Call) error {
	number, text, _ := strings.Cut(c.Args, " ")
	count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return c.UsageError()
	}
	b, err := c.numbered(number)
	if err == nil {
		b.Ignore = int(count)
	}
	return err
}

func cutCondition(text string) (rest, condition string) {
	rest, condition, _ = cutClause(strings.Replace(text, " if(", " if (", 1), "if")
	return rest, condition
}

func addWatchpoint(c *Call, mode process.WatchMode) error {
	expression, condition := cutCondition(strings.TrimPrefix(strings.TrimPrefix(c.Args, "-location "), "-l "))
	if expression == "" {
		return c.UsageError()
	}
	value, err := c.Scope().Evaluate(expression)
	if err != nil {
		return err
	}
	watch, err := session.WatchOf(value, expression, mode)
	if err != nil {
		return err
	}
	b := &process.Breakpoint{Condition: condition, Watch: watch}
	if err := c.Break(b); err != nil {
		return err
	}
	c.Result = describe(b)
	c.Printf("%s: %s (%s at %v)", b.Title(), expression, terminal.Size(watch.Size()), watch.Start)
	return nil
}

func clearAt(_ context.Context, c *Call) error {
	location, err := c.Location(c.Args)
	if err != nil {
		return err
	}
	found := c.BreakpointsAt(location)
	if len(found) == 0 {
		return fmt.Errorf("there is no breakpoint at %s", location)
	}
	for _, b := range found {
		if err := c.Delete(b); err != nil {
			return err
		}
		c.Printf("Deleted breakpoint %d.", b.Number)
	}
	return nil
}
