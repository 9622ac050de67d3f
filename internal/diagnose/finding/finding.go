// Package finding is the seam between diagnosis and the vendors: the questions
// that a vendor answers about its waves, and the facts in which it answers.
//
// It knows no vendor and no instruction set.
package finding

import (
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Vendor is what one maker's GPUs need of their own.
type Vendor interface {
	// Read starts on one snapshot.
	Read(*Case) Reader
	// Advice words the next steps for one kind of GPU.
	Advice(wave.Arch) Advice
}

// Reader reads the code and state of one snapshot's waves. It is not safe for concurrent use.
type Reader interface {
	Forecaster
	// Fault examines waves with one kind of fault, and returns the one that proves most.
	// They come in the grid's order.
	Fault(faulted []*wave.Wave) *Fault
	// Wait says what a few waves at one spot are waiting for. It looks harder in a hang.
	Wait(waves []*wave.Wave, at Spot, hung bool) Wait
	// Idle says what it proves that a snapshot has no wave and records no fault.
	Idle() Evidence
	// NearestLine steps back from code that belongs to no line, such as a spill, to code that does.
	NearestLine(w *wave.Wave, pc wave.Address) wave.Address
}

// Advice is the next steps that differ between vendors. What a GPU does not offer is empty.
type Advice struct {
	// Lines, Waves, Identity and Precise say how to get a dump with source lines, with
	// waves, with their places in the grid, and with the guilty instruction.
	Lines, Waves, Identity, Precise string
	// Unoptimised says how to give each statement a line, and Step how to see an access's operands.
	Unoptimised, Step string
	// Synchronous and Uncached are settings that bring PyTorch's faults nearer to their cause.
	Synchronous, Uncached string
	// LogsNamePages is true if a log's page can settle which access was guilty.
	LogsNamePages bool
}

// Case is a snapshot and what is known around it.
type Case struct {
	Scene
	Table *symbols.Table
	// Reports are the pages at which the runtime or the driver said that the GPU faulted.
	Reports []FaultPage
	// PreciseMemory says that the GPU waited for each access before it went on.
	PreciseMemory bool
}

// Scene is what diagnosis works out for any vendor.
type Scene interface {
	Launch(*wave.Wave) Launch
	// Reach says whether a wave's GPU could make an access to the page of a global address.
	Reach(*wave.Wave, wave.Address, wave.AccessKind) Validity
	MemoryAt(*wave.Wave, wave.Address) wave.MemoryKind
	// ValueAt returns the extent of the number or pointer at a global address, where an argument's type tells it.
	ValueAt(*wave.Wave, wave.Address) (wave.Range, bool)
	// Returns lists the return addresses of the calls that a wave is in, innermost first.
	Returns(*wave.Wave) []wave.Address
	// UserFrame returns the innermost place of a lane's stack that is outside the toolchain.
	UserFrame(w *wave.Wave, lane int) symbols.Place
	// LineAt returns the user's function, file and line at pc, without following calls.
	LineAt(pc wave.Address) symbols.Place
	// Position names pc in a sentence.
	Position(pc wave.Address) string
}

// Launch is a wave's dispatch and its arguments.
type Launch struct {
	// Dispatch is recorded or inferred, and nil if unknown.
	Dispatch *wave.Dispatch
	Kernargs []byte
	// Pointers and Zeros are the offsets in Kernargs of what may be pointers: those
	// that are set, and those that would be null.
	Pointers, Zeros []int
}

// Validity says whether the GPU could reach an address. The greater is the more suspect.
type Validity uint8

// The validities.
const (
	Valid Validity = iota
	// Plausible is unknown, but in memory that the kernel was given.
	Plausible
	Undecided
	// Vacant is reserved address space. Nothing is there, unless it is mapped for the GPU alone.
	Vacant
	Invalid
)

// PageSize is the smallest unit in which a GPU maps memory.
const PageSize = 4 << 10

// FaultPage is a page at which the GPU faulted.
type FaultPage struct {
	// Address is anywhere in the page.
	Address wave.Address
	// Source is who reported it, as the subject of a sentence: "the driver".
	Source string
}

// ReportOf returns the report of a fault at addr's page.
func (c *Case) ReportOf(addr wave.Address) (FaultPage, bool) {
	for _, report := range c.Reports {
		if report.Address/PageSize == addr/PageSize {
			return report, true
		}
	}
	return FaultPage{}, false
}

// HasLines reports whether the code at pc was built with source lines.
func (c *Case) HasLines(pc wave.Address) bool {
	object := c.Table.ObjectAt(pc)
	return object != nil && object.HasLines()
}
