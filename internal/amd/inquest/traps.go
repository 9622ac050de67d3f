package inquest

import (
	"encoding/binary"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// promptFault explains a fault that stops a wave at its instruction, or right after it.
func (r *reader) promptFault(w *wave.Wave) *finding.Fault {
	f, program, fault := &finding.Fault{Wave: w, PC: w.Stop.Instruction}, r.programOf(w), w.Fault()
	switch {
	case program != nil && fault == wave.IllegalInstruction:
		r.findIllegal(f, program)
	case program != nil && fault == wave.MathError:
		r.findArithmetic(f, program)
	case program != nil && f.PC.Known:
		checkTrap(f, program)
	case f.PC.Known:
		f.Note("The GPU recorded the instruction.")
	default:
		f.Doubt(finding.Guess, "The line is where the wave stopped, which may be past the guilty instruction.")
	}
	// Every active lane runs into a trap. Which of them caused any other fault is not recorded.
	trapped := fault == wave.Abort || fault == wave.Trap
	if trapped || fault == wave.IllegalInstruction {
		f.Lanes = w.Exec
	}
	if program == nil || !f.PC.Known {
		return f
	}
	if in := program.Instruction(f.PC.Value); in != nil {
		f.Instruction = in.String()
	}
	if fault == wave.Abort {
		f.Assertion = r.findAssertion(f, program)
	}
	f.OnlyTraps = trapped && program.OnlyTraps(f.PC.Value)
	return f
}

func checkTrap(f *finding.Fault, program *replay.Program) {
	switch in := program.Instruction(f.PC.Value); {
	case in != nil && in.Flow == isa.Trap:
		f.Note("A trap stops a wave at once, with the lanes that ran into it still active.")
	case in == nil:
		f.Doubt(finding.Likely, "The wave reports a trap, but its code is not in the dump to confirm where.")
	default:
		f.Doubt(finding.Guess, "The wave reports a trap, but the code has none where it stopped.")
	}
}

func (r *reader) findIllegal(f *finding.Fault, program *replay.Program) {
	pc := f.Wave.SourcePC()
	f.PC = wave.Known(pc)
	code, err := r.Table.Code(wave.RangeOf(pc, 4))
	switch in := program.Instruction(pc); {
	case err != nil:
		f.Doubt(finding.Likely, "The code at the wave's PC is not in the dump. The wave may have jumped through a bad pointer.")
	case in == nil:
		f.Instruction = fmt.Sprintf(".long %#08x", binary.LittleEndian.Uint32(code))
		f.Note("The word at the wave's PC is no instruction of %s.", f.Wave.Queue.Agent.Arch)
	case in.Flow == isa.Illegal:
		f.Note("The instruction at the wave's PC exists to raise this fault.")
	default:
		f.Doubt(finding.Guess, "The instruction at the wave's PC seems legal. The code may have been overwritten, or built for another GPU.")
	}
}

func (r *reader) findArithmetic(f *finding.Fault, program *replay.Program) {
	a := program.FindArithmetic(r.subjectOf(f.Wave))
	if a == nil {
		f.Doubt(finding.Guess, "No arithmetic comes just before the stop, so the line is only where the wave stopped.")
		return
	}
	switch f.PC, f.Lanes = wave.Known(a.PC), a.Lanes; {
	case a.Exception == nil && a.Lanes != 0:
		f.Doubt(finding.Likely, "This is the earliest instruction before the stop whose result is still infinite or NaN, in these lanes. Its operands are lost.")
		return
	case a.Exception == nil:
		f.Doubt(finding.Guess, "This is the last arithmetic before the stop. The GPU reports such an error a few instructions late and not in which lane, and the operands are lost.")
		return
	}
	f.Arithmetic = &finding.Arithmetic{Reason: a.Exception.Reason, Operation: a.Exception.String()}
	source := "The operands were still in the wave's registers."
	if a.Basis == replay.Replayed {
		source = "The operands come from running the wave again, which ends with the saved registers."
	}
	if a.Proven {
		f.Note("%s", source)
	} else {
		f.Doubt(finding.Likely, "%s The wave may have come to its stop another way.", source)
	}
}

// isLost reports whether a wave faulted with its PC where no code can be.
func (r *reader) isLost(w *wave.Wave) bool {
	return (finding.IsMemoryFault(w.Fault()) || w.Fault() == wave.IllegalInstruction) &&
		r.Table.ObjectAt(w.PC) == nil && r.Reach(w, w.PC, wave.Read) >= finding.Vacant
}

// badJump explains a fault in fetching an instruction.
func (r *reader) badJump(w *wave.Wave) *finding.Fault {
	f := &finding.Fault{Wave: w, Lanes: w.Exec, Jump: wave.Known(w.PC)}
	if program := r.programOf(w); program != nil {
		if pc, ok := program.LastCall(w); ok {
			f.PC, f.Instruction = wave.Known(pc), program.Instruction(pc).String()
			f.Doubt(finding.Likely, "The wave's PC is itself the bad address. Its return address is that of this call, so a function pointer or a vtable is bad.")
			return f
		}
	}
	f.Doubt(finding.Likely, "The wave's PC is itself the bad address. A function pointer, or a return address on the stack, may have been overwritten.")
	return f
}
