package interp

import (
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Memory is what a wave's loads, stores and atomics reach.
//
// The space is wave.Global, wave.Local or wave.PrivateLane; the lane matters
// only for the last. An atomic is a Load and then a Store, lane by lane.
type Memory interface {
	// Allow sees every access before any of it happens. If it returns false the
	// instruction has no effect and Step gives Refused. Lanes that it removes from
	// access.Lanes are skipped, and load zero. The access is valid during the call only.
	//
	// Stores by access.UnknownAddress lanes reach no Store call: here is the
	// place to give up on what they may have overwritten.
	Allow(w *Wave, access *Access) bool
	// Load fills p, and returns the worst quality among its bytes.
	Load(w *Wave, space wave.Space, lane int, addr wave.Address, p []byte) Quality
	// Store writes p. If the quality is Unknown, so are those bytes from now on.
	Store(w *Wave, space wave.Space, lane int, addr wave.Address, p []byte, quality Quality)
}

// Access is one memory instruction as one wave executes it.
type Access struct {
	PC          wave.Address
	Instruction *isa.Instruction
	Kind        wave.AccessKind
	// Size is the number of bytes at each address.
	Size int
	// Scalar is true for an access by the wave as a whole. It appears as lane 0's.
	Scalar bool
	// Lanes take part, or may. Those that a buffer's bound stops are left out.
	Lanes wave.LaneMask
	// Maybe, UnknownAddress and Approximate are those of Lanes whose exec bit
	// is unknown, whose address is unknown, and whose address or exec bit is Approximate.
	Maybe, UnknownAddress, Approximate wave.LaneMask
	// Local and Private are those of Lanes that reach LDS and scratch; the rest reach global memory.
	Local, Private wave.LaneMask
	// Address is each lane's address within its space.
	Address [64]wave.Address
	// Descriptor has the first three words of a buffer descriptor, if the access goes through one to global memory.
	Descriptor wave.Optional[[3]uint32]
	// Pair is true if each lane also accesses Size bytes at Gap from its address.
	Pair bool
	Gap  int64

	// clipped are the lanes of which a buffer's bound lets only the first room bytes through.
	clipped wave.LaneMask
	room    [64]uint8
	// unsure and inexact give the quality of what each lane moves. They include the lanes that a bound stops.
	unsure, inexact wave.LaneMask
}

// Space returns the address space that a lane reaches.
func (a *Access) Space(lane int) wave.Space {
	switch {
	case a.Local.Has(lane):
		return wave.Local
	case a.Private.Has(lane):
		return wave.PrivateLane
	}
	return wave.Global
}

// ScratchAddress returns the global address of a byte of a lane's private
// memory. The lanes' 4-byte words are interleaved, so only bytes up to the
// next multiple of 4 follow it.
func (w *Wave) ScratchAddress(lane int, offset wave.Address) (wave.Address, bool) {
	row := offset / 4 * wave.Address(4*w.Target.Lanes())
	return w.Scratch.Value + row + wave.Address(4*lane) + offset%4, w.Scratch.Known
}
