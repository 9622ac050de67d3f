// Package machine is the seam between a debugger and the vendors: how a lane's
// frames are found, where their variables lie, and how an instruction reads.
//
// It knows no vendor and no instruction set.
package machine

import (
	"context"

	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Machine is one vendor's instruction set and calling convention.
type Machine interface {
	// LanePC returns where a lane is, if lanes have their own PCs and its is not the wave's.
	LanePC(w *wave.Wave, lane int) (wave.Address, bool)
	// Calls returns a lane's real calls, innermost first, and why they end before the
	// kernel if they do. It stops at the innermost if told that no more are wanted.
	// A negative lane means the first active one.
	Calls(table *symbols.Table, w *wave.Wave, lane int, innermostOnly bool) (calls []Call, truncated string)
	// Disassemble lists the instructions that start in a range. With an error it returns those that lead.
	Disassemble(context.Context, *symbols.Table, Code) ([]Instruction, error)
}

// MaxCalls bounds the real frames of a stack, which runaway recursion would make endless.
const MaxCalls = 1024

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

// Call is a real call that has not returned.
type Call struct {
	// Function is nil if unknown.
	Function *symbols.Function
	// PC is where the call goes on: for a caller, the return address.
	PC     wave.Address
	Method Method
	State
}

// State is the registers and variables of one call. It is safe for concurrent use.
type State interface {
	// Register returns a register as the call has it, in one lane if each has its own.
	Register(name string, lane int) (uint32, error)
	// Locate says where a variable that has a location lies for a lane.
	Locate(v symbols.Variable, role Role, lane int) (Home, error)
}

// Role is what a variable is to the real function that it is looked at in.
type Role uint8

// The roles.
const (
	Local Role = iota
	Global
	// Passed is a parameter that a caller passed in a real call.
	Passed
)

// Home is where a variable lies.
type Home struct {
	location.Location
	// State reads it. It may be nil for a location in memory, or an implicit one.
	State location.State
	// InRegisters is true if some of it is in a register, and Doubtful if that rests on the compiler's word alone.
	InRegisters, Doubtful bool
}

// MaxInstruction is the size of the longest instruction of any GPU.
const MaxInstruction = 20

// Code is a range to disassemble. It must start at an instruction.
type Code struct {
	wave.Range
	Arch wave.Arch
	// Lanes is the wave size; 0 means the compiler's default.
	Lanes int
	// External asks for the text of the vendor's own tool, which varies with what is installed.
	External bool
}

// Instruction is one line of machine code.
type Instruction struct {
	Address wave.Address
	Bytes   []byte
	Text    string
	// Target is where a branch or call leads, if that is fixed.
	Target wave.Optional[wave.Address]
}
