// Package unwind finds the calls that led a lane to where it is. The real calls are its
// vendor's to find, and it adds those that were inlined.
package unwind

import (
	"errors"
	"slices"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/vendors"
	"gpudbg/wave"
)

// Frame is one call, real or inlined.
type Frame struct {
	symbols.Place
	// PC is where the frame goes on: for a caller, the return address.
	PC wave.Address
	// SourcePC is the address that Place describes: for a caller, one inside the call.
	SourcePC wave.Address
	// Code is the real function that holds SourcePC; nil if unknown.
	Code *symbols.Function
	// Level is Place's index in the inline chain of SourcePC.
	Level  int
	Method machine.Method

	// call is zero where the registers of the frame cannot be had.
	call machine.Call
}

// Trace is a lane's call stack.
type Trace struct {
	// Frames is innermost first, and never empty.
	Frames []Frame
	// Truncated says why the frames end before the kernel. It is empty if they reach it.
	Truncated string
}

// Stack returns a lane's stack from where the wave stopped. A negative lane means the first active one.
func Stack(table *symbols.Table, w *wave.Wave, lane int) Trace {
	pc, own := vendors.Of(table.Snapshot()).LanePC(w, lane)
	if !own {
		pc = w.SourcePC()
	}
	return StackAt(table, w, lane, pc)
}

// StackAt is Stack with the innermost frame at pc: an instruction, such as the
// guilty one, that ran shortly before the wave stopped.
func StackAt(table *symbols.Table, w *wave.Wave, lane int, pc wave.Address) Trace {
	function := table.FunctionAt(pc)
	inKernel := function != nil && function.IsKernel && function == table.FunctionAt(w.SourcePC())
	calls, truncated := vendors.Of(table.Snapshot()).Calls(table, w, lane, inKernel)

	// Since pc, the wave may have gone on into a callee, or returned.
	first := slices.IndexFunc(calls, func(c machine.Call) bool { return c.Function == function })
	innermost := Frame{PC: pc, SourcePC: pc, Code: function, Method: machine.Stopped}
	if first < 0 {
		trace := Trace{Frames: Levels(table, innermost)}
		if function == nil || !function.IsKernel {
			trace.Truncated = "the function has returned since"
		}
		return trace
	}
	innermost.call = calls[first]
	frames := Levels(table, innermost)
	for _, c := range calls[first+1:] {
		frames = append(frames, Levels(table, Frame{PC: c.PC, SourcePC: c.PC - 1, Code: c.Function, Method: c.Method, call: c})...)
	}
	return Trace{frames, truncated}
}

// Levels returns a real frame as one Frame for each level of inlining.
func Levels(table *symbols.Table, frame Frame) (frames []Frame) {
	places := table.Places(frame.SourcePC)
	if len(places) == 0 {
		return []Frame{frame}
	}
	for level, place := range places {
		frame.Place, frame.Level = place, level
		frames = append(frames, frame)
		frame.Method = machine.Inlined
	}
	return frames
}

// IsInnermost reports whether the frame's registers are the wave's own.
func (f *Frame) IsInnermost() bool { return f.call.Method == machine.Stopped }

// StatePC returns the address at which to look up where variables lie. It is
// SourcePC, except in a frame shown at an instruction that the wave has passed.
func (f *Frame) StatePC() wave.Address {
	switch {
	case f.call.State == nil:
		return f.SourcePC
	case f.IsInnermost():
		return f.call.PC
	}
	return f.call.PC - 1
}

// State returns the registers and variables of the frame's real call.
func (f *Frame) State() (machine.State, error) {
	if f.call.State == nil {
		return nil, errors.New("the frame's registers are gone")
	}
	return f.call.State, nil
}

// Kernel returns the kernel that a wave runs, or nil: its dispatch's, or else the one that its calls start in.
func Kernel(table *symbols.Table, w *wave.Wave) *symbols.Kernel {
	if kernel := table.KernelOf(w.Dispatch); kernel != nil {
		return kernel
	}
	if kernel := table.KernelAt(w.SourcePC()); kernel != nil {
		return kernel
	}
	frames := Stack(table, w, -1).Frames
	return table.KernelAt(frames[len(frames)-1].SourcePC)
}
