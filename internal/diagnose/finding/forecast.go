package finding

import "gpudbg/wave"

// Forecaster says what the waves of a hang would do, if they could. What it cannot tell is left empty.
type Forecaster interface {
	// Released says what a spinning wave would do if its loop ended.
	Released(w *wave.Wave, poll Poll) Ahead
	// Unbarred says whether a wave at a barrier would go on to write what another polls.
	Unbarred(w *wave.Wave, poll Poll) Ahead
	// Arrival says how a workgroup of the polling wave's dispatch comes from the kernel's entry to the poll.
	Arrival(workgroup wave.Dim3, poll Poll) Arrival
}

// Ahead is what a wave would do next.
type Ahead struct {
	// Spinning are the lanes that poll. Parked are others of the wave, which cannot run until
	// those stop, and whose next touch of the polled memory would end the spin.
	Spinning, Parked wave.LaneMask
	// Write is the instruction that writes the polled memory.
	Write wave.Optional[wave.Address]
	// Barrier is the first that it would come to, and Ends is true if it would end before any.
	Barrier wave.Optional[wave.Address]
	Ends    bool
}

// Arrival is how a workgroup comes to a spin.
type Arrival struct {
	// Spins is true if it does, and Ends if it ends without.
	Spins, Ends bool
	// Counter is the last word in global memory that it adds to on the way, and Step is how much.
	Counter wave.Optional[wave.Address]
	Step    uint64
}
