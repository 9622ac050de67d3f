// Package gpu is the simulated hardware: the command processor, the launch of
// waves, ROCm's trap handler and the context save.
//
// It is written from AMD's sources and shares no layout with the packages that
// decode waves, so that each checks the other. Package interp executes the
// instructions. It knows nothing of ioctls, or of how long anything takes.
package gpu

import (
	"fmt"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// SlotsPerEngine is how many of a queue's waves a shader engine holds. Real ones hold more.
const SlotsPerEngine = 32

// MaxWorkgroupSize and MaxLDS are the limits of a dispatch.
const (
	MaxWorkgroupSize = 1024
	MaxLDS           = 64 << 10
)

const (
	lanes = 64
	// ttmpsAlwaysSetUp is the bit of debug_prop that says so.
	ttmpsAlwaysSetUp = 1 << 10
	// capabilities has the debug bits, and four watchpoints.
	capabilities = 0xbc37e4a2
)

var models = map[wave.Arch]amdgpu.AgentEntry{
	"gfx942": {DeviceID: 0x74a1, FirmwareVersion: 150, GFXTargetVersion: 90402, SIMDCount: 1216, MaxWavesPerSIMD: 8,
		ArrayCount: 4, ArraysPerEngine: 1, XCCCount: 8, Capability: capabilities, DebugProp: 0x5e7},
	"gfx90a": {DeviceID: 0x740f, FirmwareVersion: 83, GFXTargetVersion: 90010, SIMDCount: 416, MaxWavesPerSIMD: 8,
		ArrayCount: 8, ArraysPerEngine: 1, XCCCount: 1, Capability: capabilities, DebugProp: 0x1d6},
	// An integrated GPU runs nothing here. By being there it denies precise memory to the others.
	"gfx1036": {DeviceID: 0x164e, FirmwareVersion: 120, GFXTargetVersion: 100306, SIMDCount: 4, MaxWavesPerSIMD: 16,
		ArrayCount: 1, ArraysPerEngine: 1, XCCCount: 1, Capability: capabilities &^ kfd.CapabilityPreciseMemory, DebugProp: 0x5d7},
}

// NewAgent describes the machine's index'th GPU.
func NewAgent(arch wave.Arch, index int) (amdgpu.AgentEntry, error) {
	agent, ok := models[arch]
	if !ok {
		return agent, fmt.Errorf("there is no model of %q: choose gfx942, gfx90a, or gfx1036, which runs no kernels", arch)
	}
	agent.GPUID, agent.LocationID = wave.AgentID(41000+1237*index), uint32(0x300+0x1000*index)
	agent.VendorID, agent.SubsystemVendorID, agent.SubsystemDevice = 0x1002, 0x1002, agent.DeviceID
	agent.LDSBase, agent.LDSLimit = 1<<48, 1<<48+1<<32-1
	agent.ScratchBase, agent.ScratchLimit = 2<<48, 2<<48+1<<32-1
	agent.GPUVMBase, agent.GPUVMLimit = 0x10000, 1<<47-1
	return agent, nil
}

// Executes reports whether kernels can run on that GPU.
func Executes(arch wave.Arch) bool { return arch == "gfx942" || arch == "gfx90a" }

// Engines returns the number of shader engines in one XCC.
func Engines(agent *amdgpu.AgentEntry) int { return int(agent.ArrayCount / agent.ArraysPerEngine) }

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
