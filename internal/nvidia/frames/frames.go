// Package frames gives the calls that led an NVIDIA thread to where it is, as the
// driver listed them, their variables, and the text of their code.
package frames

import (
	"context"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// Machine is NVIDIA's.
type Machine struct{}

func laneOf(w *wave.Wave, number int) (wave.Lane, bool) {
	lanes, _ := w.Lanes()
	i := slices.IndexFunc(lanes, func(l wave.Lane) bool { return l.Number == number || number < 0 && l.Active })
	if i < 0 {
		return wave.Lane{}, false
	}
	return lanes[i], true
}

// LanePC implements [machine.Machine].
func (Machine) LanePC(w *wave.Wave, number int) (wave.Address, bool) {
	lane, ok := laneOf(w, number)
	return lane.PC, ok && (lane.PC != w.PC || !lane.Active)
}

// Calls implements [machine.Machine]. It takes the dump's callers as far as they lie in code.
func (Machine) Calls(table *symbols.Table, w *wave.Wave, number int, innermostOnly bool) (calls []machine.Call, truncated string) {
	var callee *call
	add := func(f *symbols.Function, pc wave.Address, method machine.Method) {
		callee = &call{table: table, wave: w, function: f, callee: callee, returnAddress: pc}
		calls = append(calls, machine.Call{Function: f, PC: pc, Method: method, State: callee})
	}
	f := table.FunctionAt(w.SourcePC())
	if innermostOnly {
		add(f, w.SourcePC(), machine.Stopped)
		return calls, ""
	}
	lane, ok := laneOf(w, number)
	// The error may lie in a function that the lane has since left, and a trap may end its function.
	if ok && (lane.PC != w.PC || !lane.Active || f == nil || lane.PC != f.End && !f.Contains(lane.PC)) {
		f = table.FunctionAt(lane.PC)
	}
	if add(f, w.SourcePC(), machine.Stopped); !ok {
		return calls, "the dump does not list this lane"
	}
	for _, address := range lane.Callers[:min(len(lane.Callers), machine.MaxCalls)] {
		if f != nil && f.IsKernel {
			break
		}
		if f = table.FunctionAt(address - 1); f == nil {
			return calls, fmt.Sprintf("the next caller that the dump lists, %s, is in no function", address)
		}
		add(f, address, machine.Recorded)
	}
	if f == nil || !f.IsKernel {
		truncated = "the dump lists no further caller"
	}
	return calls, truncated
}

// Disassemble implements [machine.Machine].
func (Machine) Disassemble(ctx context.Context, table *symbols.Table, c machine.Code) ([]machine.Instruction, error) {
	version, ok := sass.Version(c.Arch)
	switch {
	case !ok:
		return nil, fmt.Errorf("the instructions of %q are not known", c.Arch)
	case c.Start%sass.Size != 0:
		return nil, fmt.Errorf("no instruction starts at %v: they are %d bytes apart", c.Start, sass.Size)
	}
	code, cut := table.Code(wave.RangeOf(c.Start, (c.Size()+sass.Size-1)/sass.Size*sass.Size))
	list := sass.Disassemble(version, c.Start, code)
	if c.External && len(list) > 0 {
		if err := sass.Reword(ctx, version, list, code); err != nil {
			return nil, err
		}
	}
	return list, cut
}
