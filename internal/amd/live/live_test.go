package live

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/dev/rig"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/sim"
	"gpudbg/trap"
	"gpudbg/wave"
)

var gpusim = flag.String("gpusim", "", "the test is running under this simulator")

// simulated runs the calling test again in a process that sees a simulated driver, on each
// GPU. There, it starts the sample and calls test with the queues suspended.
func simulated(t *testing.T, test func(*job), app ...string) {
	if *gpusim != "" {
		t.Setenv(undo.DirVariable, t.TempDir()+"/state")
		test(startJob(t, app))
		return
	}
	t.Parallel()
	for _, arch := range []wave.Arch{"gfx942", "gfx90a"} {
		m, err := rig.New(arch, nil)
		if errors.Is(err, sim.ErrUnavailable) {
			testenv.Missing(t, "a kernel on which the simulator runs: "+err.Error())
		} else if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		inner, err := m.Start(exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=100s", "-gpusim="+testenv.Program(t, "gpusim")))
		if err != nil {
			t.Fatal(err)
		}
		if status, err := inner.Wait(); err != nil || status != 0 {
			t.Errorf("on %s: %v\n%s%s", arch, err, &inner.Output, &m.Mistakes)
		}
	}
}

type job struct {
	*testing.T
	*Visitor
	output rig.Log
	ended  chan error
}

func startJob(t *testing.T, app []string) *job {
	j := &job{T: t, ended: make(chan error, 1)}
	// The shell keeps the program from being the child of its tracer's process.
	cmd := exec.Command("sh", append([]string{"-c", `"$0" app "$@" ; exit $?`, *gpusim}, app...)...)
	cmd.Stdout, cmd.Stderr = &j.output, &j.output
	j.ok(cmd.Start())
	go func() { j.ended <- cmd.Wait() }()
	if slices.Contains(app, "--hold") {
		_, err := j.output.Await("waiting for a debugger")
		j.ok(err)
	}
	var known []kfd.Process
	var err error
	for ; len(known) == 0; time.Sleep(5 * time.Millisecond) {
		known, err = kfd.Processes()
		j.ok(err)
	}
	j.Visitor, err = Visit(procfs.PID(known[0].PID), Options{})
	j.ok(err)
	j.pollUntil(j.RuntimeUp)
	j.ok(j.Suspend())
	return j
}

func (j *job) ok(err error) {
	if err != nil {
		j.Helper()
		j.Fatalf("%v\n%s", err, &j.output)
	}
}

func (j *job) pollUntil(done func() bool) {
	for j.ok(j.Poll()); !done(); j.ok(j.Poll()) {
		<-j.Ready()
	}
}

func (j *job) waves() []*wave.Wave {
	snapshot, err := j.Snapshot()
	j.ok(err)
	return snapshot.Waves
}

// runUntil lets the queues run in stretches that outlast the simulator's hold.
func (j *job) runUntil(done func([]*wave.Wave) bool) {
	j.Helper()
	for range 100 {
		j.ok(j.Resume())
		time.Sleep(400 * time.Millisecond)
		if j.ok(j.Suspend()); done(j.waves()) {
			return
		}
	}
	j.Fatal("the waves never got there")
}

func (j *job) wantRightResults() {
	j.Helper()
	if err := <-j.ended; err != nil || !strings.Contains(j.output.String(), "results are right") {
		j.Errorf("%v, after:\n%s", err, &j.output)
	}
}

// die leaves the process as a killed debugger does, and has it rescued.
func (j *job) die() Repairs {
	j.ok(j.Driver.Disable())
	j.Close()
	rescuer, err := Visit(j.PID, Options{})
	j.ok(err)
	defer rescuer.Close()
	j.ok(rescuer.Leave())
	return rescuer.Repairs()
}

// byRegister names each new wave by the ids that it was launched with.
func (j *job) byRegister() map[wave.ID]string {
	values := map[wave.ID]string{}
	for _, w := range j.waves() {
		registers, err := w.Registers()
		j.ok(err)
		values[w.ID] = fmt.Sprint(registers.Vector[0].Lanes[0], registers.Scalar)
	}
	return values
}

func TestIDsStayAndSnapshotsExpire(t *testing.T) {
	simulated(t, func(j *job) {
		first, before := j.waves(), j.byRegister()
		for _, w := range first {
			j.ok(j.StopWave(w))
		}
		for range 3 {
			j.runUntil(func([]*wave.Wave) bool { return true })
			if now := j.byRegister(); len(now) != 16 || !maps.Equal(now, before) {
				j.Fatalf("the waves are %v, and were %v", now, before)
			}
		}
		_, err := first[0].Registers()
		if editErr := j.ResumeWave(first[0]); !errors.Is(err, wave.ErrExpired) || !errors.Is(editErr, wave.ErrExpired) {
			j.Errorf("an old snapshot gives %v and %v", err, editErr)
		}
		j.ok(j.Leave())
		j.wantRightResults()
	}, "reduce", "--hold")
}

func TestOneWaveStaysWhileOthersFinish(t *testing.T) {
	simulated(t, func(j *job) {
		held := j.waves()[1]
		j.ok(j.StopWave(held))
		j.runUntil(func(waves []*wave.Wave) bool { return len(waves) == 1 })
		if w := j.waves()[0]; w.ID != held.ID || w.PC != held.PC || w.Stop == nil {
			j.Errorf("the wave is %+v, and was %+v", w, held)
		}
		j.ok(j.ResumeWave(j.waves()[0]))
		j.ok(j.Leave())
		j.wantRightResults()
	}, "saxpy", "--hold")
}

// breakAtEntry returns once every wave has hit a breakpoint in place of the first instruction.
func (j *job) breakAtEntry() wave.Address {
	w := j.waves()[0]
	j.ok(j.Patch(w.PC, amdgpu.RecordOf(w).TrapInstruction(trap.Breakpoint)))
	original := make([]byte, 4)
	_, err := j.Memory().ReadAt(original, w.PC)
	if j.ok(err); !slices.Equal(original, j.Patches()[0].Original) {
		j.Errorf("the patch shows in memory: %x", original)
	}
	j.runUntil(func(waves []*wave.Wave) bool {
		return !slices.ContainsFunc(waves, func(w *wave.Wave) bool { return w.Reasons() != wave.StopBreakpoint })
	})
	return w.PC
}

func TestDetachTakesBreakpointsBack(t *testing.T) {
	simulated(t, func(j *job) {
		j.breakAtEntry()
		j.ok(j.Leave())
		j.wantRightResults()
	}, "digits", "--hold")
}

func TestRescueTakesEverythingBack(t *testing.T) {
	simulated(t, func(j *job) {
		entry := j.breakAtEntry()
		rDebug, err := amdgpu.ReadRDebug(j.Memory(), j.RDebug())
		j.ok(err)
		j.ok(j.Patch(rDebug.Breakpoint, []byte{0xcc}))

		// One wave is about to step, and one to execute a copy. Stopping them again keeps them from it.
		waves := j.waves()
		slots, err := j.DebugMemory(waves[0].Queue.ID)
		j.ok(err)
		j.ok(j.SetDisplaced([]undo.Displaced{{Original: entry, Copy: wave.RangeOf(slots.Start, 8)}}))
		for i, pc := range []wave.Address{entry, slots.Start} {
			stub, err := j.ParkStub(waves[i])
			j.ok(err)
			j.ok(j.EditWave(waves[i], func(abi trap.ABI, r *trap.Registers) {
				abi.Resume(r)
				abi.SetPC(r, pc)
				abi.Stop(r, stub)
				abi.Family.SetStep(r, true)
			}))
		}
		if got := j.die(); got != (Repairs{Released: 4, Restored: 2}) {
			j.Errorf("the rescue %v", got)
		}
		j.wantRightResults()
	}, "digits", "--hold")
}

func TestRescueReleasesWavesHaltedAtLaunch(t *testing.T) {
	simulated(t, func(j *job) {
		first := j.waves()[0].ID
		j.ok(j.SetLaunchMode(kfd.LaunchHalted))
		j.runUntil(func(waves []*wave.Wave) bool { return len(waves) == 4 && waves[0].ID > first+3 && waves[0].Halted })
		if got := j.die(); got.Released != 4 {
			j.Errorf("the rescue %v", got)
		}
		j.wantRightResults()
	}, "saxpy", "--repeat", "2", "--hold")
}

// Host threads run on, so a queue can be born while the others are suspended.
func TestDetachFindsAQueueNewerThanTheSuspension(t *testing.T) {
	suspended := t.TempDir() + "/suspended"
	simulated(t, func(j *job) {
		j.ok(os.WriteFile(suspended, nil, 0o600))
		j.pollUntil(func() bool { return j.Raised().Has(kfd.WaveTrap) })
		j.ok(j.Leave())
		j.wantRightResults()
	}, "debugtrap", "--after", suspended)
}
