package process

import (
	"errors"
	"fmt"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Number names a breakpoint or watchpoint, from 1.
type Number int

// Location is where to stop: an Address, a File and Line, or a Function.
type Location struct {
	Function, File string
	Line           int
	Address        wave.Optional[wave.Address]
}

func (l Location) String() string {
	switch {
	case l.Address.Known:
		return "*" + l.Address.String()
	case l.File != "":
		return fmt.Sprintf("%s:%d", l.File, l.Line)
	}
	return l.Function
}

// Breakpoint is a place in the code, or with Watch one in memory, at which waves stop.
type Breakpoint struct {
	Number   Number
	Location Location
	Watch    *Watch
	// Condition must hold in an active lane. Workgroup and Wave, if known, must match.
	Condition string
	Workgroup wave.Optional[wave.Dim3]
	Wave      wave.Optional[wave.ID]
	// Temporary ones are deleted at their first stop. Ignore is the number of hits still to pass.
	Temporary, Disabled bool
	Hits, Ignore        int

	// Addresses is where it is set, and empty while it is pending. Each GPU has its own copy of the code.
	Addresses []wave.Address
	// Found is true once some code has had its place.
	Found bool
}

// Title names the breakpoint to a person.
func (b *Breakpoint) Title() string {
	switch {
	case b.Watch != nil:
		return fmt.Sprintf("Watchpoint %d", b.Number)
	case b.Temporary:
		return fmt.Sprintf("Temporary breakpoint %d", b.Number)
	}
	return fmt.Sprintf("Breakpoint %d", b.Number)
}

// Triggers says whether a wave at the breakpoint is to stop, and for which lane.
// A condition that cannot be evaluated stops it, as in GDB.
func (b *Breakpoint) Triggers(table *symbols.Table, w *wave.Wave) (lane wave.Optional[int], stops bool, err error) {
	if b.Disabled || b.Wave.Known && b.Wave.Value != w.ID {
		return lane, false, nil
	}
	if b.Workgroup.Known && !w.Workgroup.Position.Known {
		return lane, true, errors.New("the wave started before the debugger came, so its workgroup is unknown")
	}
	if b.Workgroup.Known && b.Workgroup != w.Workgroup.Position {
		return lane, false, nil
	}
	if b.Condition == "" {
		return lane, true, nil
	}
	for n := range w.Exec.All() {
		value, err := eval.Scope{Table: table, Wave: w, Lane: n}.Evaluate(b.Condition)
		holds := false
		if err == nil {
			holds, err = value.Truth()
		}
		if holds || err != nil {
			return wave.Known(n), true, err
		}
	}
	return lane, false, nil
}

// WatchMode says which accesses a watchpoint catches. Its text is the command that sets one.
type WatchMode string

// The modes. WatchWrite stops only for a change.
const (
	WatchWrite WatchMode = "watch"
	WatchRead  WatchMode = "rwatch"
	WatchAll   WatchMode = "awatch"
)

// MaxWatchSize bounds the bytes that are compared at each hit.
const MaxWatchSize = 1 << 20

// Watch is global memory whose accesses stop a wave.
type Watch struct {
	wave.Range
	Mode WatchMode
	// Expression and Type are for showing it.
	Expression string
	Type       *symbols.Type
}
