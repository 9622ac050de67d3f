// Package isa decodes AMD GPU machine code, gfx9 to gfx12: what an instruction
// is called, its operands, where control goes next, what it waits for, which
// registers it reads and writes, and how it forms a memory address.
//
// It knows no values: package interp executes instructions. Its opcode tables
// are derived from LLVM's disassembler by the program in ./gen, and it needs
// no LLVM at run time.
package isa

import "gpudbg/wave"

// MaxSize is the length in bytes of the longest instruction.
const MaxSize = 20

// Instruction is one decoded instruction. Treat it as read-only.
type Instruction struct {
	Target Target
	// Size is the length in bytes.
	Size int
	// Name is LLVM's mnemonic, without a suffix for the encoding such as _e32.
	Name   string
	Format Format
	// Dst and Src are the operands in the assembler's order. Reads and Writes
	// add the registers that the text does not show.
	Dst, Src []Operand
	// Immediate is the 16-bit field of a SOPP, SOPK or DS instruction.
	Immediate uint16
	Modifiers
	Flow Flow
	// Access is nil unless the instruction reads or writes memory.
	Access *Access
	// Counters are those that rise when the instruction is issued and fall when it completes.
	Counters CounterSet
	// Second is the other half of a dual-issue instruction, else nil. Both
	// halves read their operands before either writes.
	Second *Instruction

	reads, writes RegSet
}

// Format is an instruction's encoding.
type Format uint8

// The formats. gfx12's VFLAT, VBUFFER and VIMAGE count as their older namesakes.
const (
	SOP1 Format = iota
	SOP2
	SOPK
	SOPC
	SOPP
	SMEM
	VOP1
	VOP2
	VOPC
	VOP3
	VOP3P
	VOPD
	DS
	Flat
	Scratch
	Global
	MUBUF
	MTBUF
	Image
	// Graphics is an export or an interpolation, which kernels do not use.
	Graphics
)

// IsVectorALU reports whether the format computes a value in each lane without touching memory.
func (f Format) IsVectorALU() bool { return f >= VOP1 && f <= VOPD }

// IsScalar reports whether the format runs once for the wave, whatever the exec mask.
func (f Format) IsScalar() bool { return f <= SMEM }

// Flow says where control goes after an instruction.
type Flow uint8

// The kinds of control flow.
const (
	// Next is the following instruction.
	Next Flow = iota
	// Jump always goes to BranchTarget.
	Jump
	// Branch goes to BranchTarget or to the following instruction.
	Branch
	// Call saves the return address in Dst[0], and goes to BranchTarget or, if
	// there is none, to the address in Src[0].
	Call
	// IndirectJump goes to the address in Src[0]: a return, a tail call or a long jump.
	IndirectJump
	// End ends the wave.
	End
	// Trap enters the trap handler with TrapID. The wave may go on afterwards.
	Trap
	// Halt stops the wave until a debugger resumes it.
	Halt
	// Barrier waits for the rest of the workgroup: s_barrier, or s_barrier_wait on gfx12.
	Barrier
	// BarrierSignal is gfx12's arrival at a barrier. It does not wait.
	BarrierSignal
	// Illegal is an encoding that exists in order to raise the illegal-instruction exception.
	Illegal
)

// FallsThrough reports whether the following instruction can be the next to
// run in this function. It is true of a call and a trap, which may return.
func (f Flow) FallsThrough() bool {
	return f != Jump && f != IndirectJump && f != End && f != Illegal
}

// BranchTarget returns where a Jump, a Branch or a direct Call at pc leads.
func (in *Instruction) BranchTarget(pc wave.Address) (wave.Address, bool) {
	if in.Flow == Jump || in.Flow == Branch || in.Flow == Call && in.Format == SOPK {
		return pc + wave.Address(int64(in.Size)+4*int64(int16(in.Immediate))), true
	}
	return 0, false
}

// TrapID returns the number that a Trap passes to the handler.
func (in *Instruction) TrapID() uint8 { return uint8(in.Immediate) }

// Modifiers change how a vector instruction reads its sources and writes its result.
type Modifiers struct {
	// Clamp saturates an integer result, or limits a float to [0, 1].
	Clamp bool
	// OutputScale multiplies a float result: 1 by two, 2 by four, 3 by a half.
	OutputScale uint8
	// OpSel has bit n set if source n supplies its high half; bit 3 is for the
	// result. In a packed instruction it serves the low result, and OpSelHigh the high.
	OpSel, OpSelHigh uint8
	// NegLow and NegHigh have bit n set if a packed instruction negates that half of source n.
	NegLow, NegHigh uint8
	// Table is the truth table of v_bitop3.
	Table uint8
	// Rearranged is true if a matrix product has a cbsz, abid or blgp, which broadcast or negate its operands.
	Rearranged bool
	// SDWA is true if the operands' Part fields come from the SDWA encoding, and
	// Unused then says what becomes of the rest of the result's register.
	SDWA   bool
	Unused Unused
	// DPP is nil unless the first source comes from other lanes.
	DPP *DPP
}

// Unused says what an SDWA instruction does with the bits around its result.
type Unused uint8

// The choices, as encoded.
const (
	PadUnused Unused = iota
	SignExtendUnused
	PreserveUnused
)

// DPP says from which lane each lane takes its first source.
type DPP struct {
	// Control is the 9-bit pattern or, if Eight is set, eight 3-bit lane numbers.
	Control uint32
	Eight   bool
	// RowMask and BankMask enable writes by row of 16 lanes and by bank of 4 in each row.
	RowMask, BankMask uint8
	// BoundControl makes a missing source lane give zero; otherwise it disables the write.
	BoundControl bool
	// FetchInactive allows reading lanes that are not in the exec mask.
	FetchInactive bool
}

// FreesVectors is true of the message with which a wave gives up its vector registers while its last stores
// are under way. It cannot be saved after that.
func (in *Instruction) FreesVectors() bool {
	const deallocateVGPRs = 3
	return in.Immediate&0xff == deallocateVGPRs && in.Name == "s_sendmsg" && in.Target.Generation() >= GFX11
}
