package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpudbg/internal/sim"
)

// rescue may find that the process has ended by itself.
func (m *machine) rescue(pid string) string {
	m.Helper()
	rescuer := m.start("gpudbg rescue " + pid)
	status, err := rescuer.Wait()
	if m.ok(err); status != 0 {
		m.match(rescuer.Output.String(), "^gpudbg: process "+pid+": no such process\n$")
	}
	return rescuer.Output.String()
}

// freezeThenKill stops the listener, lets the job run into it, and kills it.
func (m *machine) freezeThenKill(listener program, release func(), trace string) {
	m.forgiving = true
	listener.signal(syscall.SIGSTOP)
	m.awaitState(listener.PID, "T")
	release()
	m.awaitTrace(trace)
	listener.signal(syscall.SIGKILL)
}

func TestRescueDeliversAFault(t *testing.T) {
	for _, b := range some(bugs, 4) {
		t.Run(b.sample, func(t *testing.T) {
			onEachGPU(t, func(m *machine) {
				job := m.start("gpusim app --hold " + b.sample)
				job.await("waiting for a debugger")
				listener := m.start("gpudbg watch --no-follow -o dumps --pid " + job.pid())
				m.awaitTrace("RESUME_QUEUES")
				m.freezeThenKill(listener, func() {}, map[string]string{
					"memory_violation": "raise page fault", "aperture_violation": "raise aperture", "abort": "raise abort", "illegal_instruction": "raise illegal",
				}[b.fault])
				m.match(m.rescue(job.pid()), "delivered its GPU fault")
				m.match(job.ends(aborted), b.death)
			})
		})
	}
}

func TestRescueDeliversAFaultThatNoWaveShows(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", func(o *sim.Options) { o.Driver.InterruptGap = 0 })
	m.forgiving = true
	// The listener blocks on printing the verdict, as nobody reads its full pipe.
	m.run("mkfifo full")
	listener := m.start(`sh -c 'exec 3<>full; dd if=/dev/zero of=full bs=4096 oflag=nonblock 2>/dev/null; ` +
		`exec gpudbg watch -o dumps -- sh -c "exec >&2; echo pid \$\$; exec gpusim app bad-packet" >&3'`)
	pid := listener.await(`pid (\d+)\n`)
	listener.await("GPU fault")
	listener.signal(syscall.SIGKILL)
	<-listener.Exited()
	m.match(m.run("gpudbg ps"), pid+" .*needs rescue")
	m.match(m.rescue(pid), `delivered its GPU fault \(packet with a bad group segment size\)`)
	m.match(listener.ends(-int(syscall.SIGKILL)), "INVALID_ALLOCATION")
}

func TestRescueReleasesWaves(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		job := m.start("gpusim app --hold debugtrap --rounds 1")
		job.await("waiting for a debugger")
		listener := m.start("gpudbg watch --no-follow -o dumps --pid " + job.pid())
		m.awaitTrace("RESUME_QUEUES")
		m.freezeThenKill(listener, func() {}, "raise trap")
		m.match(m.rescue(job.pid()), "released [1-4] wave")
		m.match(job.ends(0), "results are right")
	})
}

func TestRescueWakesTheRuntime(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	// Go's preemption signal would stop the job's main thread for the frozen listener.
	job := m.start("env GODEBUG=asyncpreemptoff=1 gpusim app saxpy --until stop")
	job.await("bytes at")
	listener := m.start("gpudbg watch --no-follow -o dumps --pid " + job.pid())
	m.awaitTrace("(?s)GET_QUEUE_SNAPSHOT.*EAGAIN")
	listener.await("watching")
	m.eventually("the listener is idle, and the job at work", func() bool {
		trace := m.rig.Trace.String()
		last, since, _ := strings.Cut(trace[strings.LastIndex(trace, " call "):], "\n")
		return strings.HasSuffix(last, "EAGAIN") && strings.Count(since, "raise new queue") > 1 && listener.sleeps()
	})
	m.freezeThenKill(listener, func() { m.write("stop", "") }, "raise runtime started or stopped")
	m.match(m.rescue(job.pid()), "woke the runtime")
	job.ends(0)
}

func TestRescueLeavesAHealthyProcessAlone(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx90a", nil)
	started, pid := m.startHang("")
	m.match(m.rescue(pid), "^process "+pid+": nothing to put right\n$")
	m.endHang(started, pid)
}

// TestKilledAtRandom kills the debugger at a random time, from microseconds to tens of
// milliseconds, after a random one of the driver's events: that is when there is something to lose.
func TestKilledAtRandom(t *testing.T) {
	const right = `^(\w+: \d+ bytes at \w+\n|results are right.*\n|pid \d+\n)+status 0\n$`
	jobs := []struct {
		app, end string
		events   int
	}{
		{"oob-store", `(?s)Memory access fault .* on address 0x\w+000\..*status 134\n$`, 4},
		{"debugtrap --rounds 8", right, 20},
		{"assert", `(?s)Device-side assertion.*status 134\n$`, 3},
		{"long --rounds 300 --repeat 2", right, 6},
		{"wild-pointer -O0", `(?s)APERTURE_VIOLATION.*status 134\n$`, 3},
	}
	var rounds []int
	for round := range 100 {
		rounds = append(rounds, round)
	}
	for _, round := range some(rounds, 11) {
		job := jobs[round%len(jobs)]
		t.Run(fmt.Sprint(round, "/", strings.Fields(job.app)[0]), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, gpus[round%2], nil)
			m.forgiving = true
			listener := m.start(`gpudbg watch -o dumps --hang-after 20ms -- sh -c 'exec >>job.log 2>&1; echo pid $$; gpusim app ` + job.app + `; echo status $?' 3>&1`)
			m.awaitTrace(`(?s)call ENABLE.*call ENABLE`)
			log, err := os.ReadFile(m.path("job.log"))
			m.ok(err)
			root := strings.Fields(string(log))[1]
			// Half of the kills come after the last event: a fault, or the end of the work.
			events := min(rand.IntN(2*job.events), job.events)
			for waiting := true; waiting && strings.Count(m.rig.Trace.String(), " raise ") < events; {
				select {
				case <-listener.Exited():
					waiting = false
				case <-time.After(200 * time.Microsecond):
				}
			}
			time.Sleep(rand.N(10 * time.Microsecond << rand.IntN(12)))
			_ = syscall.Kill(listener.PID, syscall.SIGKILL) // It may have ended.
			t.Log(m.rescue(root))
			if _, err := listener.Wait(); err != nil {
				t.Fatalf("%v\n%s", err, &m.rig.Trace)
			}
			if log := m.run("cat job.log"); !regexp.MustCompile(job.end).MatchString(log) {
				t.Fatalf("the job printed:\n%s\nThe driver saw:\n%s", log, &m.rig.Trace)
			}
		})
	}
}
