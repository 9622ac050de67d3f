package liveshell

import (
	"context"
	"fmt"
	"slices"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/debug/shell"
	"gpudbg/wave"
)

// clearAt deletes the breakpoints that were set at a location, or that ended up there.
func (l *Live) clearAt(_ context.Context, c *shell.Call) error {
	location, err := parseLocation(c, c.Args)
	if err != nil {
		return err
	}
	isThere := func(address wave.Address) bool {
		if location.Address.Known || c.Target == nil {
			return address == location.Address.Value
		}
		places := c.Symbols.Places(address)
		return len(places) > 0 && location.Line > 0 && places[0].Line == location.Line && shell.IsFile(places[0].File, location.File)
	}
	defer l.markBreakpoints()
	found := slices.DeleteFunc(slices.Clone(l.debugger.Breakpoints()), func(b *control.Breakpoint) bool {
		return b.Watch != nil || b.Location != location && !slices.ContainsFunc(b.Addresses(), isThere)
	})
	if len(found) == 0 {
		return fmt.Errorf("there is no breakpoint at %s", location)
	}
	for _, b := range found {
		if err := l.debugger.Delete(b); err != nil {
			return err
		}
		c.Printf("Deleted breakpoint %d.", b.Number)
	}
	return nil
}
