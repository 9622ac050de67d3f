package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/pprof/profile"

	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/watch/ps"
	"gpudbg/wave"
)

// startHang starts a command that runs the sample "hang", and returns that process once it hangs.
func (m *machine) startHang(prefix string) (started program, pid string) {
	started = m.start(prefix + ` sh -c 'echo pid $$; exec gpusim app hang'`)
	pid = started.await(`pid (\d+)\n`)
	started.await("ready: ")
	for range 200 {
		if p := decode[sample.Profile](m, "gpudbg sample --json -f -o wait.pprof -n 2 --rate 20 "+pid); p.WaveSamples == 2*m.waves(256) {
			return started, pid
		}
	}
	m.Fatal("it never hangs")
	return started, pid
}

// poke writes a byte into a buffer whose address a program has printed.
func (m *machine) poke(pid, buffer string, offset wave.Address, value byte) {
	var start wave.Address
	m.ok(start.UnmarshalText([]byte(buffer)))
	number, _ := strconv.Atoi(pid)
	memory, err := procfs.PID(number).OpenMemory()
	m.ok(err)
	defer memory.Close()
	m.ok(memory.WriteAt([]byte{value}, start+offset))
}

// endHang sets the flag that the sample waits for, and wants its results right.
func (m *machine) endHang(started program, pid string) string {
	m.poke(pid, started.await(`ready: \d+ bytes at (\w+)`), 2*4, 1)
	output := started.ends(0)
	m.match(output, "results are right")
	return output
}

func (m *machine) checkHang(dump string) {
	m.Helper()
	if got, line := m.explain(dump), sourceLine(m.T, "handoff.hip", "while (ready"); got.Fault != "none" || got.WaveCount != m.waves(256) || got.Line != line && got.Line != line+1 {
		m.Errorf("the verdict is %+v, want a hang of one workgroup in the loop at line %d", got, line)
	}
}

func TestSnapshotOfAHang(t *testing.T) {
	for name, prefix := range map[string]string{"alone": "", "watched": "gpudbg watch -o dumps --"} {
		t.Run(name, func(t *testing.T) {
			onEachGPU(t, func(m *machine) {
				started, pid := m.startHang(prefix)
				m.match(m.run("gpudbg snapshot -o hang.core "+pid), `^wrote hang.core \(.*\)\n.*handoff`)
				m.checkHang("hang.core")
				// This is the listener's own id, if there is one.
				m.run("gpudbg snapshot --level full -o - " + started.pid() + " >full.core")
				m.checkHang("full.core")
				m.match(m.start("gpudbg snapshot -o hang.core "+pid).ends(1), "exists")
				m.endHang(started, pid)
			})
		})
	}
}

func TestHangTimer(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	listener := m.start(`gpudbg watch -o dumps --hang-after 700ms -- sh -c 'echo pid $$; exec gpusim app hang'`)
	listener.await(`(?s)no progress for 700ms on queue \d+ .*wrote dumps/.*\.hang\.core`)
	m.ok(m.rig.Trace.AwaitMore("GET_QUEUE_SNAPSHOT", 12))
	m.count(m.rig.Trace.String(), "SUSPEND_QUEUES", 1)
	m.endHang(listener, listener.await(`pid (\d+)\n`))
	m.checkHang(m.dumps(1)[0])
}

// The rank that holds the others up has nothing on a GPU, so no queue of its own ever hangs.
func TestHangTimerLooksAtTheWholeJob(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("job", `mkfifo batches
RANK=1 cat batches & echo loader $!
RANK=0 gpusim app hang & echo pid $!
wait $!; status=$?
: >batches; wait; exit $status`)
	listener := m.start(`gpudbg watch -o dumps --hang-after 700ms -- sh job`)
	listener.await(`(?s)Rank 0 waits for its GPU .*; rank 1 is .*culprit +rank 1.*confidence +likely.*wrote dumps/\S*rank0\S*\.hang\.core`)
	m.endHang(listener, listener.await(`pid (\d+)\n`))
	if v := triageJob(t, m.path("dumps")); !slices.Equal(v.CulpritRanks, []int{1}) {
		t.Error(v.text)
	}
}

func TestSnapshotsLeaveResultsRight(t *testing.T) {
	for name, prefix := range map[string]string{"alone": "", "watched": "gpudbg watch -o dumps --"} {
		t.Run(name, func(t *testing.T) {
			onEachGPU(t, func(m *machine) {
				started := m.start(prefix + ` sh -c 'echo pid $$; exec gpusim app long --rounds 3000 --until stop'`)
				pid := started.await(`pid (\d+)\n`)
				started.await("bytes at")
				for left := len(some(make([]int, 200), 50)); left > 0; {
					m.run("gpudbg snapshot -f -o running.core " + pid)
					// Only those count that caught the kernel running.
					if got := m.explain("running.core"); got.Fault != "none" {
						m.Fatalf("the verdict is %+v", got)
					} else if got.WaveCount > 0 {
						left--
					}
				}
				m.write("stop", "")
				m.match(started.ends(0), "results are right")
			})
		})
	}
}

func statesOf(p sample.Profile) map[sample.State]int {
	states := map[sample.State]int{}
	for _, group := range p.Waves {
		states[group.State] += group.Count
	}
	return states
}

func TestSampleFindsStuckWaves(t *testing.T) {
	for name, prefix := range map[string]string{"alone": "", "watched": "gpudbg watch -o dumps --"} {
		t.Run(name, func(t *testing.T) {
			onEachGPU(t, func(m *machine) {
				started, pid := m.startHang(prefix)
				got := decode[sample.Profile](m, "gpudbg sample --json -n 30 --rate 200 -o hot.pprof "+pid)
				barrier, waves := sourceLine(m.T, "handoff.hip", "__syncthreads"), m.waves(256)
				if statesOf(got)[sample.Stuck] != waves || got.Lines[0].WaveSamples != (waves-1)*30 || got.Lines[0].Line.Value < barrier {
					m.Errorf("the profile is %+v", got)
				}
				written, err := profile.ParseData(testenv.ReadFile(m.T, m.path("hot.pprof")))
				m.ok(err)
				if hottest := written.Sample[0]; int(hottest.Value[0]) != (waves-1)*30 || hottest.Location[0].Line[0].Function.Name != "handoff" {
					m.Errorf("the pprof profile is:\n%v", written)
				}

				endless := m.start("gpudbg sample --rate 200 " + pid)
				m.ok(m.rig.Trace.AwaitMore("SUSPEND_QUEUES", 30))
				endless.signal(syscall.SIGINT)
				m.match(endless.ends(0), `(?s)Stuck: [48] waves.* (75\.0|87\.5)% .* handoff\.hip:\d+ .*wrote gpu\.\d+\.pprof`)
				m.endHang(started, pid)
			})
		})
	}
}

func TestSampleFindsSlowWaves(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		job := m.start("gpusim app long --rounds 100000000")
		job.await("bytes at")
		got := decode[sample.Profile](m, "gpudbg sample --json -n 40 --rate 100 "+job.pid())
		if states := statesOf(got); states[sample.Slow] == 0 || states[sample.Stuck] > 0 || filepath.Base(got.Lines[0].File.Value) != "mix.hip" {
			m.Errorf("the profile is %+v", got)
		}
	})
}

func TestSampleEndsWithTheProcess(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	job := m.start("gpusim app debugtrap --until stop")
	job.await("bytes at")
	sampler := m.start("gpudbg sample --rate 50 " + job.pid())
	m.ok(m.rig.Trace.AwaitMore("RESUME_QUEUES", 20))
	m.write("stop", "")
	job.ends(0)
	m.match(sampler.ends(0), "finished its GPU work")
}

func TestPS(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx90a", nil)
	listener := m.start(`gpudbg watch -o dumps -- sh -c 'echo pid $$; RANK=3 gpusim app hang; true'`)
	listener.await("ready: ")
	m.awaitTrace("raise new queue")
	list := decode[ps.List](m, "gpudbg ps --json").Processes
	if len(list) != 1 || list[0].Rank != wave.Known(3) || list[0].Debugger != wave.Known(listener.PID) || list[0].GPUs[0].Arch.Value != "gfx90a" || list[0].VRAMBytes.Value == 0 {
		t.Fatalf("the list is %+v", list)
	}
	worker := strconv.Itoa(list[0].PID)
	m.match(m.run("gpudbg ps"), `\n`+worker+` +\S+ +3 +1 +\d+ +\S+ \wiB +gpudbg\(`+listener.pid()+`\) +gpusim app hang\n$`)
	m.match(m.start("gpudbg snapshot -o x.core "+listener.await(`pid (\d+)\n`)).ends(1), "uses no GPU.*name one of its workers: "+worker)
}

func TestListenerServesOnlyItsOwnUser(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to be another user")
	}
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	started, pid := m.startHang("gpudbg watch -o dumps --")
	// The other user cannot reach the program in its folder, but can run an open file.
	binary, err := os.Open(filepath.Join(m.bin, "gpudbg"))
	m.ok(err)
	defer binary.Close()
	cmd := m.command("/proc/self/fd/3 snapshot -o - " + pid)
	cmd.Dir, cmd.ExtraFiles, cmd.SysProcAttr = "/", []*os.File{binary}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	m.match(m.startCommand(cmd).ends(1), `^gpudbg: the listener that holds the process belongs to user 0.*\n$`)
	if output := m.endHang(started, pid); slices.Contains(strings.Fields(output), "warning:") {
		t.Error(output)
	}
}
