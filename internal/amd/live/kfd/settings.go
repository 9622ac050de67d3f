package kfd

// LaunchMode says how new waves start.
type LaunchMode uint32

// The launch modes. A wave that is halted at launch raises no event.
const (
	LaunchNormal     LaunchMode = 0
	LaunchHalted     LaunchMode = 1
	LaunchSingleStep LaunchMode = 3
)

// OverrideMode says how an override combines with the traps that a kernel asks for.
type OverrideMode uint32

// The override modes. Before gfx90a there is only OverrideOr.
const (
	OverrideOr      OverrideMode = 0
	OverrideReplace OverrideMode = 1
)

// Traps is a set of conditions on which a wave enters the trap handler.
type Traps uint32

// The conditions. TrapOnMath is the seven arithmetic ones together.
const (
	TrapOnMath            Traps = 0x7f
	TrapOnAddressWatch    Traps = 1 << 7
	TrapOnMemoryViolation Traps = 1 << 8
	TrapOnWaveStart       Traps = 1 << 30
	TrapOnWaveEnd         Traps = 1 << 31
)

// WatchMode says which accesses a watchpoint catches.
type WatchMode uint32

// The watch modes. WatchWrite catches atomics too.
const (
	WatchRead WatchMode = iota
	WatchWrite
	WatchAtomic
	WatchAll
)

// WatchSlot numbers a GPU's watchpoints, which all its processes share.
type WatchSlot uint32

// Flags are the settings of a whole debugged process.
type Flags uint32

// The flags. Each makes waves wait for an operation, so that its exception has an exact PC.
const (
	PreciseMemory Flags = 1
	PreciseALU    Flags = 2
)

// Bits of a GPU's capability word, from kfd_sysfs.h.
const (
	CapabilityDebug         = 0x00008000
	CapabilityPreciseMemory = 0x00040000
	CapabilityDebugFirmware = 0x20000000
)
