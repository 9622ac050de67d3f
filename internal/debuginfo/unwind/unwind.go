// Package unwind finds the calls that led a lane to where it is.
//
// A caller comes from the dump's own list, from call frame information, or from
// following the return address through the callee's code, in that order. It is
// accepted only if it lies right after a call instruction; otherwise the stack
// ends there and says why. A function left by a tail call is in no stack.
package unwind

import (
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Method says how a frame was found.
type Method string

// The methods.
const (
	// Stopped is the frame that the wave is in.
	Stopped Method = "pc"
	// Inlined is a frame into which debug info says that the one before was inlined.
	Inlined Method = "inline"
	// CFI is a caller found by the compiler's call frame information.
	CFI Method = "cfi"
	// CodeAnalysis is a caller found by following the return address through the callee's code.
	CodeAnalysis Method = "code"
	// Recorded is a caller that the dump lists.
	Recorded Method = "recorded"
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
	Method Method

	// call is nil where the registers of the frame cannot be had.
	call *activation
}

// Trace is a lane's call stack.
type Trace struct {
	// Frames is innermost first, and never empty.
	Frames []Frame
	// Truncated says why the frames end before the kernel. It is empty if they reach it.
	Truncated string
}

// User returns the innermost frame outside the toolchain's headers and runtime.
func (t Trace) User() (Frame, bool) {
	for _, frame := range t.Frames {
		if !frame.Toolchain {
			return frame, true
		}
	}
	return Frame{}, false
}

// maxCalls bounds the real frames of a stack, which runaway recursion would make endless.
const maxCalls = 1024

// Stack returns a lane's stack from where the wave stopped. A negative lane means the first active one.
func Stack(table *symbols.Table, w *wave.Wave, lane int) Trace {
	pc := w.SourcePC()
	if table.Snapshot().Vendor == wave.NVIDIA {
		if l, ok := laneOf(w, lane); ok && (l.PC != w.PC || !l.Active) {
			pc = l.PC
		}
	}
	return StackAt(table, w, lane, pc)
}

// StackAt is Stack with the innermost frame at pc: an instruction, such as the
// guilty one, that ran shortly before the wave stopped.
func StackAt(table *symbols.Table, w *wave.Wave, lane int, pc wave.Address) Trace {
	innermost := &activation{stack: &stack{table: table, wave: w}, pc: w.SourcePC(), method: Stopped}
	innermost.at = innermost.pc
	innermost.function = table.FunctionAt(innermost.at)
	function := table.FunctionAt(pc)
	calls, truncated := []*activation{innermost}, ""
	switch {
	case function != nil && function.IsKernel && function == innermost.function:
	case table.Snapshot().Vendor == wave.NVIDIA:
		calls, truncated = recorded(innermost, lane)
	default:
		calls, truncated = follow(innermost)
	}

	// Since pc, the wave may have gone on into a callee, or returned.
	first := slices.IndexFunc(calls, func(a *activation) bool { return a.function == function })
	var trace Trace
	if first < 0 {
		trace.add(table, Frame{PC: pc, SourcePC: pc, Code: function, Method: Stopped})
		if function == nil || !function.IsKernel {
			trace.Truncated = "the function has returned since"
		}
		return trace
	}
	trace.Truncated = truncated
	trace.add(table, Frame{PC: pc, SourcePC: pc, Code: function, Method: Stopped, call: calls[first]})
	for _, a := range calls[first+1:] {
		trace.add(table, Frame{PC: a.pc, SourcePC: a.pc - 1, Code: a.function, Method: a.method, call: a})
	}
	return trace
}

// add appends a real frame as one Frame for each level of inlining.
func (t *Trace) add(table *symbols.Table, frame Frame) {
	places := table.Places(frame.SourcePC)
	if len(places) == 0 {
		t.Frames = append(t.Frames, frame)
	}
	for level, place := range places {
		frame.Place, frame.Level = place, level
		t.Frames = append(t.Frames, frame)
		frame.Method = Inlined
	}
}

func (a *activation) isKernel() bool { return a.function != nil && a.function.IsKernel }

// follow finds callers up to the kernel, and says why if it gets less far.
func follow(a *activation) (calls []*activation, truncated string) {
	for calls = append(calls, a); !a.isKernel(); calls = append(calls, a) {
		if len(calls) == maxCalls {
			return calls, fmt.Sprintf("the stack is more than %d calls deep", maxCalls)
		}
		var err error
		if a, err = a.caller(); err != nil {
			return calls, err.Error()
		}
	}
	return calls, ""
}

func laneOf(w *wave.Wave, number int) (wave.Lane, bool) {
	lanes, _ := w.Lanes()
	i := slices.IndexFunc(lanes, func(l wave.Lane) bool { return l.Number == number || number < 0 && l.Active })
	if i < 0 {
		return wave.Lane{}, false
	}
	return lanes[i], true
}

// recorded takes the callers that NVIDIA's driver found, as far as they lie in code.
func recorded(a *activation, number int) (calls []*activation, truncated string) {
	lane, ok := laneOf(a.wave, number)
	if !ok {
		return []*activation{a}, "the dump does not list this lane"
	}
	// The error may lie in a function that the lane has since left, and a trap may end its function.
	if lane.PC != a.wave.PC || !lane.Active || a.function == nil || lane.PC != a.function.End && !a.function.Contains(lane.PC) {
		a.function = a.table.FunctionAt(lane.PC)
	}
	calls = append(calls, a)
	for _, address := range lane.Callers[:min(len(lane.Callers), maxCalls)] {
		if a.isKernel() {
			break
		}
		a = &activation{stack: a.stack, pc: address, callee: a, function: a.table.FunctionAt(address - 1), method: Recorded}
		if a.function == nil {
			return calls, fmt.Sprintf("the next caller that the dump lists, %s, is in no function", address)
		}
		calls = append(calls, a)
	}
	if !a.isKernel() {
		truncated = "the dump lists no further caller"
	}
	return calls, truncated
}
