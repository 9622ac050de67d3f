package hardware

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpudbg/internal/dev/testenv"
)

func TestJobs(t *testing.T) {
	t.Parallel()
	workspace(t, *programs)
	ours, _ := filepath.Glob(*programs + "/*/expect.json")
	others, _ := filepath.Glob(*corpus + "/*/expect.json")
	for _, path := range slices.Concat(others, ours) {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			checkJob(t, workspace(t, filepath.Dir(path)))
		})
	}
}

func checkJob(t *testing.T, dir string) {
	var how struct {
		Run          []string
		Ends, Prints string
	}
	if err := json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "expect.json")), &how); err != nil {
		t.Fatal(err)
	}
	argv := []string{"gpudbg", "watch", "-o", "d"}
	if how.Ends == "hang" {
		argv = append(argv, "--hang-after", "3s", "--end-job")
	}
	output, status := start(t, dir, slices.Concat(argv, []string{"--"}, how.Run)...).finish()
	if output += fmt.Sprintln("status", status); status != 0 && status != 1 {
		t.Errorf("the job ended with status %d:\n%s", status, output)
	}
	keepResults(t, dir, output)
	match(t, output, how.Prints)
	if strings.Contains(output, "no error") {
		t.Errorf("the program was told that all went well:\n%s", output)
	}
	dumps, _ := filepath.Glob(dir + "/d/*")
	if len(dumps) != 1 {
		t.Fatalf("the dumps are %q, after:\n%s", dumps, output)
	}
	if info, _ := os.Stat(dumps[0]); info.Size() > 2<<20 || info.Mode().Perm() != 0o600 {
		t.Errorf("the dump takes %d bytes, with mode %v", info.Size(), info.Mode())
	}
	checkStacks(t, run(t, dir, "sh", "-c", `gpucore explain --json "$0" 2>/dev/null`, dumps[0]), strings.Contains(strings.Join(how.Run, " "), ".py"))
	verdict := run(t, dir, "sh", "-c", `gpucore explain "$0" 2>/dev/null`, dumps[0])
	testenv.Expected(t, dir).Check(t, verdict)
	if headline, _, _ := strings.Cut(verdict, "\nConfidence"); !strings.Contains(output, headline) {
		t.Errorf("the dump says\n%s\nbut watch said\n%s", headline, output)
	}
	if _, err := exec.LookPath("cuda-gdb"); err == nil {
		match(t, run(t, dir, "cuda-gdb", "-nx", "-batch", "-ex", "target cudacore "+dumps[0], "-ex", "info cuda devices"), `sm_\d+`)
	}
}

func checkStacks(t *testing.T, document string, python bool) {
	type thread struct {
		Stack []struct{ Language, Function string }
	}
	var verdict struct {
		Launch  thread
		Threads []thread `json:"host_threads"`
	}
	if err := json.Unmarshal([]byte(document), &verdict); err != nil || len(verdict.Threads) == 0 {
		t.Fatalf("no host threads (%v) in %s", err, document)
	}
	for name, thread := range map[string]thread{"launch": verdict.Launch, "main thread": verdict.Threads[0]} {
		if !slices.ContainsFunc(thread.Stack, func(f struct{ Language, Function string }) bool {
			return python && f.Language == "python" || !python && f.Function == "main"
		}) {
			t.Errorf("the stack of the %s is %v", name, thread.Stack)
		}
	}
}

// Whenever the watcher dies, a healthy job ends well, and one that faults does not.
func TestKilledWatcher(t *testing.T) {
	t.Parallel()
	for name, wrong := range map[string]string{"busy": "wrong", "last_wild": "no error"} {
		dir := compile(t, name)
		for i := range 8 {
			t.Run(fmt.Sprint(name, i), func(t *testing.T) {
				t.Parallel()
				j := start(t, dir, "gpudbg", "watch", "-o", "d", "--", "sh", "-c", "echo began; ./app 150; echo status $?")
				j.await("began")
				if name == "last_wild" && i%2 == 0 {
					j.await("Starting GPU coredump")
				} else {
					time.Sleep(rand.N(2 * time.Second))
				}
				time.Sleep(rand.N(60 * time.Millisecond))
				_ = j.cmd.Process.Kill()
				if output, _ := j.finish(); strings.Contains(output, wrong) || !strings.Contains(output, "status ") || strings.Contains(output, "status 0") != (name == "busy") {
					t.Error(output)
				}
				dumps, _ := filepath.Glob(dir + "/d/*")
				for _, dump := range dumps {
					match(t, run(t, dir, "gpucore", "explain", dump), "Memory fault in mark")
				}
			})
		}
	}
}

func TestVerdictWithoutRoomForTheDump(t *testing.T) {
	t.Parallel()
	dir := compile(t, "last_wild")
	output, _ := start(t, dir, "gpudbg", "watch", "-o", "d", "--", "sh", "-c", "rmdir d; touch d; exec ./app").finish()
	match(t, output, "(?s)Memory fault in mark.*the dump is lost.*status: an illegal")
}

func TestFaultIsNotHiddenWithoutTheRecord(t *testing.T) {
	t.Parallel()
	dir := compile(t, "last_wild")
	output, status := start(t, dir, "gpudbg", "watch", "-o", "d", "--no-record", "--", "./app").finish()
	if match(t, output, "(?s)Memory fault in mark.*--no-record.*status: an illegal"); status != 1 {
		t.Errorf("it ended with %d", status)
	}
}

func TestBusyJobSurvivesSnapshots(t *testing.T) {
	t.Parallel()
	dir := compile(t, "busy")
	j := start(t, dir, "gpudbg", "watch", "-o", "d", "--hang-after", "10s", "--end-job", "--", "./app", "100000")
	pid := j.await(`working as (\d+)`)[1]
	match(t, run(t, dir, "gpudbg", "ps"), pid+` .*\./app 100000`)
	for range 3 {
		match(t, run(t, dir, "gpudbg", "snapshot", "-f", "-o", "now.core", pid), "the job goes on")
	}
	run(t, dir, "touch", "stop")
	output, status := j.finish()
	if match(t, output, "the result is right"); status != 0 {
		t.Errorf("it ended with %d", status)
	}
}

func TestLongQueueIsNoHang(t *testing.T) {
	t.Parallel()
	dir := compile(t, "busy")
	match(t, run(t, dir, "gpudbg", "watch", "-o", "d", "--hang-after", "1s", "--end-job", "--", "./app", "300", "all"), "^working as \\d+\\nthe result is right\\n$")
}

// PyTorch asks whether work is done, and then the job leaves the GPU alone, as for a checkpoint.
func TestPauseIsNoHang(t *testing.T) {
	t.Parallel()
	const script = "import time, torch\nx, done = torch.ones(8192, 8192, device='cuda'), torch.cuda.Event()\nfor _ in range(50): x @ x\ndone.record()\n" +
		"while not done.query(): pass\nend = time.time() + 5\nwhile time.time() < end: done.query()\nprint(x.sum().item())"
	match(t, run(t, workspace(t, *programs), "gpudbg", "watch", "-o", "d", "--hang-after", "1s", "--end-job", "--", "python3", "-c", script), `^67108864.0\n$`)
}

func TestHangIsNotEndedUnasked(t *testing.T) {
	t.Parallel()
	dir := compile(t, "spin")
	j := start(t, dir, "gpudbg", "watch", "-o", "d", "--hang-after", "2s", "--", "./app")
	pid := j.await(`no progress .* in process (\d+)`)[1]
	j.await("gpudbg: wrote")
	last := run(t, dir, "gpudbg", "snapshot", "--end-job", "-o", "last.core", pid)
	output, _ := j.finish()
	keepResults(t, dir, output+last)
	match(t, strings.Join(strings.Fields(output), " "), `await_flag at spin\.cu:10`)
	match(t, last, "await_flag.*holds 41")
}

func TestEveryAssertionGetsItsDump(t *testing.T) {
	t.Parallel()
	dir := compile(t, "divided")
	output, _ := start(t, dir, "gpudbg", "watch", "-o", "d", "--", "sh", "-c", "for i in 1 2 3 4 5 6; do ./app >/dev/null 2>&1; done").finish()
	if strings.Count(output, "Assertion failed in check") != 6 {
		t.Error(output)
	}
}

// They preempt each other, which changes the driver's memory as progress does. The driver may lose a request.
func TestHangsOnASharedGPU(t *testing.T) {
	t.Parallel()
	dir := compile(t, "laden")
	output, _ := start(t, dir, "gpudbg", "watch", "-o", "d", "--hang-after", "2s", "--end-job", "--", "sh", "-c", "for i in 1 2 3 4 5 6; do ./app 0 2 spin & done; wait").finish()
	lost := strings.Count(output, "did not begin its dump")
	if match(t, output, "no progress"); lost > 1 || strings.Count(output, "seems to hang")+lost != 6 || strings.Count(output, "gpudbg: wrote") != 6 {
		t.Error(output)
	}
	t.Logf("the driver lost %d requests", lost)
}

func TestProfilerBesideTheRecorder(t *testing.T) {
	t.Parallel()
	dir := workspace(t, filepath.Join(*programs, "profiled"))
	output, status := start(t, dir, "gpudbg", "watch", "-o", "d", "--", "python3", "profiled.py").finish()
	keepResults(t, dir, output)
	if match(t, output, "(?s)kernels seen: 20.*Assertion.*no dumps once a profiler.*profiled.py:10.*Host now"); status == 0 {
		t.Errorf("it ended with %d", status)
	}
}

func TestProfiledJobThatOnlyWaitsGoesOn(t *testing.T) {
	t.Parallel()
	dir := workspace(t, filepath.Join(*programs, "profiled"))
	match(t, run(t, dir, "gpudbg", "watch", "-o", "d", "--", "python3", "patient.py"), "done")
}

func TestLevelFullKeepsBuffers(t *testing.T) {
	t.Parallel()
	dir := compile(t, "counted")
	output, _ := start(t, dir, "gpudbg", "watch", "-o", "d", "--level", "full", "--", "./app").finish()
	match(t, output, `(?s)counted.cu:15.*wrote \S+ \(\d+\.\d MiB\)`)
}

func TestSelftest(t *testing.T) {
	t.Parallel()
	dir := compile(t, "busy")
	match(t, run(t, dir, "gpudbg", "selftest", "--", "./app", "300"), "(?s)guards its waits.*All checks passed")
}

// Its pages come by faults of the GPU, which no wait may be held for.
func TestManagedMemoryIsNoFault(t *testing.T) {
	t.Parallel()
	dir := compile(t, "managed")
	match(t, run(t, dir, "gpudbg", "watch", "-o", "d", "--", "./app"), "^the result is right\n$")
}
