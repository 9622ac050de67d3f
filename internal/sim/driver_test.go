//go:build linux

package sim_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim"
	"gpudbg/internal/sim/driver"
	"gpudbg/wave"
)

func (d *debugger) query() unix.Errno { return try(d, kfd.OpQueryEvent, kfd.QueryEventArgs{}) }

func (d *debugger) untrace() {
	d.ok(unix.PtraceInterrupt(d.pid()))
	_, err := unix.Wait4(d.pid(), nil, unix.WALL, nil)
	d.ok(errors.Join(err, unix.PtraceDetach(d.pid())))
}

func TestOnlyTheTracingThreadMayCall(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.startHeld("saxpy")
	equal(d, "ENABLE without ptrace", d.enable(0), unix.EPERM)
	seized := make(chan error)
	go func() {
		runtime.LockOSThread()
		seized <- d.seize()
		<-t.Context().Done()
	}()
	d.ok(<-seized)
	equal(d, "ENABLE from another thread of the tracer", d.enable(0), unix.EPERM)
}

func TestPermissionRules(t *testing.T) {
	for newRule, want := range map[bool]unix.Errno{false: unix.EPERM, true: unix.EAGAIN} {
		t.Run(fmt.Sprint("new=", newRule), func(t *testing.T) {
			d := newDebugger(t, "gfx942", func(o *sim.Options) { o.Driver.TracerOnlyToEnable = newRule })
			d.attach("hang")
			equal(d, "a second ENABLE", d.enable(0), unix.EALREADY)
			d.untrace()
			equal(d, "a query after ptrace was dropped", d.query(), want)
			d.disable()
		})
	}
}

func TestEnableIsLostAtExec(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	cmd := exec.Command("sh", "-c", `read line; exec "$0" app saxpy --hold`, d.gpusim)
	input, err := cmd.StdinPipe()
	d.ok(err)
	d.start(cmd)
	d.ok(d.seize())
	equal(d, "a query before the process has any GPU state", d.query(), unix.ESRCH)
	equal(d, "ENABLE", d.enable(everything), 0)
	d.ok(input.Close())
	d.contains(d.output, "waiting for a debugger")
	equal(d, "a query after exec", d.query(), unix.EINVAL)
}

func TestFaultRecord(t *testing.T) {
	for fixed, size := range map[bool]uint32{false: 0, true: 32} {
		t.Run(fmt.Sprint("size=", size), func(t *testing.T) {
			d := newDebugger(t, "gfx942", func(o *sim.Options) { o.Driver.GiveFaultAddress = fixed })
			d.attach("oob-store")
			page := d.found(&d.trace, "address=") &^ 0xfff
			query := kfd.QueryExceptionInfoArgs{Source: uint32(d.agents()[0].GPUID), Code: 33, Info: d.bufferAt(), InfoSize: 32}
			d.until("the page fault", func() bool { return try(d, kfd.OpQueryExceptionInfo, query) == 0 })
			equal(d, "the record's size", must(d, kfd.OpQueryExceptionInfo, query).InfoSize, size)
			equal(d, "the record has the page", filled[kfd.MemoryFault](d, 1)[0].Address == uint64(page), fixed)

			want := fmt.Sprintf("on address %s. Reason: Page not present", page)
			if fixed {
				query.Clear, want = 1, "on address (nil). Reason: Unknown."
				must(d, kfd.OpQueryExceptionInfo, query)
			}
			d.send(kfd.WaveMemoryViolation|kfd.DeviceMemoryViolation, 0)
			d.ends(aborted)
			d.contains(d.output, want)
		})
	}
}

func TestEnableSucceedsWhenActivationFails(t *testing.T) {
	for _, state := range []amdgpu.RuntimeState{amdgpu.RuntimeBusy, amdgpu.RuntimeError} {
		t.Run(fmt.Sprint(state), func(t *testing.T) {
			d := newDebugger(t, "gfx942", func(o *sim.Options) { o.Driver.FailedActivation = state })
			d.attach("saxpy")
			equal(d, "the runtime's state", d.runtime.State, state)
			equal(d, "setting flags", try(d, kfd.OpSetFlags, kfd.SetFlagsArgs{}), unix.EPERM)
		})
	}
}

func TestHardwareCallsNeedTheRuntime(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.start(exec.Command("sleep", "60"))
	d.ok(d.seize())
	equal(d, "ENABLE", d.enable(0), 0)
	equal(d, "the runtime's state", d.runtime.State, amdgpu.RuntimeDown)
	for op := kfd.OpSetLaunchOverride; op <= kfd.OpSetFlags; op++ {
		equal(d, op.String(), try(d, op, kfd.SnapshotArgs{}), unix.EPERM)
	}
}

func TestRuntimeWaitsForEachAcknowledgement(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.launch("saxpy")
	d.hangs()
	equal(d, "the output before the acknowledgement", d.output.String(), "")
	d.acknowledge()
	d.runtimeChange()
	equal(d, "the state at shutdown", d.runtime.State, amdgpu.RuntimeDown)
	d.hangs()
	d.acknowledge()
	d.ends(0)
	equal(d, "mistakes", d.mistakes.String(), "")
}

func TestSpareAcknowledgementHidesTheShutdown(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.launch("saxpy")
	d.acknowledge()
	d.acknowledge()
	d.ends(0)
	d.contains(&d.mistakes, "acknowledged when it was not waiting")
}

func TestNewQueuesCannotBeSuspended(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.startHeld("saxpy --repeat 1000000")
	d.ok(d.seize())
	equal(d, "ENABLE", d.enable(everything|kfd.QueueNew), 0)
	count, ids := d.trySuspend(0, 7)
	equal(d, "suspending a new and an unknown queue", fmt.Sprint(count, ids), fmt.Sprint(0, []uint32{kfd.QueueInvalid, kfd.QueueInvalid | 7}))
	equal(d, "the first queue's id", d.queues()[0].QueueID, 0)
	count, ids = d.trySuspend(7, 0)
	equal(d, "suspending it once it is known", fmt.Sprint(count, ids), fmt.Sprint(1, []uint32{kfd.QueueInvalid | 7, 0}))
	d.resume()
	d.contains(d.output, "results are right")
	equal(d, "the next queue's id", d.event(kfd.QueueNew).Queue, 0)
}

func TestOneBitStandsForManyWaves(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("use-after-free")
	const waves = 16
	d.until("all waves to fault", func() bool { return strings.Count(d.trace.String(), "raise page fault") == waves })
	bytes, _ := unix.Read(d.events[0], d.buffer)
	equal(d, "bytes in the pipe", bytes, 2*waves)
	equal(d, "stopped waves", len(d.suspend().Waves), waves)
	// The suspend has cleared the queue's bit, which leaves the device's.
	equal(d, "the first event", must(d, kfd.OpQueryEvent, kfd.QueryEventArgs{}).Exceptions, kfd.DeviceMemoryViolation)
	equal(d, "an event that was not cleared", must(d, kfd.OpQueryEvent, kfd.QueryEventArgs{Exceptions: everything}).Exceptions, kfd.DeviceMemoryViolation)
	equal(d, "the next query", d.query(), unix.EAGAIN)
}

func TestFaultsArriveInEitherOrder(t *testing.T) {
	for pageFirst, want := range map[bool]kfd.Exceptions{false: kfd.WaveMemoryViolation, true: kfd.DeviceMemoryViolation} {
		t.Run(want.String(), func(t *testing.T) {
			d := newDebugger(t, "gfx942", func(o *sim.Options) { o.Driver.PageFaultFirst, o.Driver.InterruptGap = pageFirst, time.Hour })
			d.launch("null-read")
			d.acknowledge()
			equal(d, "the first exception", d.event(everything).Exceptions&everything, want)
			equal(d, "the next query", d.query(), unix.EAGAIN)
		})
	}
}

func TestMixedMachine(t *testing.T) {
	for minor, size := range map[uint32]uint32{18: 120, 23: 128} {
		t.Run(fmt.Sprint("1.", minor), func(t *testing.T) {
			d := newDebugger(t, "gfx1036,gfx90a,gfx942", func(o *sim.Options) { o.Driver.Minor = minor })
			d.attach("saxpy --gpu 2")
			snapshot := must(d, kfd.OpDeviceSnapshot, kfd.SnapshotArgs{Buffer: d.bufferAt(), Count: 1, EntrySize: 256})
			equal(d, "devices and entry size", [2]uint32{snapshot.Count, snapshot.EntrySize}, [2]uint32{3, size})
			equal(d, "counting devices without a buffer", try(d, kfd.OpDeviceSnapshot, kfd.SnapshotArgs{EntrySize: 120}), unix.EINVAL)
			equal(d, "precise memory", try(d, kfd.OpSetFlags, kfd.SetFlagsArgs{Flags: kfd.PreciseMemory}), unix.EACCES)
			equal(d, "the waves' GPU", d.suspend().Waves[0].Queue.Agent.Arch, "gfx942")

			properties, err := os.ReadFile("/sys/class/kfd/kfd/topology/nodes/2/properties")
			d.ok(err)
			equal(d, "node 2 is a gfx90a", strings.Contains(string(properties), "gfx_target_version 90010\n"), true)
			owner, err := os.ReadFile(fmt.Sprintf("/sys/class/kfd/kfd/proc/%d/queues/0/gpuid", d.pid()))
			d.ok(err)
			equal(d, "the queue's GPU in sysfs", string(owner), fmt.Sprint(d.agents()[2].GPUID))
		})
	}
}

func TestDeviceMemoryIsOnlyInProcMem(t *testing.T) {
	const delay, reads = 5 * time.Millisecond, 4
	d := newDebugger(t, "gfx942", func(o *sim.Options) { o.DeviceReadDelay = delay })
	d.startHeld("reduce")
	values := d.found(d.output, "values: 4000 bytes at ")
	equal(d, "bytes from process_vm_readv", driver.PID(d.pid()).ReadMemory(d.buffer, uint64(values)), 0)
	start := time.Now()
	for i := range uint32(reads) {
		value, err := wave.ReadUint32(d, values+wave.Address(4*i))
		d.ok(err)
		equal(d, "a value", value, i+1)
	}
	equal(d, "small reads are slow", time.Since(start) >= reads*delay, true)

	maps, err := os.ReadFile(driver.PID(d.pid()).Path("maps"))
	d.ok(err)
	_, after, _ := strings.Cut(string(maps), fmt.Sprintf("\n%x-%x rw-s ", uint64(values), uint64(values)+4096))
	lines := strings.Split(after, "\n")
	equal(d, "the buffer is a render node's", strings.HasSuffix(lines[0], " /dev/dri/renderD128"), true)
	equal(d, "reserved space follows it", strings.Contains(lines[1], " ---p "), true)
}

func TestOnlyThePageFaultEndsTheProgram(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("oob-store")
	d.event(kfd.WaveMemoryViolation)
	d.event(kfd.DeviceMemoryViolation)
	d.send(kfd.WaveMemoryViolation, 0)
	d.hangs()
	d.send(kfd.DeviceMemoryViolation, 0)
	d.ends(aborted)
}

func TestForwardingToAWrongQueueIsLost(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("assert")
	d.event(kfd.WaveAbort)
	d.send(kfd.WaveAbort, 1)
	d.hangs()
	d.contains(&d.mistakes, "queue 1, which does not exist")
	d.send(kfd.WaveAbort, 0)
	d.ends(aborted)
}

func TestDisableErasesAFault(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("oob-store")
	d.contains(&d.trace, "raise page fault")
	d.disable()
	d.hangs()
	equal(d, "ENABLE", d.enable(everything), 0)
	equal(d, "a query by the next debugger", d.query(), unix.EAGAIN)
}

func TestDisableLeavesTheRuntimeWaiting(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.launch("saxpy")
	d.disable()
	d.hangs()
	equal(d, "the output", d.output.String(), "")
	d.ok(unix.Kill(d.pid(), unix.SIGCONT))
	d.ends(0)
}

func TestDestroyingASuspendedQueueWaits(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("saxpy")
	// While the app is stopped, its kernel finishes but it cannot reach the queue.
	d.untrace()
	d.ok(unix.Kill(d.pid(), unix.SIGSTOP))
	_, err := unix.Wait4(d.pid(), nil, unix.WUNTRACED, nil)
	d.ok(errors.Join(err, d.seize()))
	readIndex := d.queues()[0].ReadIndexAddress
	d.until("the kernel to finish", func() bool { index, _ := wave.ReadUint64(d, readIndex); return index == 1 })
	equal(d, "waves", len(d.suspend().Waves), 0)
	d.ok(unix.Kill(d.pid(), unix.SIGCONT))
	d.contains(d.output, "results are right")
	d.hangs()
	equal(d, "queues", len(d.queues()), 1)
	d.resume()
	d.finish()
}

// TestMain lets the test program be another debugger, which attaches, suspends queue 0 and waits to be killed.
func TestMain(m *testing.M) {
	var target, inherited int
	if _, err := fmt.Sscan(os.Getenv("GPUSIM_TEST_ATTACH"), &target, &inherited); err != nil {
		os.Exit(m.Run())
	}
	runtime.LockOSThread()
	if target == 0 {
		app := exec.Command(os.Args[1], "app", "hang")
		if err := app.Start(); err != nil {
			panic(err)
		}
		target = app.Process.Pid
	}
	d := &debugger{kfd: inherited, app: &exec.Cmd{Process: &os.Process{Pid: target}}, buffer: pinnedForEver[:]}
	fmt.Println("inherited:", d.query())
	d.kfd, _ = unix.Open(kfd.DevicePath, unix.O_RDWR, 0)
	fmt.Println(errors.Join(unix.Pipe2(d.events[:], unix.O_NONBLOCK), d.seize()), "enable:", int(d.enable(0)))
	try(d, kfd.OpQueueSnapshot, kfd.SnapshotArgs{Clear: kfd.QueueNew, Buffer: d.bufferAt(), Count: 1, EntrySize: 64})
	clear(d.buffer)
	_, count, _ := call(d, kfd.OpSuspendQueues, kfd.SuspendQueuesArgs{IDs: d.bufferAt(), Count: 1})
	fmt.Println("suspended:", count)
	time.Sleep(time.Hour)
}

var pinnedForEver [4096]byte

// other starts that debugger. With a target of 0 it starts its own, in a new PID namespace.
func (d *debugger) other(target int) (*exec.Cmd, *text) {
	copied, err := unix.FcntlInt(uintptr(d.kfd), unix.F_DUPFD_CLOEXEC, 0)
	d.ok(err)
	cmd, output := exec.Command(os.Args[0], d.gpusim), new(text)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), fmt.Sprintf("GPUSIM_TEST_ATTACH=%d 3", target)), []*os.File{os.NewFile(uintptr(copied), "kfd")}
	cmd.Stdout, cmd.Stderr = output, output
	if target == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
	}
	if err := cmd.Start(); errors.Is(err, unix.EPERM) {
		d.Skip("needs the right to make a PID namespace")
	} else {
		d.ok(err)
	}
	d.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, output
}

func TestDebuggersDeathDisables(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.start(d.command("hang"))
	flag := d.found(d.output, "ready: 16 bytes at ") + 8
	other, output := d.other(d.pid())
	d.contains(output, "inherited: bad file descriptor")
	d.contains(output, "suspended: 1")
	d.write(flag, []byte{1})
	d.hangs()
	d.ok(other.Process.Kill())
	d.ends(0)
}

func TestPIDsAreTheCallersOwn(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	_, output := d.other(0)
	d.contains(output, "<nil> enable: 0")
}

func TestBuffersOnAGoStackAreRefused(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.attach("hang")
	// The buffer is next to the stack pointer, and so on its page at most of these depths.
	for depth := 0; onStack(d, depth) != unix.EFAULT; depth++ {
		equal(d, "a buffer on the stack can be caught", depth < 100, true)
	}
	d.contains(&d.mistakes, "on a goroutine's stack")
}

func onStack(d *debugger, depth int) unix.Errno {
	var entry [120]byte
	if depth > 0 {
		return onStack(d, depth-1)
	}
	d.agents() // grows the stack, so that the call below does not move it
	return try(d, kfd.OpDeviceSnapshot, kfd.SnapshotArgs{Buffer: uint64(uintptr(unsafe.Pointer(&entry))), Count: 1, EntrySize: 120})
}

func TestBlockingPipeIsReported(t *testing.T) {
	d := newDebugger(t, "gfx942", nil)
	d.ok(unix.SetNonblock(d.events[1], false))
	d.attach("hang")
	d.contains(&d.mistakes, "the event pipe is blocking")
}

func TestYama(t *testing.T) {
	for scope, want := range map[int]error{1: nil, 2: unix.EPERM} {
		t.Run(fmt.Sprint(scope), func(t *testing.T) {
			d := newDebugger(t, "gfx942", func(o *sim.Options) { o.Yama = scope })
			setting, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
			d.ok(err)
			equal(d, "the setting", string(setting), fmt.Sprintln(scope))
			d.startHeld("hang")
			_, output := d.other(d.pid())
			d.contains(output, "operation not permitted enable: 1")
			equal(d, "seizing a child", d.seize(), want)
		})
	}
}
