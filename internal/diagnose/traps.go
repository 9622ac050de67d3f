package diagnose

import (
	"encoding/binary"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/wave"
)

// explainPromptFault explains a fault that stops a wave at its instruction, or right after it.
func (q *inquiry) explainPromptFault(w *wave.Wave) {
	v := q.verdict
	q.blame(w, firstLane(w.Exec))
	v.FaultPC = w.Stop.Instruction
	program := q.programOf(w)
	switch {
	case program != nil && v.Fault == wave.IllegalInstruction:
		q.findIllegal(program)
	case program != nil && v.Fault == wave.MathError:
		q.findArithmetic(program)
	case program != nil && v.FaultPC.Known:
		q.checkTrap(program)
	case v.FaultPC.Known:
		q.note("The GPU recorded the instruction.")
	default:
		q.doubt(Guess, "The line is where the %s stopped, which may be past the guilty instruction.", q.terms.Wave)
	}
	if pc, ok := v.FaultPC.Get(); ok && v.Instruction == "" {
		v.Instruction = q.instructionAt(w, pc)
	}
	// Every active lane runs into a trap. Which of them caused any other fault is not recorded.
	if v.Fault == wave.Abort || v.Fault == wave.Trap || v.Fault == wave.IllegalInstruction {
		q.setLanes(w.Exec, nil)
	}
	q.locate()
	if program != nil && v.Fault == wave.Abort {
		q.findAssertion(program)
	}
	q.noteMissingLine()
}

func (q *inquiry) checkTrap(program *replay.Program) {
	switch in := program.Instruction(q.verdict.FaultPC.Value); {
	case in != nil && in.Flow == isa.Trap:
		q.note("A trap stops a wave at once, with the lanes that ran into it still active.")
	case in == nil:
		q.doubt(Likely, "The wave reports a trap, but its code is not in the dump to confirm where.")
	default:
		q.doubt(Guess, "The wave reports a trap, but the code has none where it stopped.")
	}
}

func (q *inquiry) findIllegal(program *replay.Program) {
	v := q.verdict
	pc := v.Wave.SourcePC()
	v.FaultPC = wave.Known(pc)
	code, err := q.table.Code(wave.RangeOf(pc, 4))
	switch in := program.Instruction(pc); {
	case err != nil:
		q.doubt(Likely, "The code at the wave's PC is not in the dump. The wave may have jumped through a bad pointer.")
	case in == nil:
		v.Instruction = Text(fmt.Sprintf(".long %#08x", binary.LittleEndian.Uint32(code)))
		q.note("The word at the wave's PC is no instruction of %s.", v.Arch)
	case in.Flow == isa.Illegal:
		q.note("The instruction at the wave's PC exists to raise this fault.")
	default:
		q.doubt(Guess, "The instruction at the wave's PC seems legal. The code may have been overwritten, or built for another GPU.")
	}
}

// findArithmetic blames the last vector operation before the stop, which is only a few instructions later.
func (q *inquiry) findArithmetic(program *replay.Program) {
	const lookBack = 8
	v := q.verdict
	pc := v.Wave.PC
	for range lookBack {
		var found bool
		if pc, found = program.Previous(pc); !found {
			break
		}
		if in := program.Instruction(pc); in.Format.IsVectorALU() {
			v.FaultPC = wave.Known(pc)
			q.doubt(Likely, "This is the last arithmetic before the stop. The GPU may report such an error a few instructions late, and does not say in which lane.")
			return
		} else if !in.Flow.FallsThrough() {
			break
		}
	}
	q.doubt(Guess, "No arithmetic comes just before the stop, so the line is only where the wave stopped.")
}

// isLost reports whether a wave faulted with its PC where no code can be.
func (q *inquiry) isLost(w *wave.Wave) bool {
	kind := q.atlasFor(w.Queue.Agent).region(w.PC).Kind
	return (isMemoryFault(w.Fault()) || w.Fault() == wave.IllegalInstruction) &&
		(kind == NullRegion || kind == UnmappedRegion || kind == NonCanonicalRegion) && q.table.ObjectAt(w.PC) == nil
}

// explainBadJump explains a fault in fetching an instruction.
func (q *inquiry) explainBadJump(w *wave.Wave) {
	v := q.verdict
	q.blame(w, firstLane(w.Exec))
	region := q.atlasFor(w.Queue.Agent).region(w.PC)
	v.FaultAddress, v.FaultMemory = wave.Known(w.PC), &region
	q.setLanes(w.Exec, nil)
	if program := q.programOf(w); program != nil {
		if pc, ok := program.LastCall(w); ok {
			v.FaultPC = wave.Known(pc)
		}
	}
	if pc, ok := v.FaultPC.Get(); ok {
		v.Instruction = q.instructionAt(w, pc)
		q.doubt(Likely, "The wave's PC is itself the bad address. Its return address is that of this call, so a function pointer or a vtable is bad.")
	} else {
		q.doubt(Likely, "The wave's PC is itself the bad address. A function pointer, or a return address on the stack, may have been overwritten.")
	}
	q.locate()
}
