package wave

import (
	"slices"
	"strings"
)

// Stop says why a wave is not running.
type Stop struct {
	// Reasons is empty for a wave that a debugger stopped.
	Reasons StopReasons
	// Fault is empty or NoFault for a stop that is no error, such as a breakpoint.
	Fault Fault
	// VendorFault is the vendor's own name for it, where that differs.
	VendorFault string
	// Detail is the driver's own explanation, if it gave one. It is untrusted.
	Detail string
	// TrapID is the number in the trap instruction, or 0.
	TrapID uint8
	// Instruction is the one that stopped the wave, where the source proves it: a
	// trap, or NVIDIA's error PC. An AMD memory fault arrives late and has none.
	Instruction Optional[Address]
}

// Fault is a kind of GPU error, whichever the vendor.
type Fault string

// The faults.
const (
	// NoFault means that nothing went wrong, as in a hang.
	NoFault Fault = "none"
	// UnknownFault means that the facts needed to tell are missing.
	UnknownFault Fault = "unknown"
	// MemoryViolation is an access to memory that is unmapped or protected.
	MemoryViolation Fault = "memory_violation"
	// ApertureViolation is an address outside all that the GPU can map.
	ApertureViolation  Fault = "aperture_violation"
	MisalignedAddress  Fault = "misaligned_address"
	IllegalInstruction Fault = "illegal_instruction"
	// Abort is a failed assertion or a call of abort or __builtin_trap.
	Abort Fault = "abort"
	// Trap is any other trap instruction.
	Trap          Fault = "trap"
	MathError     Fault = "math_error"
	StackOverflow Fault = "stack_overflow"
	// QueueError is a packet that a queue refused, or any other error that stopped a queue.
	QueueError Fault = "queue_error"
	// HardwareError is an uncorrectable error in a GPU, its memory or its links.
	HardwareError Fault = "hardware_error"
)

// gravity orders faults by how well they explain a crash. A trap comes last, as
// it may only be the program's answer to another fault.
var gravity = []Fault{
	HardwareError, StackOverflow, MemoryViolation, ApertureViolation, MisalignedAddress,
	IllegalInstruction, QueueError, MathError, Abort, Trap, UnknownFault,
}

// Outranks reports whether f explains a crash better than another fault does.
func (f Fault) Outranks(other Fault) bool {
	return slices.Index(gravity, f) < slices.Index(gravity, other)
}

// StopReasons is a set of causes that the hardware reported.
type StopReasons uint32

// The stop reasons. Their names as text are those of AMD's debugger library.
const (
	StopBreakpoint StopReasons = 1 << iota
	StopWatchpoint
	StopSingleStep
	StopFPInvalidOperation
	StopFPInputDenormal
	StopFPDivideByZero
	StopFPOverflow
	StopFPUnderflow
	StopFPInexact
	StopIntDivideByZero
	StopDebugTrap
	StopAssertTrap
	StopTrap
	StopMemoryViolation
	StopAddressError
	StopIllegalInstruction

	// StopMath is every arithmetic exception.
	StopMath = StopFPInvalidOperation | StopFPInputDenormal | StopFPDivideByZero |
		StopFPOverflow | StopFPUnderflow | StopFPInexact | StopIntDivideByZero
)

var stopReasonNames = [...]string{
	"breakpoint", "watchpoint", "single_step",
	"fp_invalid_operation", "fp_input_denormal", "fp_divide_by_0",
	"fp_overflow", "fp_underflow", "fp_inexact", "int_divide_by_0",
	"debug_trap", "assert_trap", "trap",
	"memory_violation", "address_error", "illegal_instruction",
}

// Has reports whether r holds any of the others.
func (r StopReasons) Has(others StopReasons) bool { return r&others != 0 }

// Names lists the reasons in r. The list is empty, not nil, if there are none.
func (r StopReasons) Names() []string {
	names := []string{}
	for bit, name := range stopReasonNames {
		if r.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}

func (r StopReasons) String() string { return strings.Join(r.Names(), ", ") }

// Fault returns the gravest error among the reasons. Breakpoints, steps,
// watchpoints and debug traps are not errors.
func (r StopReasons) Fault() Fault {
	switch {
	case r.Has(StopMemoryViolation):
		return MemoryViolation
	case r.Has(StopAddressError):
		return ApertureViolation
	case r.Has(StopIllegalInstruction):
		return IllegalInstruction
	case r.Has(StopAssertTrap):
		return Abort
	case r.Has(StopMath):
		return MathError
	case r.Has(StopTrap):
		return Trap
	}
	return NoFault
}
