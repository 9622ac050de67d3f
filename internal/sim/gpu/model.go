// Package gpu is the simulated hardware: the command processor, the launch of
// waves, ROCm's trap handler and the context save.
//
// It is written from AMD's sources and shares no layout with the packages that
// decode waves, so that each checks the other. Package interp executes the
// instructions. It knows nothing of ioctls, or of how long anything takes.
package gpu

import (
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// SlotsPerEngine is how many of a queue's waves a shader engine holds. Real ones hold more.
const SlotsPerEngine = 32

// MaxWorkgroupSize is the most work-items in a workgroup.
const MaxWorkgroupSize = 1024

// Settings is what the driver has told one GPU about one process.
type Settings struct {
	// Debugged is the flag that the trap handler reads.
	Debugged bool
	// SetUpTTMPs gives new waves their identity, on a GPU that does not always.
	SetUpTTMPs    bool
	PreciseMemory bool
	LaunchMode    kfd.LaunchMode
	Traps         kfd.Traps
	Watches       [4]*Watch
	// Held lets waves launch but not execute.
	Held bool
}

// Watch is an address watch. Addresses match where Mask has ones.
type Watch struct {
	Address, Mask wave.Address
	Mode          kfd.WatchMode
}

// Interrupts is how a queue reaches the driver.
type Interrupts interface {
	// Exception reports a wave's trap or a bad packet, with the page fault behind it if there was one.
	// A page fault whose wave has gone comes without exceptions.
	Exception(exceptions kfd.Exceptions, fault *kfd.MemoryFault)
	// Signal says that a dispatch has finished.
	Signal()
	// Mistake reports something that a debugger should not have done.
	Mistake(text string)
	// Trace records what really happened, for a test to compare a diagnosis with.
	Trace(text string)
}

// Activity says what a queue did with its turn.
type Activity int

// The activities, from least to most.
const (
	// Idle means that nothing will change until the driver is called.
	Idle Activity = iota
	// Held means that only Settings.Held keeps waves from running.
	Held
	// Sleepy means that every wave that ran also slept.
	Sleepy
	// Busy means that there is more to do.
	Busy
)

// Queue is a queue as the driver sees it.
type Queue interface {
	// Run lets the queue work for a moment.
	Run() (Activity, error)
	// Save takes the waves off the hardware and writes them to the save area.
	Save() error
	// Restore puts them back, with whatever a debugger changed, and poisons the area.
	Restore() error
}
