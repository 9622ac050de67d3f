// Package kfd speaks to the debug interface of AMD's compute driver, /dev/kfd.
//
// It knows the ioctls, their argument blocks and the driver's sysfs files, as
// Linux's include/uapi/linux/kfd_ioctl.h defines them. It knows nothing of
// ptrace, of waves, or of the order in which a debugger must make its calls.
package kfd

import "unsafe"

// DevicePath is the driver's device node.
const DevicePath = "/dev/kfd"

// Request is an ioctl number.
type Request uint32

// The ioctls of a debugger, and the one with which the runtime announces itself.
const (
	GetVersion    Request = 0x80084B01
	RuntimeEnable Request = 0xC0104B25
	DebugTrap     Request = 0xC0204B26
)

// Version is the argument of [GetVersion]: that of the driver's interface.
type Version struct {
	Major, Minor uint32
}

// RuntimeEnableArgs is the argument of [RuntimeEnable].
type RuntimeEnableArgs struct {
	RDebug       uint64
	Mode         RuntimeMode
	Capabilities uint32
}

// RuntimeMode is what the runtime asks for. Without RuntimeModeEnable it is shutting down.
type RuntimeMode uint32

// The bits of a RuntimeMode.
const (
	RuntimeModeEnable     RuntimeMode = 1
	RuntimeModeSetUpTTMPs RuntimeMode = 2
)

// Op is an operation of [DebugTrap].
type Op uint32

// The operations. Each but OpDisable has an argument block named after it.
const (
	OpEnable Op = iota
	OpDisable
	OpSendRuntimeEvent
	OpSetExceptionsEnabled
	OpSetLaunchOverride
	OpSetLaunchMode
	OpSuspendQueues
	OpResumeQueues
	OpSetAddressWatch
	OpClearAddressWatch
	OpSetFlags
	OpQueryEvent
	OpQueryExceptionInfo
	OpQueueSnapshot
	OpDeviceSnapshot
)

var opNames = [...]string{
	"ENABLE", "DISABLE", "SEND_RUNTIME_EVENT", "SET_EXCEPTIONS_ENABLED",
	"SET_WAVE_LAUNCH_OVERRIDE", "SET_WAVE_LAUNCH_MODE", "SUSPEND_QUEUES", "RESUME_QUEUES",
	"SET_NODE_ADDRESS_WATCH", "CLEAR_NODE_ADDRESS_WATCH", "SET_FLAGS", "QUERY_DEBUG_EVENT",
	"QUERY_EXCEPTION_INFO", "GET_QUEUE_SNAPSHOT", "GET_DEVICE_SNAPSHOT",
}

func (op Op) String() string {
	if int(op) >= len(opNames) {
		return "unknown operation"
	}
	return opNames[op]
}

// TrapArgs is the argument of [DebugTrap]. The driver writes it back even when it fails.
type TrapArgs struct {
	PID   uint32
	Op    Op
	union [3]uint64
}

// OpArgs is any operation's argument block.
type OpArgs interface {
	EnableArgs | SendRuntimeEventArgs | SetExceptionsEnabledArgs | SetLaunchOverrideArgs |
		SetLaunchModeArgs | SuspendQueuesArgs | ResumeQueuesArgs | SetAddressWatchArgs |
		ClearAddressWatchArgs | SetFlagsArgs | QueryEventArgs | QueryExceptionInfoArgs | SnapshotArgs
}

// ArgsOf returns the block within args, for reading or writing.
func ArgsOf[T OpArgs](args *TrapArgs) *T { return (*T)(unsafe.Pointer(&args.union)) }

// EnableArgs starts debugging. InfoSize comes back as the size of the driver's runtime info.
type EnableArgs struct {
	Subscribe Exceptions
	Info      uint64
	InfoSize  uint32
	EventFD   uint32
}

// SendRuntimeEventArgs passes exceptions on to the target's runtime.
type SendRuntimeEventArgs struct {
	Exceptions Exceptions
	GPU, Queue uint32
}

// SetExceptionsEnabledArgs replaces the subscription.
type SetExceptionsEnabledArgs struct {
	Subscribe Exceptions
}

// SetLaunchOverrideArgs changes the traps that new waves start with. Values
// comes back as the earlier ones, and Change as those that are supported.
type SetLaunchOverrideArgs struct {
	Mode           OverrideMode
	Values, Change Traps
	_              uint32
}

// SetLaunchModeArgs says how new waves start.
type SetLaunchModeArgs struct {
	Mode LaunchMode
	_    uint32
}

// SuspendQueuesArgs points at Count queue ids, into which the driver writes
// [QueueError] and [QueueInvalid]. Grace is in units of 1,024 GPU clocks.
type SuspendQueuesArgs struct {
	Clear        Exceptions
	IDs          uint64
	Count, Grace uint32
}

// ResumeQueuesArgs points at queue ids as [SuspendQueuesArgs] does.
type ResumeQueuesArgs struct {
	IDs   uint64
	Count uint32
	_     uint32
}

// The flags with which a queue id comes back from a suspend or resume that failed.
const (
	QueueError   = 1 << 30
	QueueInvalid = 1 << 31
)

// SetAddressWatchArgs sets a watchpoint. Slot comes back.
type SetAddressWatchArgs struct {
	Address   uint64
	Mode      WatchMode
	Mask, GPU uint32
	Slot      WatchSlot
}

// ClearAddressWatchArgs frees a watchpoint.
type ClearAddressWatchArgs struct {
	GPU  uint32
	Slot WatchSlot
}

// SetFlagsArgs replaces all flags. The earlier ones come back.
type SetFlagsArgs struct {
	Flags Flags
	_     uint32
}

// QueryEventArgs asks for one source with a subscribed exception. Exceptions
// goes in as those to clear, and comes back as all that the source had.
type QueryEventArgs struct {
	Exceptions Exceptions
	GPU, Queue uint32
}

// QueryExceptionInfoArgs asks for an exception's record. InfoSize comes back as its real size.
type QueryExceptionInfoArgs struct {
	Info             uint64
	InfoSize, Source uint32
	Code             Code
	Clear            uint32
}

// SnapshotArgs lists queues or devices. Count comes back as how many there
// are, and EntrySize as the bytes that were filled in each entry.
type SnapshotArgs struct {
	Clear            Exceptions
	Buffer           uint64
	Count, EntrySize uint32
}

// MemoryFault is the record of [DeviceMemoryViolation]. Address is that of a page.
type MemoryFault struct {
	NotPresent, ReadOnly, NoExecute, Imprecise uint32
	Address                                    uint64
	GPU, ErrorType                             uint32
}
