package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

type hostVerdict struct {
	Vendor      string
	HostThreads []struct {
		Stack []struct{ Language, Function, File string }
	} `json:"host_threads"`
}

func (v hostVerdict) has(function string) bool {
	for _, thread := range v.HostThreads {
		for _, frame := range thread.Stack {
			if frame.Function == function && frame.Language == "python" && filepath.Base(frame.File) == "job.py" {
				return true
			}
		}
	}
	return false
}

const waitingJob = `import queue, subprocess, sys
def load(secret):
    print("loading", flush=True)
    queue.Queue().get()
child = subprocess.Popen(sys.argv[1:])
load("pass" + "word")
`

func TestSnapshotOfAJob(t *testing.T) {
	for name, prefix := range map[string]string{"alone": "", "watched": "gpudbg watch -o watched --"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, "gfx942", nil)
			m.write("job.py", waitingJob)
			started, pid := m.startHang(fmt.Sprintf("%s %s job.py env RANK=1", prefix, testenv.Tool(t, "python3")))
			started.await("loading")
			m.match(m.run("gpudbg snapshot --job -o dumps "+started.pid()), `(?s)wrote 2 dumps.*handoff`)
			for _, dump := range m.dumps(2) {
				v := decode[hostVerdict](m, "gpucore explain --json "+dump)
				if isRank := strings.Contains(dump, "rank1."+pid); len(v.HostThreads) == 0 || isRank != (v.Vendor == "amd") || v.has("load") == isRank {
					t.Errorf("%s has %+v", dump, v)
				}
				if strings.Contains(string(testenv.ReadFile(t, dump)), "password") {
					t.Errorf("%s has a value", dump)
				}
			}
			launcher := m.dumps(2)[slices.IndexFunc(m.dumps(2), func(path string) bool { return !strings.Contains(path, "rank1") })]
			m.run("gpucore shrink -o again.core " + launcher)
			m.match(m.run("gpucore explain again.core"), `The main thread is in queue.get at job.py:4`)
		})
	}
}

func TestSnapshotOfAJobNeedsNoDriver(t *testing.T) {
	t.Parallel()
	job, dir := exec.Command("sleep", "1000"), t.TempDir()
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = job.Process.Kill(), job.Wait() }()
	output, err := exec.Command(testenv.Program(t, "gpudbg"), "snapshot", "--job", "-o", dir, fmt.Sprint(job.Process.Pid)).CombinedOutput()
	if dumps, _ := filepath.Glob(dir + "/*.core"); err != nil || len(dumps) != 1 {
		t.Errorf("%v, %q:\n%s", err, dumps, output)
	}
}

// The host core is one that Linux writes, given beside a real NVIDIA dump.
func TestStacksFromAHostCore(t *testing.T) {
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); strings.ContainsAny(string(pattern), "|/") {
		testenv.Missing(t, "a kernel.core_pattern that writes to the working folder")
	}
	for version, python := range testenv.Pythons(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, "gfx942", nil)
			m.write("job.py", "import os, threading, time\nbegun = threading.Event()\ndef load():\n    begun.set(); time.sleep(99)\nthreading.Thread(target=load).start()\ndef step():\n    os.abort()\nbegun.wait()\nstep()\n")
			m.start(fmt.Sprintf(`sh -c 'ulimit -c unlimited; exec %s job.py'`, python)).ends(aborted)
			m.run("gpucore shrink -o mini.core core* " + testenv.Corpus(t, "cuda", "hang_barrier", "core.zst"))
			if v := decode[hostVerdict](m, "gpucore explain --json mini.core"); !v.has("step") || !v.has("load") {
				t.Errorf("the threads are %+v", v)
			}
		})
	}
}
