package finding

import "gpudbg/wave"

// State is the kind of thing that a wave without a fault is doing.
type State int

// The states.
const (
	Running State = iota
	AtBarrier
	// Spinning is a loop that does nothing but poll memory, or that repeats its state.
	Spinning
)

// Spot is where a wave is, as far as can be told without its registers. Where its
// lanes have parted, it is that of the lanes that the others wait for.
type Spot struct {
	State State
	// Lanes are those that are there, and StopPC is their PC.
	Lanes  wave.LaneMask
	StopPC wave.Address
	// Caller is their nearest return address, or 0.
	Caller wave.Address
	// Parted is true if the wave has other lanes, which are elsewhere.
	Parted bool
	// PC is the barrier, the poll, or else StopPC.
	PC wave.Address
}

// Spotter is a [wave.Source] whose lanes have PCs of their own.
type Spotter interface{ Spot() Spot }

// SpotOf returns where a wave is.
func SpotOf(w *wave.Wave) Spot {
	if spotter, ok := w.Source.(Spotter); ok && w.Stop == nil {
		return spotter.Spot()
	}
	return Spot{Lanes: w.Exec, StopPC: w.PC, PC: w.SourcePC()}
}

// Where returns the address that best says where a wave is in a list of waves.
func Where(w *wave.Wave) wave.Address { return SpotOf(w).PC }

// Wait is what the waves at one spot are waiting for.
type Wait struct {
	State State
	// PC is the barrier, or the instruction that stands for the loop.
	PC wave.Address
	// Loop lists the instructions of the loop that are in the same function as PC.
	Loop []wave.Address
	// Passing is true at a barrier that opens as soon as every wave is at any barrier.
	Passing bool
	// Endless is true of a loop that waits for nothing, but repeats its state exactly.
	Endless bool
	// Polls holds what each wave reads, where that is known.
	Polls []Poll
}

// Poll is the memory that a spinning wave reads.
type Poll struct {
	Wave    *wave.Wave
	Space   wave.Space
	Address wave.Address
	Size    int
	Value   wave.Optional[uint64]
	// Lanes are those that read, and Lock is true if they try to swap a value in.
	Lanes wave.LaneMask
	Lock  bool
	// Awaited is the number that the value has to rise to.
	Awaited wave.Optional[uint64]
	// Meaning says what the value means, in place of "which holds 3", and Advice what to do about it.
	Meaning, Advice string
}
