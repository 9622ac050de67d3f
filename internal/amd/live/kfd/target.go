package kfd

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/wave"
)

// Target makes the debug calls for one process. Errors wrap the driver's errno.
type Target struct {
	Device *Device
	PID    int
	// OnTracer runs a call on the thread that traces the process, as the driver demands.
	OnTracer func(call func() error) error
}

// call makes one operation, and leaves its results in block.
func call[T OpArgs](t Target, op Op, block *T) (count int, err error) {
	args := TrapArgs{PID: uint32(t.PID), Op: op}
	*ArgsOf[T](&args) = *block
	err = t.OnTracer(func() (err error) {
		count, err = ioctl(t.Device.fd, DebugTrap, &args)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("the driver's %v: %w", op, err)
	}
	*block = *ArgsOf[T](&args)
	return count, nil
}

func do[T OpArgs](t Target, op Op, block *T) error {
	_, err := call(t, op, block)
	return err
}

// pinned returns an address that stays good for the driver until the pins are released.
func pinned[T any](pins *runtime.Pinner, buffer *T) uint64 {
	pins.Pin(buffer)
	return uint64(uintptr(unsafe.Pointer(buffer)))
}

// Enable starts debugging. The driver writes a byte to the pipe for each subscribed
// exception. It succeeds even if the GPUs cannot be debugged: only the state tells.
func (t Target) Enable(subscribe Exceptions, pipe int) (amdgpu.RuntimeInfo, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	info := new(amdgpu.RuntimeInfo)
	err := do(t, OpEnable, &EnableArgs{subscribe, pinned(&pins, info), amdgpu.RuntimeInfoSize, uint32(pipe)})
	return *info, err
}

// Disable ends debugging: it resumes queues, resets all settings and erases pending exceptions.
func (t Target) Disable() error { return do(t, OpDisable, &SetFlagsArgs{}) }

// Event is the exceptions of one queue, GPU or process. Its bits tell which.
type Event struct {
	Exceptions Exceptions
	GPU        wave.AgentID
	Queue      wave.QueueID
}

// NextEvent returns all the exceptions of one source that has a subscribed one, and
// clears some. The event is empty if there is no such source.
func (t Target) NextEvent(clearing Exceptions) (Event, error) {
	args := QueryEventArgs{Exceptions: clearing}
	if err := do(t, OpQueryEvent, &args); errors.Is(err, unix.EAGAIN) {
		return Event{}, nil
	} else if err != nil {
		return Event{}, err
	}
	return Event{args.Exceptions, wave.AgentID(args.GPU), wave.QueueID(args.Queue)}, nil
}

// Forward passes exceptions on to the process's runtime.
func (t Target) Forward(event Event) error {
	return do(t, OpSendRuntimeEvent, &SendRuntimeEventArgs{event.Exceptions, uint32(event.GPU), uint32(event.Queue)})
}

// Acknowledge wakes the thread that raised [ProcessRuntime]. Acknowledgements are
// counted, so a spare one lets the next transition through unseen.
func (t Target) Acknowledge() error {
	return t.Forward(Event{ProcessRuntime, math.MaxUint32, math.MaxUint32})
}

// TakeRuntimeInfo clears a pending [ProcessRuntime] and returns the runtime's new state.
func (t Target) TakeRuntimeInfo() (amdgpu.RuntimeInfo, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	info := new(amdgpu.RuntimeInfo)
	err := do(t, OpQueryExceptionInfo, &QueryExceptionInfoArgs{
		Info: pinned(&pins, info), InfoSize: amdgpu.RuntimeInfoSize, Code: ProcessRuntime.Code(), Clear: 1,
	})
	return *info, err
}

// FaultPage returns the page of a GPU's pending [DeviceMemoryViolation]. Many drivers
// answer with no bytes at all. The record is left alone: the runtime prints it later.
func (t Target) FaultPage(gpu wave.AgentID) (wave.Optional[wave.Address], error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	fault := new(MemoryFault)
	const size = uint32(unsafe.Sizeof(*fault))
	args := QueryExceptionInfoArgs{Info: pinned(&pins, fault), InfoSize: size, Source: uint32(gpu), Code: DeviceMemoryViolation.Code()}
	if err := do(t, OpQueryExceptionInfo, &args); err != nil || args.InfoSize < size {
		return wave.Optional[wave.Address]{}, err
	}
	return wave.Known(wave.Address(fault.Address)), nil
}

// Queues lists the process's queues with their exceptions, and clears some of those.
func (t Target) Queues(clearing Exceptions) ([]amdgpu.QueueEntry, error) {
	return list(t, OpQueueSnapshot, clearing, 128, func(q *amdgpu.QueueEntry) (uint32, *uint64) {
		return uint32(q.QueueID), &q.Exceptions
	})
}

// Agents lists the process's GPUs as Queues does its queues.
func (t Target) Agents(clearing Exceptions) ([]amdgpu.AgentEntry, error) {
	return list(t, OpDeviceSnapshot, clearing, 16, func(a *amdgpu.AgentEntry) (uint32, *uint64) {
		return uint32(a.GPUID), &a.Exceptions
	})
}

// list grows its buffer until all entries fit. A try that is too short has already
// cleared the exceptions of the entries that it got, so those are carried over.
func list[T amdgpu.QueueEntry | amdgpu.AgentEntry](
	t Target, op Op, clearing Exceptions, room uint32, parts func(*T) (id uint32, exceptions *uint64),
) ([]T, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	cleared := map[uint32]uint64{}
	for {
		entries := make([]T, room)
		args := SnapshotArgs{clearing, pinned(&pins, &entries[0]), room, uint32(unsafe.Sizeof(entries[0]))}
		if err := do(t, op, &args); err != nil {
			return nil, err
		}
		entries = entries[:min(room, args.Count)]
		for i := range entries {
			id, exceptions := parts(&entries[i])
			*exceptions |= cleared[id]
			cleared[id] = *exceptions & uint64(clearing)
		}
		if args.Count <= room {
			return entries, nil
		}
		room = 2 * args.Count
	}
}

// Suspend takes queues off their GPUs, and has their waves saved. It clears no
// exception. Each id comes back with [QueueError] or [QueueInvalid] if that failed.
func (t Target) Suspend(ids []wave.QueueID) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	return do(t, OpSuspendQueues, &SuspendQueuesArgs{IDs: pinned(&pins, &ids[0]), Count: uint32(len(ids))})
}

// Resume undoes Suspend, and marks the ids likewise.
func (t Target) Resume(ids []wave.QueueID) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	return do(t, OpResumeQueues, &ResumeQueuesArgs{IDs: pinned(&pins, &ids[0]), Count: uint32(len(ids))})
}

// SetFlags replaces the process's flags. It fails with EACCES if any of its GPUs lacks one.
func (t Target) SetFlags(flags Flags) error { return do(t, OpSetFlags, &SetFlagsArgs{Flags: flags}) }

// SetLaunchMode says how waves start from now on.
func (t Target) SetLaunchMode(mode LaunchMode) error {
	return do(t, OpSetLaunchMode, &SetLaunchModeArgs{Mode: mode})
}

// SetLaunchTraps sets the traps in change to their values for waves that start from
// now on, beside those that their kernel asks for. It returns those that the GPUs support.
func (t Target) SetLaunchTraps(values, change Traps) (Traps, error) {
	args := SetLaunchOverrideArgs{Mode: OverrideOr, Values: values, Change: change}
	err := do(t, OpSetLaunchOverride, &args)
	return args.Change, err
}

// SetWatch watches the addresses that equal addr in the bits of mask and in all the upper 32.
func (t Target) SetWatch(gpu wave.AgentID, addr wave.Address, mask uint32, mode WatchMode) (WatchSlot, error) {
	args := SetAddressWatchArgs{Address: uint64(addr), Mode: mode, Mask: mask, GPU: uint32(gpu)}
	err := do(t, OpSetAddressWatch, &args)
	return args.Slot, err
}

// ClearWatch frees a watchpoint.
func (t Target) ClearWatch(gpu wave.AgentID, slot WatchSlot) error {
	return do(t, OpClearAddressWatch, &ClearAddressWatchArgs{uint32(gpu), slot})
}
