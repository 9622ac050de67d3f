// Package finding is what a dump's reader can prove about a wave from its own
// knowledge of the GPU's code. A wave's Source may be a [Finder]; diagnose then
// asks it, in place of decoding and replaying the code itself.
//
// It knows no vendor and no instruction set.
package finding

import "gpudbg/wave"

// Finder is a [wave.Source] that can read the code around its wave.
type Finder interface {
	// Access returns the access that made the wave fault, or nil if that is unknown.
	Access() *Access
	// Assertion returns the assertion that failed, or nil.
	Assertion() *Assertion
	// Trapped returns the lanes that ran the trap or failed the assertion; none if that is unknown.
	Trapped() wave.LaneMask
	// Activity says what a wave without a fault is doing.
	Activity() Activity
}

// Kind is a way of touching memory.
type Kind string

// The kinds of access.
const (
	Read   Kind = "read"
	Write  Kind = "write"
	Atomic Kind = "atomic"
)

// Access is an instruction that touched memory.
type Access struct {
	Instruction string
	// Kind is empty if unknown.
	Kind  Kind
	Space wave.Space
	// Size is the bytes that each lane touched; 0 if unknown.
	Size int
	// Lanes are those shown to have faulted. It is empty if the dump does not tell.
	Lanes wave.LaneMask
	// Reason says what is wrong with their addresses, if it is known: "not a multiple of 4".
	Reason string
	// Unreachable is true if the GPU said that it has no mapping for them.
	Unreachable bool
	// Addresses has one for each lane that may have run the instruction.
	Addresses map[int]wave.Address
	// Argument is the offset among the kernel's arguments of the pointer from
	// which the code computed the addresses.
	Argument wave.Optional[uint32]
	// Evidence says in sentences how Lanes was found, or why it was not.
	// Doubts says what Lanes and Addresses rest on that the dump does not prove.
	Evidence, Doubts []string
}

// Assertion is a failed assertion, in its own words. What is unknown is empty.
type Assertion struct {
	Expression, File string
	Line             int
	// Alternatives lists what Expression may be, where the dump does not tell which.
	Alternatives []string
}

// State is the kind of thing that a wave is doing.
type State int

// The states.
const (
	Running State = iota
	AtBarrier
	// Spinning is a loop that does nothing but poll memory.
	Spinning
)

// Activity is what a wave is doing. Where its lanes have parted, it is what
// those do that the others wait for.
type Activity struct {
	State State
	// Lanes are those that do it, and StopPC is their PC.
	Lanes  wave.LaneMask
	StopPC wave.Address
	// Caller is their nearest return address, or 0.
	Caller wave.Address
	// Parted is true if the wave has other lanes, which are elsewhere.
	Parted bool
	// PC is the barrier, the poll, or else StopPC.
	PC wave.Address
	// Poll finds the access of a spinning wave. It costs a read of the registers.
	Poll func() *Access
}

// Where returns the address that best says where a wave is in a list of waves:
// the barrier that it waits at, or the lanes that its others wait for.
func Where(w *wave.Wave) wave.Address {
	if finder, ok := w.Source.(Finder); ok && w.Stop == nil {
		return finder.Activity().PC
	}
	return w.SourcePC()
}
