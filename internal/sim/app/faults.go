//go:build linux

package app

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// behaveLikeC undoes what Go does with the signals that matter to a debugger.
func behaveLikeC() {
	for _, s := range []unix.Signal{unix.SIGTRAP, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGQUIT} {
		var byDefault [4]uint64 // struct sigaction
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	}
	// Under Yama, let a debugger attach that is not our parent. Without Yama this fails.
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0)
	// A host core of the simulator's own program would serve nobody.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
}

func abort() {
	runtime.LockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGABRT)
	// A debugger has swallowed the signal, or this is the first process of a PID namespace.
	os.Exit(128 + int(unix.SIGABRT))
}

// noServices is the unmapped address that a kernel gets for the runtime's services, so that their use can be told from a bug.
const noServices = 0x4057ca11000

// dieOfPageFault prints what ROCr prints.
func (p *program) dieOfPageFault(fault *kfd.MemoryFault) {
	const firstAgentHandle, agentHandleStep = 0x55d0c8e41230, 0x2f40
	index := slices.IndexFunc(p.agents, func(a amdgpu.AgentEntry) bool { return uint32(a.GPUID) == fault.GPU })
	address, reason := wave.Address(fault.Address).String(), "Unknown"
	if fault.Address == 0 {
		address = "(nil)"
	}
	if fault.NotPresent != 0 {
		reason = "Page not present or supervisor privilege"
	}
	fmt.Fprintf(os.Stderr, "Memory access fault by GPU node-%d (Agent handle: %#x) on address %s. Reason: %s.\n",
		index+1, firstAgentHandle+index*agentHandleStep, address, reason)
	if fault.Address == noServices {
		fmt.Fprintln(os.Stderr, "gpusim: that fault is a use of HIP's printf, assert or malloc, which are not simulated")
	}
	abort()
}

// queueErrors are ROCr's statuses, in the order in which it looks for their exceptions.
var queueErrors = []struct {
	exceptions kfd.Exceptions
	code       int
	text       string
}{
	{kfd.WaveAbort | kfd.WaveTrap | kfd.WaveMathError, 0x1016, "HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation resulted in a hardware exception."},
	{kfd.WaveIllegalInstruction, 0x2a, "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: The agent attempted to execute an illegal shader instruction."},
	{kfd.WaveMemoryViolation, 0, ""},
	{kfd.WaveApertureViolation, 0x29, "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: The agent attempted to access memory beyond the largest legal address."},
	{kfd.PacketBadGroupSegment, 0x1003, "HSA_STATUS_ERROR_INVALID_ALLOCATION: The requested allocation is not valid."},
	{kfd.PacketBadCode, 0x1010, "HSA_STATUS_ERROR_INVALID_CODE_OBJECT: The code object is invalid."},
	{^kfd.Exceptions(0), 0x1009, "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: The AQL packet is malformed."},
}

// handleQueueError prints what HIP prints, and aborts. It only takes note of a
// memory violation, which is to be reported when the page fault arrives.
func (p *program) handleQueueError(exceptions kfd.Exceptions) {
	for _, e := range queueErrors {
		if !exceptions.Has(e.exceptions) {
			continue
		}
		if e.text == "" {
			return
		}
		p.printAssertion()
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // this clock always exists
		fmt.Fprintf(os.Stderr, ":0:rocdevice.cpp            :2992: %d us:  Callback: Queue %#x aborting with error : %s code: %#x\n",
			now.Nano()/1000, p.queueRing.Load(), e.text, e.code)
		abort()
	}
}

// assertionSymbol is the variable in which the samples' assert leaves its message.
const assertionSymbol = "failed_assertion"

func (p *program) printAssertion() {
	var failed struct{ Expression, File, Function, Line int64 }
	raw := make([]byte, binary.Size(failed))
	if _, err := p.mem.ReadAt(raw, int64(p.assertion.Load())); err != nil {
		return
	}
	if _, err := binary.Decode(raw, binary.LittleEndian, &failed); err != nil || failed.Expression == 0 {
		return
	}
	text := func(addr int64) string {
		raw := make([]byte, 512)
		n, _ := p.mem.ReadAt(raw, addr)
		raw, _, _ = bytes.Cut(raw[:n], []byte{0})
		return terminal.Clean(string(raw))
	}
	fmt.Fprintf(os.Stderr, "%s:%d: %s: Device-side assertion `%s' failed.\n",
		text(failed.File), failed.Line, text(failed.Function), text(failed.Expression))
}
