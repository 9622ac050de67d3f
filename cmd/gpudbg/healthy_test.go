package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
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

func TestHealthyProgramsRunUnchanged(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		for _, app := range []string{"reduce --repeat 3", "debugtrap --rounds 20", "debugtrap -O0"} {
			output := m.run("gpudbg watch -o dumps -- gpusim app " + app)
			m.match(output, `^(\w+: \d+ bytes at \w+\n|results are right.*\n)+$`)
		}
		job := m.start("gpusim app --hold debugtrap")
		job.await("waiting for a debugger")
		m.run("gpudbg watch -o dumps --pid " + job.pid())
		m.match(job.ends(0), "results are right")
		m.dumps(0)
	})
}

func TestInputFilesAndStatusPassThrough(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("job", "cat; echo \"$1|$0\"; echo err >&2; echo three >&3; ls /proc/$$/fd >fds; env >env; exit 7")
	m.write("in", "typed\n")
	m.start(`sh ./job 'a b' <in >out 3>third`).ends(7)
	read := func() (all []string) {
		for _, name := range []string{"out", "third", "fds", "env"} {
			text, err := os.ReadFile(m.path(name))
			m.ok(err)
			all = append(all, string(text))
		}
		return all
	}
	alone := strings.Join(read(), "")
	for flag, added := range map[string]string{"--no-record": "^$", "": "(?m)^(GPUDBG_RECORD|LD_PRELOAD)=.*\n"} {
		stderr := m.start(`gpudbg watch -o dumps ` + flag + ` ./job 'a b' <in >out 3>third`).ends(7)
		watched := regexp.MustCompile(added).ReplaceAllString(strings.Join(read(), ""), "")
		if !slices.Equal(slices.Sorted(strings.Lines(watched)), slices.Sorted(strings.Lines(alone))) || stderr != "err\n" {
			t.Errorf("watched, it wrote:\n%s%s\nand alone:\n%s", watched, stderr, alone)
		}
	}
	m.start(`gpudbg watch -o dumps -- sh -c 'kill -SEGV $$'`).ends(-int(syscall.SIGSEGV))
	m.start(`gpudbg watch -o dumps -- sh -c 'kill -KILL $$'`).ends(-int(syscall.SIGKILL))
}

// signalJob says which signals it gets, and exits at SIGTERM.
const signalJob = `
	for s in USR1 USR2 HUP INT; do trap "echo got $s" $s; done
	trap 'exit 9' TERM
	mkfifo never; exec 3<>never
	echo ready $$
	while :; do read line <&3; done`

func TestEachSignalReachesTheJobOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("job", signalJob)
	listener := m.start("gpudbg watch -o dumps -- ./job")
	listener.await("ready")
	listener.signal(syscall.SIGUSR1)
	listener.await("got USR1")
	listener.signal(syscall.SIGUSR1)
	listener.await("(?s)got USR1.*got USR1")
	// As Ctrl-C does.
	m.ok(syscall.Kill(-listener.PID, syscall.SIGINT))
	listener.await("got INT")
	// A second copy would come before this one.
	listener.signal(syscall.SIGUSR2)
	listener.await("got USR2")
	listener.signal(syscall.SIGTERM)
	output := listener.ends(9)
	m.count(output, "got USR1", 2)
	m.count(output, "got INT", 1)
}

func TestASignalThatIsWaitedForComesOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("job.py", `import os, signal
wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(got.name, flush=True)
    if got == signal.SIGUSR1:
        os.setpgid(0, 0)
        print("left", flush=True)
`)
	listener := m.start("gpudbg watch -o dumps -- " + testenv.Tool(t, "python3") + " job.py")
	listener.await("ready")
	m.ok(syscall.Kill(-listener.PID, syscall.SIGINT))
	listener.await("SIGINT")
	listener.signal(syscall.SIGUSR1)
	listener.await("left")
	// The job has left the group, so now it needs this passed on.
	m.ok(syscall.Kill(-listener.PID, syscall.SIGUSR2))
	m.match(listener.ends(0), "^ready\nSIGINT\nSIGUSR1\nleft\n$")
}

func TestNohupHolds(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.match(m.run(`nohup gpudbg watch -o dumps -- sh -c 'kill -HUP 0; echo alive'`), "alive")
}

func (m *machine) eventually(what string, holds func() bool) {
	m.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.Fatalf("it never came true that %s", what)
		}
	}
}

func (p program) sleeps() bool {
	return !slices.ContainsFunc(procfs.PID(p.PID).Threads(), func(thread procfs.PID) bool {
		status, _ := thread.Status()
		return status.State != 'S'
	})
}

func (m *machine) awaitState(pid int, states string) {
	m.Helper()
	m.eventually(fmt.Sprintf("process %d has a state of %q", pid, states), func() bool {
		status, _ := procfs.PID(pid).Status()
		return strings.IndexByte(states, status.State) >= 0
	})
}

func TestJobControl(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("job", signalJob)
	listener := m.start("gpudbg watch -o dumps -- ./job")
	job, _ := strconv.Atoi(listener.await(`ready (\d+)\n`))
	m.ok(syscall.Kill(-listener.PID, syscall.SIGTSTP))
	m.awaitState(listener.PID, "T")
	m.ok(syscall.Kill(job, syscall.SIGUSR2))
	if status, _ := procfs.PID(job).Status(); status.State != 't' || !status.Pending(syscall.SIGUSR2) {
		t.Errorf("the job is not stopped: %+v", status)
	}
	m.count(listener.Output.String(), "got USR2", 0)
	m.ok(syscall.Kill(-listener.PID, syscall.SIGCONT))
	listener.await("got USR2")
	listener.signal(syscall.SIGTERM)
	listener.ends(9)
}

func TestDetachesOnASignal(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		job := m.start("gpusim app debugtrap --rounds 50 --until stop")
		job.await("bytes at")
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
			listener := m.start("gpudbg watch -o dumps --pid " + job.pid())
			listener.await("watching")
			m.ok(m.rig.Trace.AwaitMore("RESUME_QUEUES", 2))
			listener.signal(s)
			m.match(listener.ends(0), `^gpudbg: watching.*\n$`)
		}
		m.write("stop", "")
		job.ends(0)
		m.dumps(0)
	})
}

func TestIdleListenerMakesNoDriverCall(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.start("gpudbg watch -o dumps -- gpusim app hang").await("ready: ")
	calls := func() int { return len(regexp.MustCompile(" call ").FindAllString(m.rig.Trace.String(), -1)) }
	// The last call of the handshake may still be to come.
	for range 5 {
		before := calls()
		if time.Sleep(700 * time.Millisecond); calls() == before {
			return
		}
	}
	t.Errorf("it keeps calling:\n%s", &m.rig.Trace)
}

func TestWorkersOutliveTheListener(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	listener := m.start(`gpudbg watch -o dumps -- sh -c 'gpusim app debugtrap --until stop & until [ -e leave ]; do sleep 0.05; done'`)
	listener.await("results are right")
	m.write("leave", "")
	<-listener.Exited()
	m.write("stop", "")
	m.match(listener.ends(0), `^(\w+: \d+ bytes at \w+\n|results are right.*\n)+$`)
}

func TestOldFirmwareIsRefusedBeforeTheProgramRuns(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx90a", func(o *sim.Options) { o.Driver.Agents[0].Capability &^= kfd.CapabilityDebugFirmware })
	m.match(m.start("gpudbg watch -o dumps -- echo ran").ends(1), `^gpudbg: the firmware of GPU \d+ \(gfx90a, version \d+\) is too old.*update.*\n$`)
}
