//go:build linux

package sim_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim"
	"gpudbg/internal/sim/driver"
	"gpudbg/internal/sim/gpu"
	"gpudbg/trap"
	"gpudbg/wave"
)

// text collects what another goroutine or process writes.
type text struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (t *text) Write(p []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.buffer.Write(p)
}

func (t *text) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.buffer.String()
}

// debugger is a test's own thread under a simulator, from which it makes raw calls.
type debugger struct {
	*testing.T
	gpusim          string
	kfd             int
	events          [2]int
	trace, mistakes text
	// buffer is for the driver to read and write. It is outside Go's heap.
	buffer []byte

	app    *exec.Cmd
	output *text
	mem    *os.File
	// ended is how the app ended, once it has.
	ended *unix.WaitStatus
	// runtime is what the driver last said of the app's runtime.
	runtime amdgpu.RuntimeInfo
}

// newDebugger makes a machine with the given GPUs. change, if not nil, chooses its variants.
func newDebugger(t *testing.T, arches string, change func(*sim.Options)) *debugger {
	t.Parallel()
	d := &debugger{T: t, gpusim: testenv.Program(t, "gpusim")}
	options := sim.Options{Driver: driver.Options{
		Minor: 18, Seed: 1, InterruptGap: time.Millisecond, Trace: &d.trace,
		Mistake: func(text string) { _, _ = d.mistakes.Write([]byte(text + "\n")) },
	}}
	for i, arch := range strings.Split(arches, ",") {
		agent, err := gpu.NewAgent(wave.Arch(arch), i)
		d.ok(err)
		options.Driver.Agents = append(options.Driver.Agents, agent)
	}
	if change != nil {
		change(&options)
	}
	runtime.LockOSThread()
	simulator, err := sim.Enter(options)
	if errors.Is(err, sim.ErrUnavailable) {
		testenv.Missing(t, "a kernel on which the simulator runs: "+err.Error())
	}
	d.ok(err)
	d.kfd, err = unix.Open(kfd.DevicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	d.ok(err)
	d.ok(unix.Pipe2(d.events[:], unix.O_NONBLOCK|unix.O_CLOEXEC))
	d.buffer, err = unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	d.ok(err)
	t.Cleanup(func() {
		d.kill()
		simulator.Close()
		d.ok(errors.Join(unix.Close(d.kfd), unix.Close(d.events[0]), unix.Close(d.events[1]), unix.Munmap(d.buffer)))
	})
	return d
}

func (d *debugger) ok(err error) {
	if err != nil {
		d.Helper()
		d.Fatal(err)
	}
}

func equal[T comparable](d *debugger, what string, got, want T) {
	d.Helper()
	if got != want {
		d.Fatalf("%s is %v, want %v\noutput: %s", what, got, want, d.output)
	}
}

func (d *debugger) contains(got *text, want string) {
	d.Helper()
	defer func() {
		if d.Failed() {
			d.Log("the text is:", got)
		}
	}()
	d.until("the text "+want, func() bool { return strings.Contains(got.String(), want) })
}

// until passes on the app's signals while it waits.
func (d *debugger) until(what string, done func() bool) {
	d.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if d.passSignals(); time.Now().After(deadline) {
			d.Fatalf("waited in vain for %s\noutput: %s\nmistakes: %s", what, d.output, &d.mistakes)
		}
	}
}

// hangs checks that the app stays alive. A slow machine can only make it pass wrongly, never fail.
func (d *debugger) hangs() {
	d.Helper()
	end := time.Now().Add(150 * time.Millisecond)
	d.until("time to pass", func() bool { return time.Now().After(end) })
	if d.ended != nil {
		d.Fatalf("the app should hang, but ended with %#x: %s", *d.ended, d.output)
	}
}

func (d *debugger) passSignals() {
	for d.app != nil && d.ended == nil {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(d.pid(), &status, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
			return
		}
		switch {
		case !status.Stopped():
			d.ended = &status
		case status>>16 != 0 || status.StopSignal() == unix.SIGTRAP:
			_ = unix.PtraceCont(d.pid(), 0) // it may have been killed
		default:
			_ = unix.PtraceCont(d.pid(), int(status.StopSignal()))
		}
	}
}

// ends waits for the app's exit code or, negated, the signal that killed it.
func (d *debugger) ends(want int) {
	d.Helper()
	d.until("the app to end", func() bool { return d.ended != nil })
	got := d.ended.ExitStatus()
	if d.ended.Signaled() {
		got = -int(d.ended.Signal())
	}
	equal(d, "the app's end", got, want)
}

const aborted = -int(unix.SIGABRT)

func (d *debugger) kill() {
	if d.app != nil && d.ended == nil {
		_ = unix.Kill(d.pid(), unix.SIGKILL)
		d.until("the app to die", func() bool { return d.ended != nil })
	}
}

func (d *debugger) pid() int { return d.app.Process.Pid }

func (d *debugger) start(cmd *exec.Cmd) {
	d.kill()
	d.app, d.output, d.ended = cmd, new(text), nil
	cmd.Stdout, cmd.Stderr = d.output, d.output
	d.ok(cmd.Start())
}

func (d *debugger) command(args string) *exec.Cmd {
	return exec.Command(d.gpusim, strings.Fields("app "+args)...)
}

func (d *debugger) seize() error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(d.pid()), 0, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// startHeld starts the app, and returns once its waves are resident.
func (d *debugger) startHeld(args string) {
	d.start(d.command(args + " --hold"))
	d.contains(d.output, "waiting for a debugger")
}

// attach attaches late to waves that have not yet executed. They start when the test has been quiet for a moment.
func (d *debugger) attach(args string) {
	d.startHeld(args)
	d.ok(d.seize())
	equal(d, "ENABLE", d.enable(everything), 0)
	d.queues()
}

// launch attaches before the runtime starts, and returns while that waits for the acknowledgement.
func (d *debugger) launch(args string) {
	cmd := d.command(args)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	d.start(cmd)
	_, err := unix.Wait4(d.pid(), nil, 0, nil)
	d.ok(err)
	equal(d, "ENABLE", d.enable(everything), 0)
	d.ok(unix.PtraceCont(d.pid(), 0))
	d.runtimeChange()
	d.runtime.TTMPSetup = 1 // a debugger that was there from the start has the same effect
}

const everything = kfd.WaveExceptions | kfd.DeviceMemoryViolation | kfd.ProcessRuntime

func call[T kfd.OpArgs](d *debugger, op kfd.Op, in T) (out T, result int, errno unix.Errno) {
	args := &kfd.TrapArgs{PID: uint32(d.pid()), Op: op}
	*kfd.ArgsOf[T](args) = in
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.kfd), uintptr(kfd.DebugTrap), uintptr(unsafe.Pointer(args)))
	return *kfd.ArgsOf[T](args), int(n), errno
}

func try[T kfd.OpArgs](d *debugger, op kfd.Op, in T) unix.Errno {
	_, _, errno := call(d, op, in)
	return errno
}

func must[T kfd.OpArgs](d *debugger, op kfd.Op, in T) T {
	d.Helper()
	out, _, errno := call(d, op, in)
	equal(d, op.String(), errno, 0)
	return out
}

func (d *debugger) bufferAt() uint64 { return uint64(uintptr(unsafe.Pointer(&d.buffer[0]))) }

func filled[T any](d *debugger, count uint32) []T {
	values := make([]T, count)
	_, err := binary.Decode(d.buffer, binary.LittleEndian, values)
	d.ok(err)
	return values
}

func (d *debugger) enable(subscribe kfd.Exceptions) unix.Errno {
	errno := try(d, kfd.OpEnable, kfd.EnableArgs{Subscribe: subscribe, Info: d.bufferAt(), InfoSize: 16, EventFD: uint32(d.events[1])})
	if errno == 0 {
		d.runtime = filled[amdgpu.RuntimeInfo](d, 1)[0]
	}
	return errno
}

func (d *debugger) runtimeChange() {
	d.Helper()
	query := kfd.QueryExceptionInfoArgs{Info: d.bufferAt(), InfoSize: 16, Code: kfd.ProcessRuntime.Code(), Clear: 1}
	d.until("the runtime", func() bool { return try(d, kfd.OpQueryExceptionInfo, query) == 0 })
	d.runtime = filled[amdgpu.RuntimeInfo](d, 1)[0]
}

func (d *debugger) disable() { must(d, kfd.OpDisable, kfd.SetFlagsArgs{}) }

// event waits for a source that has one of these exceptions, and clears them.
func (d *debugger) event(want kfd.Exceptions) (event kfd.QueryEventArgs) {
	d.Helper()
	d.until(want.String(), func() bool {
		event, _, _ = call(d, kfd.OpQueryEvent, kfd.QueryEventArgs{Exceptions: want})
		return event.Exceptions.Has(want)
	})
	return event
}

func (d *debugger) send(exceptions kfd.Exceptions, queue uint32) {
	must(d, kfd.OpSendRuntimeEvent, kfd.SendRuntimeEventArgs{Exceptions: exceptions, GPU: uint32(d.agents()[0].GPUID), Queue: queue})
}

func (d *debugger) acknowledge() { d.send(kfd.ProcessRuntime, 0) }

// finish sees a healthy app through its shutdown.
func (d *debugger) finish() {
	d.Helper()
	d.runtimeChange()
	d.acknowledge()
	d.ends(0)
	d.contains(d.output, "results are right")
}

func (d *debugger) agents() []amdgpu.AgentEntry {
	return filled[amdgpu.AgentEntry](d, must(d, kfd.OpDeviceSnapshot, kfd.SnapshotArgs{Buffer: d.bufferAt(), Count: 8, EntrySize: 120}).Count)
}

// queues also makes them old enough to suspend.
func (d *debugger) queues() []amdgpu.QueueEntry {
	return filled[amdgpu.QueueEntry](d, must(d, kfd.OpQueueSnapshot, kfd.SnapshotArgs{Clear: kfd.QueueNew, Buffer: d.bufferAt(), Count: 8, EntrySize: 64}).Count)
}

func (d *debugger) trySuspend(ids ...uint32) (int, []uint32) {
	_, err := binary.Encode(d.buffer, binary.LittleEndian, ids)
	d.ok(err)
	_, count, errno := call(d, kfd.OpSuspendQueues, kfd.SuspendQueuesArgs{Clear: kfd.WaveExceptions, IDs: d.bufferAt(), Count: uint32(len(ids))})
	equal(d, "SUSPEND", errno, 0)
	return count, filled[uint32](d, uint32(len(ids)))
}

func (d *debugger) resume() {
	clear(d.buffer)
	must(d, kfd.OpResumeQueues, kfd.ResumeQueuesArgs{IDs: d.bufferAt(), Count: 1})
}

// ReadAt and Map make the app a wave.Memory.
func (d *debugger) ReadAt(p []byte, addr wave.Address) (int, error) {
	return d.memory().ReadAt(p, int64(addr))
}
func (d *debugger) Map() *wave.MemoryMap { return &wave.MemoryMap{} }

func (d *debugger) memory() *os.File {
	if path := driver.PID(d.pid()).Path("mem"); d.mem == nil || d.mem.Name() != path {
		var err error
		d.mem, err = os.OpenFile(path, os.O_RDWR, 0)
		d.ok(err)
	}
	return d.mem
}

func (d *debugger) write(addr wave.Address, data []byte) {
	_, err := d.memory().WriteAt(data, int64(addr))
	d.ok(err)
}

// suspend stops queue 0 and decodes it.
func (d *debugger) suspend() *wave.Snapshot {
	d.Helper()
	note := &amdgpu.Note{Runtime: d.runtime, Agents: d.agents(), Queues: d.queues()}
	count, _ := d.trySuspend(0)
	equal(d, "suspended queues", count, 1)
	snapshot := amdgpu.Decode(note, d, amdgpu.Options{})
	equal(d, "warnings", strings.Join(snapshot.Warnings, "; "), "")
	return snapshot
}

// edit changes a wave of a suspended queue.
func (d *debugger) edit(w *wave.Wave, change func(trap.ABI, *trap.Registers)) {
	record := amdgpu.RecordOf(w)
	control, err := record.ReadControl()
	d.ok(err)
	registers := control.Registers()
	change(record.ABI(), &registers)
	control.SetRegisters(&registers)
	d.write(control.Address, control.Bytes[:])
}

// found returns the hex number after a label in a text.
func (d *debugger) found(in *text, label string) wave.Address {
	d.Helper()
	pattern := regexp.MustCompile(label + `(0x[0-9a-f]+)\s`)
	d.until(label, func() bool { return pattern.MatchString(in.String()) })
	n, err := strconv.ParseUint(pattern.FindStringSubmatch(in.String())[1], 0, 64)
	d.ok(err)
	return wave.Address(n)
}
