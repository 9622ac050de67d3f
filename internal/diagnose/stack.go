package diagnose

import (
	"strings"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// locateAt fills in the call stack and the guilty place, from an instruction that ran shortly before the stop. returns are the
// return addresses there, which are needed only if the wave has entered or left a function since.
func (q *inquiry) locateAt(at wave.Optional[wave.Address], returns []wave.Address) {
	v := q.verdict
	stopped := unwind.Stack(q.table, v.Wave, v.Lane)
	trace := stopped
	// In recursion, the same function need not be the same call of it.
	sameDepth := len(returns) == 0 || len(returns) == len(returnsIn(stopped))
	switch pc, ok := at.Get(); {
	case !ok || sameDepth && pc == v.Wave.SourcePC():
	case sameDepth && q.table.FunctionAt(pc) == q.table.FunctionAt(v.Wave.SourcePC()):
		trace = unwind.StackAt(q.table, v.Wave, v.Lane, pc)
	default:
		trace = unwind.Trace{Frames: q.inlineChain(pc, pc, machine.Stopped)}
		for _, back := range returns {
			trace.Frames = append(trace.Frames, q.inlineChain(back, back-1, machine.CodeAnalysis)...)
		}
		if outermost := trace.Frames[len(trace.Frames)-1].Code; outermost == nil || !outermost.IsKernel {
			trace.Truncated = "the outer calls are not known"
		}
	}
	v.CallStack = framesOf(trace)
	v.Place = userPlace(v.CallStack)
	if at := userPlace(framesOf(stopped)); at != (Place{}) {
		v.StoppedAt = &at
	}
	if trace.Truncated != "" && trace.Frames[0].Code != nil {
		q.note("The call stack is incomplete: %s.", trace.Truncated)
	}
}

// returnsIn lists the return addresses of a stack's real calls, innermost first.
func returnsIn(trace unwind.Trace) []wave.Address {
	var returns []wave.Address
	for i := 1; i < len(trace.Frames); i++ {
		if !trace.Frames[i-1].Inlined {
			returns = append(returns, trace.Frames[i].PC)
		}
	}
	return returns
}

// inlineChain returns the frames of one real call. pc is where it goes on, and source is in the instruction that it is at.
func (q *inquiry) inlineChain(pc, source wave.Address, method machine.Method) []unwind.Frame {
	return unwind.Levels(q.table, unwind.Frame{PC: pc, SourcePC: source, Code: q.table.FunctionAt(source), Method: method})
}

func framesOf(trace unwind.Trace) []Frame {
	frames := make([]Frame, len(trace.Frames))
	for i, f := range trace.Frames {
		frames[i] = Frame{
			Place: PlaceOf(f.Place), Column: Line(f.Column), PC: f.PC,
			Inlined: f.Inlined, Toolchain: f.Toolchain, FoundBy: Text(f.Method),
		}
		if f.Code != nil && f.PC >= f.Code.Start {
			frames[i].Offset = wave.Known(uint64(f.PC - f.Code.Start))
		}
	}
	return frames
}

// openCLBody starts the name that clang gives an OpenCL kernel's body, which a stub of the kernel's own name calls.
const openCLBody = "__clang_ocl_kern_imp_"

// PlaceOf returns a place as JSON has it.
func PlaceOf(p symbols.Place) Place {
	return Place{Function: Text(strings.TrimPrefix(p.Function, openCLBody)), File: Text(p.File), Line: Line(p.Line)}
}

// userPlace returns the innermost place outside the toolchain, or else the innermost.
func userPlace(frames []Frame) Place {
	for _, f := range frames {
		if !f.Toolchain {
			return f.Place
		}
	}
	if len(frames) == 0 {
		return Place{}
	}
	return frames[0].Place
}

// placeAt returns the user's place at pc, without following calls.
func (q *inquiry) placeAt(pc wave.Address) Place {
	return PlaceOf(symbols.ShownPlace(q.table.Places(pc)))
}

// position names pc in a sentence: by its line, or else by function and offset.
func (q *inquiry) position(place Place, pc wave.Address) string {
	if position := place.Position(); position != "" {
		return position
	}
	if f := q.table.FunctionAt(pc); f != nil {
		if f.IsKernel {
			return "offset " + (pc - f.Start).String()
		}
		return shortName(Text(f.Name)) + "+" + (pc - f.Start).String()
	}
	if object := q.table.ObjectAt(pc); object != nil && object.LoadAddress != 0 {
		return "offset " + (pc - object.LoadAddress).String() + " of its code object"
	}
	return pc.String()
}

// shortName cuts a C++ name down to what a sentence can carry.
func shortName(name Text) string { return symbols.Shorten(string(name), 56) }
