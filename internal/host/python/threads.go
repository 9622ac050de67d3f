package python

import (
	"errors"

	"gpudbg/wave"
)

// mostThreads and mostFrames end a list that has been made a ring.
const mostThreads, mostFrames = 4096, 8192

// Thread is the interpreter's state for one thread.
type Thread struct {
	state wave.Address
	// ID is the thread's own idea of its id, or 0. OnStack is an address on its C stack, or 0.
	ID       wave.ThreadID
	OnStack  wave.Address
	HoldsGIL bool
}

// Threads lists those of all interpreters. It may be called while they run.
func (p *Interpreter) Threads() (threads []Thread) {
	for n, interpreter := 0, p.pointer(p.runtime+p.interpreters); interpreter != 0 && n < mostThreads; n, interpreter = n+1, p.pointer(interpreter+p.nextInterpreter) {
		gil := p.runtime + p.runtimeGIL
		if p.runtimeGIL == 0 {
			gil = p.pointer(interpreter + p.gilPointer)
		}
		holder := p.pointer(gil + p.gilHolder)
		if p.int32At(gil+p.gilLocked) != 1 {
			holder = 0
		}
		for state := p.pointer(interpreter + p.threads); state != 0 && len(threads) < mostThreads; state = p.pointer(state + p.nextThread) {
			t := Thread{state: state, HoldsGIL: state == holder}
			if p.nativeID != 0 {
				t.ID = wave.ThreadID(p.int32At(state + p.nativeID))
			}
			if p.currentRun != 0 {
				t.OnStack = p.pointer(state + p.currentRun)
			}
			threads = append(threads, t)
		}
	}
	return threads
}

// Run is the Python frames that one call of the interpreter's loop runs, innermost first.
type Run struct {
	Frames wave.HostStack
	// OnStack is an address in that call's native frame, or 0.
	OnStack wave.Address
}

var errTorn = errors.New("its Python frames were changing, or are damaged")

// Runs reads a thread that stands still, innermost first. With an error it gives nothing, as a part would mislead.
func (p *Interpreter) Runs(t Thread) ([]Run, error) {
	// A frame with one of these owners is no call. It marks, on the C stack, where a run began.
	const firstMarker = 3
	record, frame := p.pointer(t.state+p.currentRun), p.pointer(t.state+p.currentFrame)
	if p.currentFrame == 0 {
		frame = p.pointer(record + p.runFrame)
	}
	var runs []Run
	var frames wave.HostStack
	for n := 0; frame != 0; n, frame = n+1, p.pointer(frame+p.caller) {
		if n == mostFrames {
			return nil, errTorn
		}
		if p.owner != 0 && p.int32At(frame+p.owner)&0xff >= firstMarker {
			runs, frames = append(runs, Run{frames, frame}), nil
			continue
		}
		named, ok := p.frameAt(frame)
		if !ok {
			return nil, errTorn
		}
		if frames = append(frames, named); p.owner == 0 && (p.entered == 0 || p.int32At(frame+p.entered)&0xff != 0) {
			runs, frames, record = append(runs, Run{frames, record}), nil, p.pointer(record+p.runCaller)
		}
	}
	if frames != nil {
		runs = append(runs, Run{Frames: frames})
	}
	return runs, nil
}

func (p *Interpreter) frameAt(frame wave.Address) (wave.HostFrame, bool) {
	// From 3.14 on, the low bits of a reference say how it is counted.
	code := p.pointer(frame+p.code) &^ 3
	if !p.isCode(code) {
		return wave.HostFrame{}, false
	}
	named := wave.HostFrame{Language: wave.Python, Function: p.text(p.pointer(code + p.name)), File: p.text(p.pointer(code + p.file))}
	table, first := p.bytes(p.pointer(code+p.lines)), p.int32At(code+p.firstLine)
	if p.bytecode == 0 {
		named.Line = lineByDeltas(table, first, 2*p.int32At(frame+p.instruction))
	} else {
		named.Line = lineByLocations(table, first, int(p.pointer(frame+p.instruction)-p.bytecodeOf(frame, code))/2)
	}
	return named, named.Function != ""
}

func (p *Interpreter) bytecodeOf(frame, code wave.Address) wave.Address {
	if p.codeCopies == 0 {
		return code + p.bytecode
	}
	// The array starts with its size.
	return p.pointer(p.pointer(code+p.codeCopies) + 8*wave.Address(1+p.int32At(frame+p.codeCopy)))
}

// isCode is what keeps a layout that is wrong, as a debug build's may be, from giving lines.
func (p *Interpreter) isCode(object wave.Address) bool {
	kind := p.pointer(object + p.objectType)
	if p.codeType == 0 {
		name := make([]byte, len("code\x00"))
		if _, err := p.Object.ReadAt(name, p.pointer(kind+p.typeName)); err == nil && string(name) == "code\x00" {
			p.codeType = kind
		}
	}
	return kind != 0 && kind == p.codeType
}
