package process

import (
	"errors"
	"fmt"
	"math/bits"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Number names a breakpoint or watchpoint, from 1.
type Number int

// Breakpoint is a place in the code, or with Watch one in memory, at which waves stop.
type Breakpoint struct {
	Number   Number
	Location Location
	Watch    *Watch
	// Condition must hold in an active lane. Workgroup, Wave and Lane, if known, must match.
	Condition string
	Workgroup wave.Optional[wave.Dim3]
	Wave      wave.Optional[wave.ID]
	Lane      wave.Optional[int]
	// Convenience gives the user's own $names to the condition. It may be nil.
	Convenience func(name string) (eval.Value, bool)
	// Log, if set, is called at each hit in place of a stop, with the lane that would have got the focus.
	Log func(eval.Scope)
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
	case b.Log != nil:
		return fmt.Sprintf("Dprintf %d", b.Number)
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
	lanes := w.Exec
	if b.Lane.Known {
		lanes &= 1 << b.Lane.Value
	}
	if b.Condition == "" {
		return b.Lane, !b.Lane.Known || lanes != 0, nil
	}
	for n := range lanes.All() {
		value, err := eval.Scope{Table: table, Wave: w, Lane: n, Convenience: b.Convenience}.Evaluate(b.Condition)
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

// Counts records a stop's hit, and reports whether it is one to stop for. b may be nil.
func (b *Breakpoint) Counts(table *symbols.Table, w *wave.Wave, stop Stop) bool {
	if b == nil {
		return true
	}
	switch b.Hits++; {
	case b.Ignore > 0:
		b.Ignore--
	case b.Log == nil || stop.Problem != nil:
		return true
	case stop.Lane.Known:
		b.Log(eval.Scope{Table: table, Wave: w, Lane: stop.Lane.Value, Convenience: b.Convenience})
	case w.Exec != 0:
		b.Log(eval.Scope{Table: table, Wave: w, Lane: bits.TrailingZeros64(uint64(w.Exec)), Convenience: b.Convenience})
	}
	return false
}
