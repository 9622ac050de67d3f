package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/dev/testenv"
)

// everydayCauses gives the kind of cause for each kernel of the corpus.
var everydayCauses = map[string]string{
	"gridsync": "grid_barrier_count", "leak": "leaked_lock", "locked": "parked_lanes",
	"lookup": "bad_pointer", "reduce": "split_barrier", "rowscale": "wrapped_index",
}

// launchLine compiles a kernel of the corpus, and returns the command that runs it.
func (m *machine) launchLine(dir, level string) string {
	name := filepath.Base(dir)
	compile := exec.Command(testenv.Tool(m.T, "clang"), "-x", "hip", "--offload-device-only", "--offload-arch="+string(m.arch), "--no-gpu-bundle-output",
		"-nogpuinc", "-nogpulib", "-g", level, "-I", filepath.Dir(dir), "-o", m.path("k.co"), filepath.Join(dir, name+".hip"))
	if text, err := compile.CombinedOutput(); err != nil {
		m.Fatalf("%v\n%s", err, text)
	}
	return fmt.Sprintf("gpusim app --code k.co --kernel %s %s", name, testenv.Expected(m.T, dir).Launch)
}

type causeVerdict struct {
	Summary string
	Cause   struct{ Kind string }
	Hang    struct {
		Waiting bool `json:"all_waiting"`
	}
}

// snapshotOnceHung takes snapshots until two in a row say the same of waves that all wait.
// A job may end well instead, as when the last to take a lock is the one that leaks it. It is then run again.
func (m *machine) snapshotOnceHung(line string) (job program, dump string) {
	job = m.start(line)
	job.await("bytes at")
	var last causeVerdict
	for range 100 {
		snapshot := m.start("gpudbg snapshot -f -o hang.core " + job.pid())
		if status, _ := snapshot.Wait(); status != 0 {
			m.Log(&snapshot.Output)
			job.ends(0)
			job = m.start(line)
			job.await("bytes at")
			continue
		}
		now := decode[causeVerdict](m, "gpucore explain --json hang.core")
		if now.Hang.Waiting && now == last {
			return job, "hang.core"
		}
		last = now
	}
	m.Fatalf("it never hangs: %s", last.Summary)
	return job, ""
}

func TestEverydayKernelBugs(t *testing.T) {
	for _, dir := range testenv.Cases(t, "kernels") {
		for n := range 2 * len(gpus) {
			arch, level := gpus[n/2], []string{"-O0", "-O3"}[n%2]
			t.Run(filepath.Base(dir)+level+"/"+string(arch), func(t *testing.T) {
				t.Parallel()
				m, want := newMachine(t, arch, nil), testenv.Expected(t, dir)
				m.env = append(m.env, "HSA_ENABLE_DEBUG=1") // or gfx90a does not tell the workgroups apart
				var dump string
				if line := m.launchLine(dir, level); want.Ends == "hang" {
					_, dump = m.snapshotOnceHung(line)
				} else {
					m.start("gpudbg watch -o dumps -- " + line).ends(aborted)
					dump = m.dumps(1)[0]
				}
				text := m.run("gpucore explain " + dump)
				want.Check(t, text)
				got := decode[causeVerdict](m, "gpucore explain --json "+dump).Cause.Kind
				// Optimised, the list walk has no location for its pointer, so the verdict may only suggest it.
				if suggested := got == "" && regexp.MustCompile("Check `n` for null").MatchString(text); got != everydayCauses[filepath.Base(dir)] && !suggested {
					t.Errorf("the cause is %q:\n%s", got, text)
				}
			})
		}
	}
}

func TestSampleSeesThroughBackOff(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	job, _ := m.snapshotOnceHung(m.launchLine(testenv.Corpus(t, "kernels", "leak"), "-O3"))
	got := decode[sample.Profile](m, "gpudbg sample --json -n 40 --rate 200 "+job.pid())
	if states := statesOf(got); states[sample.Stuck] == 0 || states[sample.Slow] > 0 {
		t.Errorf("the profile is %+v", got)
	}
}
