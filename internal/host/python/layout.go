package python

import "gpudbg/wave"

// offset is where a field lies in its struct.
type offset = wave.Address

// layout is where one build of CPython keeps things.
type layout struct {
	// interpreters is in the runtime; nextInterpreter, threads and gilPointer are in an interpreter.
	interpreters, nextInterpreter, threads, gilPointer offset
	// runtimeGIL is set where the runtime has the one GIL.
	runtimeGIL, gilHolder, gilLocked offset
	// These are in a thread's state. Up to 3.12 it points to a chain of records on the C stack, one for each run of the interpreter's loop.
	nextThread, nativeID, currentFrame, currentRun offset
	runFrame, runCaller                            offset
	// These are in a frame. codeCopy says which of the threads' own copies of the bytecode it runs.
	caller, code, instruction, owner, entered, codeCopy offset
	// These are in a code object.
	file, name, lines, firstLine, bytecode, codeCopies offset
	// These are in any object, a type, bytes and a string.
	objectType, typeName, bytesSize, bytesData, textState, textLength, asciiData offset
	// kindShift and compactExtra are the bits before a string's kind, and the bytes that one has besides if it is not ASCII.
	kindShift, compactExtra offset
}

// fixedLayouts are the same on x86-64 and arm64, and for every release of a version.
var fixedLayouts = map[int]layout{
	10: {
		interpreters: 32, threads: 8, runtimeGIL: 352, nextThread: 8, currentFrame: 24, currentRun: 48, runCaller: 8,
		caller: 24, code: 32, instruction: 96, file: 104, name: 112, lines: 120, firstLine: 40, asciiData: 48, compactExtra: 24,
	},
	11: {
		interpreters: 40, threads: 16, runtimeGIL: 360, nextThread: 8, nativeID: 160, currentRun: 56, runFrame: 8, runCaller: 16,
		caller: 48, code: 32, instruction: 56, entered: 68, file: 112, name: 120, lines: 136, firstLine: 72, bytecode: 184, asciiData: 48, compactExtra: 24,
	},
	12: {
		interpreters: 40, threads: 72, gilPointer: 384, nextThread: 8, nativeID: 144, currentRun: 56, runCaller: 8,
		caller: 8, instruction: 56, owner: 70, file: 112, name: 120, lines: 136, firstLine: 68, bytecode: 192, asciiData: 40, compactExtra: 16,
	},
}

// listedLayouts are for the versions that list their offsets at the start of the runtime. These are the places in that list.
var listedLayouts = map[int]layout{
	13: {
		interpreters: 40, nextInterpreter: 64, threads: 72, gilPointer: 112, runtimeGIL: 120, gilLocked: 136, gilHolder: 144,
		nextThread: 168, currentFrame: 184, nativeID: 200, caller: 232, code: 240, instruction: 248, owner: 264,
		file: 280, name: 288, lines: 304, firstLine: 312, bytecode: 344,
		objectType: 360, typeName: 376, bytesSize: 520, bytesData: 528, textState: 544, textLength: 552, asciiData: 560,
	},
	14: {
		interpreters: 40, nextInterpreter: 64, threads: 72, gilPointer: 120, runtimeGIL: 128, gilLocked: 144, gilHolder: 152,
		nextThread: 192, currentFrame: 208, nativeID: 224, caller: 256, code: 264, instruction: 272, owner: 288, codeCopy: 304,
		file: 320, name: 328, lines: 344, firstLine: 352, bytecode: 384, codeCopies: 392,
		objectType: 408, typeName: 424, bytesSize: 600, bytesData: 608, textState: 624, textLength: 632, asciiData: 640,
	},
}

// readLayout reports whether the version is one that is known.
func (p *Interpreter) readLayout() bool {
	if l, fixed := fixedLayouts[p.minor]; fixed {
		l.gilHolder, l.gilLocked, l.kindShift = 8, 16, 2
		l.objectType, l.typeName, l.bytesSize, l.bytesData, l.textState, l.textLength = 8, 24, 16, 32, 32, 16
		p.layout = l
		return true
	}
	l, listed := listedLayouts[p.minor]
	for _, field := range []*offset{
		&l.interpreters, &l.nextInterpreter, &l.threads, &l.gilPointer, &l.runtimeGIL, &l.gilLocked, &l.gilHolder,
		&l.nextThread, &l.currentFrame, &l.nativeID, &l.caller, &l.code, &l.instruction, &l.owner, &l.codeCopy,
		&l.file, &l.name, &l.lines, &l.firstLine, &l.bytecode, &l.codeCopies,
		&l.objectType, &l.typeName, &l.bytesSize, &l.bytesData, &l.textState, &l.textLength, &l.asciiData,
	} {
		if *field != 0 {
			*field = p.pointer(p.runtime + *field)
		}
	}
	// The list counts the GIL's fields from the start of an interpreter that has one of its own.
	l.gilHolder, l.gilLocked, l.runtimeGIL = l.gilHolder-l.runtimeGIL, l.gilLocked-l.runtimeGIL, 0
	const freeThreadedAt = 16
	if l.kindShift, l.compactExtra = 2, 16; p.minor >= 14 && p.pointer(p.runtime+freeThreadedAt) != 0 {
		l.kindShift = 8
	}
	p.layout = l
	return listed
}
