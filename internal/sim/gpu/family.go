package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// Family is what sets one simulated GPU apart from the others.
type Family struct {
	entry amdgpu.AgentEntry
	// Generation is 0 for a GPU that runs no kernels.
	Generation isa.Generation
	// MI300 is true of gfx942 and gfx950, which have a layout of their own for the trap temporaries.
	MI300 bool
	// parks is true where the trap handler moves a stopped wave's PC to a loop of its own.
	parks bool
	// stepped is the cause that marks a finished step, on the GPUs that have one.
	stepped uint32
	ldsUnit int
	// MostLDS is the bytes of LDS that a workgroup can have.
	MostLDS uint32
}

const (
	// ttmpsAlwaysSetUp is the bit of debug_prop that says so.
	ttmpsAlwaysSetUp = 1 << 10
	// instinct has the debug bits, and four watchpoints.
	instinct = 0xbc37e4a2
	radeon   = instinct &^ kfd.CapabilityPreciseMemory
)

// agent takes a GPU's figures in the order of its topology: device id, firmware, target version, SIMDs, and its engines.
func agent(device, firmware, version, simds, xccs, engines, capability, debug uint32) amdgpu.AgentEntry {
	entry := amdgpu.AgentEntry{DeviceID: device, FirmwareVersion: firmware, GFXTargetVersion: version, SIMDCount: simds, MaxWavesPerSIMD: 8,
		ArrayCount: engines, ArraysPerEngine: 1, XCCCount: xccs, Capability: capability, DebugProp: debug}
	if version >= 100000 {
		entry.MaxWavesPerSIMD, entry.ArraysPerEngine, entry.ArrayCount = 16, 2, 2*engines
	}
	return entry
}

var families = map[wave.Arch]*Family{
	"gfx90a":  {agent(0x740f, 83, 90010, 416, 1, 8, instinct, 0x1d6), isa.GFX9, false, true, 0, 512, 64 << 10},
	"gfx942":  {agent(0x74a1, 150, 90402, 1216, 8, 4, instinct, 0x5e7), isa.GFX9, true, false, 1 << 25, 512, 64 << 10},
	"gfx950":  {agent(0x75a0, 30, 90500, 1024, 8, 4, instinct, 0x5e7), isa.GFX9, true, false, 1 << 25, 1280, 160 << 10},
	"gfx1030": {agent(0x73bf, 120, 100300, 160, 1, 4, radeon, 0x5d7), isa.GFX10, false, false, 0, 512, 64 << 10},
	"gfx1100": {agent(0x744c, 2450, 110000, 192, 1, 6, radeon, 0x5d7), isa.GFX11, false, true, 1 << 20, 512, 64 << 10},
	"gfx1151": {agent(0x1586, 31, 110501, 80, 1, 2, radeon, 0x5d7), isa.GFX11, false, true, 1 << 20, 512, 64 << 10},
	"gfx1201": {agent(0x7550, 3000, 120001, 128, 1, 4, radeon, 0x5d7), isa.GFX12, false, true, 1 << 20, 512, 64 << 10},
	// By being there, an integrated GPU denies precise memory and arithmetic traps to the others.
	"gfx1036": {entry: agent(0x164e, 120, 100306, 4, 1, 1, radeon, 0x5d7)},
}

// FamilyOf returns the family of a GPU on which kernels can run.
func FamilyOf(arch wave.Arch) (*Family, bool) {
	f := families[arch]
	return f, f != nil && f.Generation != 0
}

// Names lists the GPUs on which kernels can run.
func Names() string {
	var names []string
	for _, arch := range slices.SortedFunc(maps.Keys(families), func(a, b wave.Arch) int {
		return int(families[a].entry.GFXTargetVersion) - int(families[b].entry.GFXTargetVersion)
	}) {
		if _, runs := FamilyOf(arch); runs {
			names = append(names, string(arch))
		}
	}
	return strings.Join(names, ", ")
}

// NewAgent describes the machine's index'th GPU.
func NewAgent(arch wave.Arch, index int) (amdgpu.AgentEntry, error) {
	f, ok := families[arch]
	if !ok {
		return amdgpu.AgentEntry{}, fmt.Errorf("there is no model of %q: choose %s, or gfx1036, which runs no kernels", arch, Names())
	}
	agent := f.entry
	agent.GPUID, agent.LocationID = wave.AgentID(41000+1237*index), uint32(0x300+0x1000*index)
	agent.VendorID, agent.SubsystemVendorID, agent.SubsystemDevice = 0x1002, 0x1002, agent.DeviceID
	agent.LDSBase, agent.LDSLimit = 1<<48, 1<<48+1<<32-1
	agent.ScratchBase, agent.ScratchLimit = 2<<48, 2<<48+1<<32-1
	agent.GPUVMBase, agent.GPUVMLimit = 0x10000, 1<<47-1
	return agent, nil
}

// Engines returns the number of shader engines in one XCC.
func Engines(agent *amdgpu.AgentEntry) int { return int(agent.ArrayCount / agent.ArraysPerEngine) }

// ScratchUnits says how a queue's tmpring word counts: the bytes in a unit of a wave's size, and
// over how many engines its number of waves is spread.
func (f *Family) ScratchUnits() (bytes, engines int) {
	if f.Generation >= isa.GFX11 {
		return 256, 1
	}
	return 1024, Engines(&f.entry)
}

// ParkingLoop is the code at which the trap handler points stopped waves: s_trap 2, and a branch back.
func (f *Family) ParkingLoop() []uint32 {
	if f.Generation >= isa.GFX11 {
		return []uint32{0xbf900002, 0xbfa0fffe}
	}
	return []uint32{0xbf920002, 0xbf82fffe}
}
