//go:build linux

package driver

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/gpu"
	"gpudbg/wave"
)

func (d *Driver) debugTrap(c *caller, args *kfd.TrapArgs) (result int, errno unix.Errno) {
	p, errno := d.target(c, args)
	if errno == 0 {
		result, errno = p.operate(c, args)
		if args.Op != kfd.OpQueryEvent && args.Op != kfd.OpQueryExceptionInfo {
			p.hold.lastCall = time.Now()
		}
	}
	if d.options.Trace != nil {
		outcome := fmt.Sprint(result)
		if errno != 0 {
			outcome = unix.ErrnoName(errno)
		}
		d.trace(PID(args.PID), fmt.Sprintf("call %s = %s", args.Op, outcome))
	}
	return result, errno
}

// target finds the process that a call names, and checks that the caller may make it now.
func (d *Driver) target(c *caller, args *kfd.TrapArgs) (*process, unix.Errno) {
	thread, ok := c.thread.resolve(c.status, int(args.PID))
	status, alive := thread.Status()
	if !ok || !alive {
		return nil, unix.ESRCH
	}
	p := d.find(status.Process)
	if p == nil && args.Op == kfd.OpEnable {
		p, _ = d.findOrCreate(status.Process)
	}
	if p == nil {
		return nil, unix.ESRCH
	}
	if thread != status.Process {
		status, _ = status.Process.Status()
	}
	exempt := p == c.process || args.Op == kfd.OpDisable ||
		d.options.TracerOnlyToEnable && args.Op != kfd.OpEnable && p.debugger == c.process
	switch {
	case !exempt && status.Tracer != c.thread:
		return nil, unix.EPERM
	case args.Op != kfd.OpEnable && !p.debugged:
		return nil, unix.EINVAL
	case args.Op >= kfd.OpSetLaunchOverride && args.Op <= kfd.OpSetFlags && !p.active():
		return nil, unix.EPERM
	}
	return p, 0
}

func (p *process) operate(c *caller, args *kfd.TrapArgs) (int, unix.Errno) {
	switch args.Op {
	case kfd.OpEnable:
		return 0, p.enable(c, kfd.ArgsOf[kfd.EnableArgs](args))
	case kfd.OpDisable:
		p.checkSettingsCleared()
		p.disable()
		return 0, 0
	case kfd.OpSendRuntimeEvent:
		return 0, p.sendRuntimeEvent(kfd.ArgsOf[kfd.SendRuntimeEventArgs](args))
	case kfd.OpSetExceptionsEnabled:
		p.setSubscription(kfd.ArgsOf[kfd.SetExceptionsEnabledArgs](args).Subscribe)
		return 0, 0
	case kfd.OpSetLaunchOverride:
		return 0, p.setLaunchOverride(kfd.ArgsOf[kfd.SetLaunchOverrideArgs](args))
	case kfd.OpSetLaunchMode:
		return 0, p.setLaunchMode(kfd.ArgsOf[kfd.SetLaunchModeArgs](args).Mode)
	case kfd.OpSuspendQueues:
		return p.suspendQueues(c, kfd.ArgsOf[kfd.SuspendQueuesArgs](args))
	case kfd.OpResumeQueues:
		return p.resumeQueues(c, kfd.ArgsOf[kfd.ResumeQueuesArgs](args))
	case kfd.OpSetAddressWatch:
		return 0, p.setWatch(kfd.ArgsOf[kfd.SetAddressWatchArgs](args))
	case kfd.OpClearAddressWatch:
		return 0, p.clearWatch(kfd.ArgsOf[kfd.ClearAddressWatchArgs](args))
	case kfd.OpSetFlags:
		return 0, p.setFlags(kfd.ArgsOf[kfd.SetFlagsArgs](args))
	case kfd.OpQueryEvent:
		return 0, p.queryEvent(kfd.ArgsOf[kfd.QueryEventArgs](args))
	case kfd.OpQueryExceptionInfo:
		return 0, p.queryExceptionInfo(c, kfd.ArgsOf[kfd.QueryExceptionInfoArgs](args))
	case kfd.OpQueueSnapshot:
		return 0, p.queueSnapshot(c, kfd.ArgsOf[kfd.SnapshotArgs](args))
	case kfd.OpDeviceSnapshot:
		return 0, p.deviceSnapshot(c, kfd.ArgsOf[kfd.SnapshotArgs](args))
	}
	return 0, unix.EINVAL
}

func (p *process) enable(c *caller, args *kfd.EnableArgs) unix.Errno {
	// As in the real driver, even an attempt that fails takes the first debugger's place.
	if p != c.process {
		p.debugger = c.process
	}
	if p.debugged {
		return unix.EALREADY
	}
	fd, err := c.process.pid.takeFD(int(args.EventFD))
	if err != nil {
		return unix.EBADF
	}
	p.checkEventFD(fd)
	p.eventFD, p.debugged = fd, true
	if p.active() {
		p.activate()
	}
	info := encode(p.runtime)
	copied := c.copyOut(args.Info, info[:min(len(info), int(args.InfoSize))])
	args.InfoSize = amdgpu.RuntimeInfoSize
	if !copied {
		return unix.EFAULT
	}
	p.subscribed = args.Subscribe
	return 0
}

// checkSettingsCleared stands for a race: the real driver resumes the queues first, and resets the settings after.
func (p *process) checkSettingsCleared() {
	if slices.ContainsFunc(p.devices, func(d *device) bool {

		return d.settings.Watches != gpu.Settings{}.Watches || d.settings.LaunchMode != kfd.LaunchNormal
	}) {
		p.driver.mistake("debugging was turned off with a watchpoint or launch mode set, which can stop a wave before the driver clears it")
	}
}

func (p *process) checkEventFD(fd int) {
	var stat unix.Stat_t
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == 0 {
		p.driver.mistake("the event descriptor is not a pipe, and will refuse the driver's one-byte writes")
	} else if flags&unix.O_NONBLOCK == 0 {
		p.driver.mistake("the event pipe is blocking: once full, it would stall the real driver")
	}
}

func (p *process) allCan(capability uint32) bool {
	return !slices.ContainsFunc(p.devices, func(d *device) bool { return d.entry.Capability&capability == 0 })
}

func (p *process) setLaunchOverride(args *kfd.SetLaunchOverrideArgs) unix.Errno {
	supported := kfd.TrapOnMath | kfd.TrapOnAddressWatch | kfd.TrapOnMemoryViolation
	// GPUs before gfx90a, and gfx10, have one set of debug registers for all processes.
	shared := slices.ContainsFunc(p.devices, func(d *device) bool {
		version := d.entry.GFXTargetVersion
		return version < 90010 || version/10000 == 10
	})
	if shared {
		supported = kfd.TrapOnAddressWatch
	}
	values, change := args.Values, args.Change
	args.Change = supported
	switch {
	case args.Mode > kfd.OverrideReplace || shared && args.Mode != kfd.OverrideOr:
		return unix.EPERM
	case change&^supported != 0:
		return unix.EACCES
	}
	for _, d := range p.devices {
		args.Values = d.settings.Traps
		d.settings.Traps = d.settings.Traps&^change | values&change
	}
	return 0
}

func (p *process) setLaunchMode(mode kfd.LaunchMode) unix.Errno {
	if mode != kfd.LaunchNormal && mode != kfd.LaunchHalted && mode != kfd.LaunchSingleStep {
		return unix.EINVAL
	}
	for _, d := range p.devices {
		d.settings.LaunchMode = mode
	}
	return 0
}

func (p *process) setFlags(args *kfd.SetFlagsArgs) unix.Errno {
	wanted := args.Flags
	args.Flags = p.flags
	if wanted&^kfd.PreciseMemory != 0 || wanted != 0 && !p.allCan(kfd.CapabilityPreciseMemory) {
		return unix.EACCES
	}
	p.flags = wanted
	return 0
}

func (p *process) setWatch(args *kfd.SetAddressWatchArgs) unix.Errno {
	d := p.device(wave.AgentID(args.GPU))
	if d == nil {
		return unix.ENODEV
	}
	// debug_prop gives the lowest and the highest bit that can be masked.
	lowest, highest := d.entry.DebugProp&15, d.entry.DebugProp>>4&63
	mask := (wave.Address(args.Mask) | ^wave.Address(0)<<min(highest+1, 32)) &^ (1<<lowest - 1)
	for slot := range d.settings.Watches {
		// All processes share a GPU's slots.
		taken := slices.ContainsFunc(p.driver.processes, func(other *process) bool {
			theirs := other.device(d.entry.GPUID)
			return theirs != nil && theirs.settings.Watches[slot] != nil
		})
		if !taken {
			d.settings.Watches[slot] = &gpu.Watch{Address: wave.Address(args.Address), Mask: mask, Mode: args.Mode}
			args.Slot = kfd.WatchSlot(slot)
			return 0
		}
	}
	return unix.ENOMEM
}

func (p *process) clearWatch(args *kfd.ClearAddressWatchArgs) unix.Errno {
	d := p.device(wave.AgentID(args.GPU))
	if d == nil {
		return unix.ENODEV
	}
	if int(args.Slot) >= len(d.settings.Watches) || d.settings.Watches[args.Slot] == nil {
		return unix.EINVAL
	}
	d.settings.Watches[args.Slot] = nil
	return 0
}
