package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/sim"
)

// session is a debugger that gets its commands one by one, so that things can happen between them.
type session struct {
	program
	input *os.File
	typed int
}

func (m *machine) session(line string) *session {
	m.ok(syscall.Mkfifo(m.path("input"), 0o600))
	input, err := os.OpenFile(m.path("input"), os.O_RDWR, 0)
	m.ok(err)
	m.Cleanup(func() { input.Close() })
	return &session{program: m.start(line + " <input"), input: input}
}

func (s *session) do(commands ...string) {
	s.m.Helper()
	s.typed++
	_, err := fmt.Fprintf(s.input, "%s\necho done %d\n", strings.Join(commands, "\n"), s.typed)
	s.m.ok(err)
	s.await(fmt.Sprintf("done %d\n", s.typed))
}

func TestWaitingWavesMeetNewBreakpoints(t *testing.T) {
	// Any wave may come first, and one that has passed is not to be waited for.
	const last = "blockIdx.x != $first && threadIdx.x == 70"
	m := newMachine(t, "gfx942", nil)
	for _, change := range [][]string{{"delete", "break saxpy if " + last}, {"condition 1 " + last}, {"disable", "condition 1 " + last, "enable"}} {
		out := m.debug("saxpy -O0", "break saxpy if blockIdx.x == 9", "tbreak saxpy", "run", "set $first = blockIdx.x", strings.Join(change, "\n"), "continue", "continue")
		m.inOrder(out, `/\d, lane 0`, `/1, lane 6`, `results are right`)
		m.count(out, ": breakpoint]", 2)
	}
}

func TestBreakpointsAtOnePlaceAllCount(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	out := m.debug("saxpy", "break saxpy", "ignore 1 100", "tbreak saxpy", "break sapxy", "run", "continue", "info breakpoints")
	m.inOrder(out, `Temporary breakpoint 2, saxpy`, `exited normally`, `Breakpoint 3 was never set`, `1 +break +y +4 `)
}

func TestAnAddressIsFoundInTheNextRun(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	out := m.debug("saxpy", "tbreak scale", "run", "stepi", "break", "run", "info breakpoints")
	m.inOrder(out, `Breakpoint 2 at \w+: scale\+0x`, `Breakpoint 2, \*`, `2 +break +y +1 .* scale\+0x`)
}

func TestBreakInAKernelWithPreloadedArguments(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	m.run(fmt.Sprintf("%s -x hip --offload-device-only --offload-arch=gfx942 --no-gpu-bundle-output -nogpuinc -nogpulib -O2 -mllvm -amdgpu-kernarg-preload-count=4 -o saxpy.co %s",
		testenv.Tool(t, "clang"), testenv.Fixture("kernels", "saxpy.hip")))
	out := m.debug("--code saxpy.co --kernel saxpy --grid 64 --block 64 --arg buf:256 --arg buf:256 --arg f32:2 --arg i32:64", "break saxpy", "run", "info breakpoints")
	m.inOrder(out, `Breakpoint 1, saxpy`, `saxpy\+0x100`)
}

func TestLoadsDoNotStallTheGPU(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	m.match(m.debug("saxpy --repeat 3", "break elsewhere", "run"), "results are right")
	m.count(m.rig.Trace.String(), kfd.OpSuspendQueues.String(), 0)
}

func TestWatchpointsAreToldApart(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		// Nothing reads past the 200 values of x.
		out := m.debug("saxpy", "tbreak saxpy", "run", "rwatch x[900]", "watch y[150]", "continue", "continue")
		m.inOrder(out, `Watchpoint 3: y\[150\]\nOld value = 1\nNew value = 301`, `exited normally`)
		m.count(out, "Watchpoint 2", 1)
	})
}

func TestDetachWithAWatchpoint(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	m.start(m.debugLine("run", "-- gpusim app saxpy", "tbreak saxpy", "run", "watch y[150]", "detach")).await("results are right")
}

func TestDetachWhileTrapsTrickleIn(t *testing.T) {
	m := newMachine(t, "gfx942", func(o *sim.Options) { o.Driver.InterruptCost = 2 * time.Millisecond })
	// Each of the 256 waves has trapped within a few instructions, and the driver needs half a second for them.
	kernel := "--code " + testenv.Fixture("kernels", "gfx942", "mix.O2.co") + " --kernel mix --grid 16384 --block 128 --arg buf:64K --arg i32:20"
	m.start(m.debugLine("run", "-- gpusim app "+kernel, "tbreak mix", "run", "detach")).await("crc32")
}

func TestCodeThatWasLoadedAtThePrompt(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	s := m.session("gpudbg run -- gpusim app hang --after go")
	s.do("run &")
	m.awaitTrace(kfd.OpSendRuntimeEvent.String())
	s.do("interrupt")
	m.write("go", "")
	s.await(`ready: \d+ bytes`)
	s.do(fmt.Sprintf("break handoff.hip:%d", sourceLine(t, "handoff.hip", "s_sleep")), "continue", "kill")
	m.inOrder(s.Output.String(), "Breakpoint 1 at 0x", "Breakpoint 1, handoff.hip")
}

func TestFaultIsShownOnce(t *testing.T) {
	// The GPU's half of the fault comes after the debugger has given up waiting for it.
	m := newMachine(t, "gfx942", func(o *sim.Options) { o.Driver.InterruptGap = 1200 * time.Millisecond })
	s := m.session("gpudbg run -- sh -c 'echo pid $$; exec gpusim app use-after-free'")
	s.do("run")
	m.awaitTrace("raise page fault")
	// A real program takes its time to die, as it writes a core.
	pid, _ := strconv.Atoi(s.await(`pid (\d+)`))
	m.ok(syscall.Kill(pid, syscall.SIGSTOP))
	for _, thread := range procfs.PID(pid).Threads() {
		m.awaitState(int(thread), "tT")
	}
	s.do("continue for 200ms")
	m.ok(syscall.Kill(pid, syscall.SIGCONT))
	s.do("continue")
	m.count(s.Output.String(), "GPU fault", 1)
	s.await("ended by SIGABRT")
}

func TestAStepDoesNotPassAFaultOn(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	s := m.session("gpudbg run -- gpusim app trap -O0")
	s.do("break split workgroup 0", "run")
	healthy := s.await(`\[Wave (\d+) `)
	// The faulting wave runs during these steps, unless it has faulted already.
	for !strings.Contains(s.Output.String(), "GPU fault") {
		s.do("stepi")
	}
	s.do("wave "+healthy, "stepi 3")
	m.match(s.Output.String(), `single_step\][^[]*$`)
	s.do("continue")
	s.await("ended by SIGABRT")
}

func TestEndAtThePrompt(t *testing.T) {
	for _, command := range []string{"continue", "stepi"} {
		m := newMachine(t, "gfx942", nil)
		s := m.session("gpudbg run -- sh -c 'echo pid $$; exec gpusim app saxpy'")
		s.do("break saxpy", "run")
		pid, _ := strconv.Atoi(s.await(`pid (\d+)`))
		m.ok(syscall.Kill(pid, syscall.SIGKILL))
		for _, err := procfs.PID(pid).Status(); err == nil; _, err = procfs.PID(pid).Status() {
			time.Sleep(time.Millisecond)
		}
		s.do(command)
		m.match(s.Output.String(), `done 1\n\[The program was ended by SIGKILL\]`)
	}
}

func TestAChildIsNotDebugged(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	m.inOrder(m.run(m.debugLine("run", "-- sh -c 'gpusim app saxpy; true'", "break saxpy", "run")), "results are right", "children are not debugged")
}

func TestClosedOutputLeavesTheJobWhole(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	app := m.start("gpusim app saxpy --hold")
	app.await("waiting for a debugger")
	m.run(m.debugLine("attach", app.pid()+" | true", "break scale", "continue", "bt"))
	m.match(app.ends(0), "results are right")
}
