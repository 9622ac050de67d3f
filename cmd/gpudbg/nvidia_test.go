package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/dev/rig"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/watch/ps"
)

// newStandIn returns a machine on which cudajob plays NVIDIA's driver, with an H100's dumps fault.raw and hang.raw.
func newStandIn(t *testing.T) *machine {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "gpucore")
	m := &machine{T: t, bin: filepath.Dir(testenv.Program(t, "gpudbg")), dir: t.TempDir(), rig: rig.Bare()}
	t.Cleanup(func() { m.ok(m.rig.Close()) })
	m.ok(os.Mkdir(m.path("tmp"), 0o700))
	m.ok(os.Symlink(testenv.Program(t, "cudajob"), m.path("nvidia-smi")))
	m.bin += ":" + m.dir
	m.env = []string{"TMPDIR=" + m.path("tmp"), "XDG_CACHE_HOME=" + m.path("cache")}
	testenv.Unpack(t, testenv.Fixture("cuda", "illegal_inline.core.zst"), m.dir, "fault.raw")
	testenv.Unpack(t, testenv.Fixture("cuda", "hang_barrier.core.zst"), m.dir, "hang.raw")
	return m
}

func (m *machine) leavesNothing() {
	m.Helper()
	if left, _ := filepath.Glob(m.path("tmp/*")); len(left) > 0 {
		m.Errorf("left behind: %q", left)
	}
}

func TestNVIDIAFault(t *testing.T) {
	m := newStandIn(t)
	output := m.start("gpudbg watch -o dumps -- env RANK=3 cudajob fault fault.raw").ends(1)
	m.match(output, `(?s)GPU fault \(memory violation\) in process \d+ \(cudajob, rank 3\)\nMemory fault in gather_rows.*gather.cu:7.*wrote dumps/`)
	m.match(output, "CUDA error: an illegal memory access")
	dump := m.dumps(1)[0]
	m.match(dump, `\.rank3\.\d+\.core$`)
	if got, want := m.explain(dump), m.explain("fault.raw"); got.FaultAddress != want.FaultAddress || got.Line != 7 {
		t.Errorf("the dump says %+v, and the driver's %+v", got, want)
	}
	m.leavesNothing()

	line := m.start("gpudbg watch -o more --json -- cudajob fault fault.raw").ends(1)
	m.match(line, `(?m)^\{.*"fault":"memory_violation".*"pid":\d+,"rank":null,"dump":"more/`)
}

func TestNVIDIAVariables(t *testing.T) {
	m := newStandIn(t)
	const flags = "CUDA_COREDUMP_GENERATION_FLAGS="
	for _, c := range []struct{ env, options, want string }{
		{"", "", flags + "skip_nonrelocated_elf_images,skip_global_memory,skip_constbank_memory,skip_abort\n"},
		{"", "--level args", flags + "skip_nonrelocated_elf_images,skip_abort\n"},
		{flags + "skip_local_memory", "", flags + "skip_local_memory\n"},
		{flags + "skip_global_memory", "", flags + "skip_global_memory,skip_constbank_memory\n"},
		{flags + "skip_global_memory", "--level full", "will keep no buffers"},
		{"CUDA_COREDUMP_PIPE=mine", "", "CUDA_COREDUMP_PIPE=mine\n"},
		{"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=0", "", "(?s)will get no verdict.*ON_EXCEPTION=0\n"},
		{"'CUDA_COREDUMP_FILE=| cat'", "", "no verdict: .*to a command"},
		{"CUDA_COREDUMP_FILE=nowhere/core.%p", "", "no verdict: .*nowhere, does not exist"},
		{"CUDA_DEVICE_WAITS_ON_EXCEPTION=1", "", "rules out NVIDIA's dumps"},
	} {
		m.match(m.run("env "+c.env+" gpudbg watch -o dumps "+c.options+" -- env"), c.want)
	}
}

func TestNVIDIAProgramChangesItsEnvironment(t *testing.T) {
	m := newStandIn(t)
	m.match(m.run("gpudbg watch -o dumps -- env LD_PRELOAD=libm.so.6 env"), `LD_PRELOAD=libm.so.6:\S+/recorder-`)
	m.match(m.start("gpudbg watch -o dumps -- env CUDA_COREDUMP_FILE=mine.%p cudajob fault fault.raw").ends(1), "Memory fault in gather_rows")
	m.leavesNothing()
}

func TestNVIDIAKeepsTheUsersFile(t *testing.T) {
	m := newStandIn(t)
	m.write("one name", "an earlier dump")
	for i, name := range []string{"mine.%h.%p.%t", "one name"} {
		output := m.start("env 'CUDA_COREDUMP_FILE=" + name + "' gpudbg watch -o dumps -- sh -c 'cudajob fault fault.raw; exit 5'").ends(5)
		m.count(output, "Memory fault in gather_rows", 1)
		m.match(output, `in process \d+ \(cudajob\)`)
		m.dumps(i + 1)
	}
	m.run("sh -c 'cmp mine.* fault.raw && cmp one?name fault.raw'")
	m.count(m.run("env 'CUDA_COREDUMP_FILE=one name' gpudbg watch -o dumps -- cudajob idle"), "fault", 0)
	twice := m.start("env CUDA_COREDUMP_FILE=same gpudbg watch -o twice -- sh -c 'cudajob fault fault.raw; until [ -e twice/*.core ]; do sleep 0.01; done; cudajob fault fault.raw'")
	m.count(twice.ends(1), "Memory fault in gather_rows", 2)
}

func TestNVIDIADumpOfAnUnwatchedProcessIsKept(t *testing.T) {
	m := newStandIn(t)
	job := m.start("gpudbg watch -o dumps --no-follow -- sh -c 'cudajob fault fault.raw; exit 5'")
	m.match(m.run(job.await("not watched: run `(.*)`")), "Memory fault in gather_rows")
	job.ends(5)

	m.write("late", "touch began; until [ -e go ]; do sleep 0.01; done; exec cudajob fault fault.raw")
	m.run("gpudbg watch -o dumps -- sh -c 'sh late >late.txt 2>&1 & until [ -e began ]; do sleep 0.01; done'")
	m.write("go", "")
	m.eventually("the job that outlived the watcher has its dump", func() bool {
		dumps, _ := filepath.Glob(m.path("tmp/*/dump.*"))
		return len(dumps) == 2
	})
}

func TestNVIDIARunningJob(t *testing.T) {
	m := newStandIn(t)
	plain := m.start("cudajob hang hang.raw")
	plain.await("launched")
	m.match(m.start("gpudbg watch -o dumps --pid "+plain.pid()).ends(1), "was not: start the job with `gpudbg watch")
	m.match(m.start("gpudbg snapshot --end-job -o x.core "+plain.pid()).ends(1), "runs on: .*started under `gpudbg watch`")
	m.match(m.run("gpudbg snapshot -o x.core "+plain.pid()), "no warps")

	const variables = "env CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1 CUDA_COREDUMP_GENERATION_FLAGS=skip_abort "
	job := m.start(variables + "cudajob -after go fault fault.raw")
	job.await("launched")
	listener := m.start("gpudbg watch -o dumps --pid " + job.pid())
	listener.await("watching")
	m.write("go", "")
	m.match(listener.ends(1), "Memory fault in gather_rows")

	job = m.start(variables + "cudajob hang hang.raw")
	job.await("launched")
	m.match(m.run("gpudbg snapshot --end-job -o y.core "+job.pid()), "(?s)has ended.*seems to hang")
	job.ends(1)

	// With one pipe for all, a request could end the wrong job.
	for range 2 {
		job = m.start(variables + "CUDA_COREDUMP_PIPE=" + m.path("pipe") + " cudajob hang hang.raw")
		job.await("launched")
	}
	m.match(m.start("gpudbg snapshot --end-job -o z.core "+job.pid()).ends(1), "might end another process")
}

func TestNVIDIADumpOutlastsTheLauncher(t *testing.T) {
	m := newStandIn(t)
	job := m.start("gpudbg watch -o dumps -- cudajob -pause go fault fault.raw")
	pid := job.await(`(?s)launched by (\d+).*half way`)
	m.run("kill -TERM " + pid)
	m.write("go", "")
	job.await("gpudbg: wrote")
	m.explain(m.dumps(1)[0])
}

func TestNVIDIAFaultIsNeverHidden(t *testing.T) {
	m := newStandIn(t)
	output := m.start("gpudbg watch -o dumps -- cudajob -cut 40 fault fault.raw").ends(1)
	m.match(output, "its GPU faulted, but what the driver wrote is no dump")
	m.match(output, "CUDA error")
	m.match(m.start("gpudbg watch -o dumps -- cudajob -hide fault fault.raw").ends(1), "ended well although its GPU faulted")
	m.match(m.start("gpudbg watch -o dumps -- cudajob -hide -cut 40 fault fault.raw").ends(1), "(?s)gpudbg: wrote.*ended well although")
	m.match(m.start("gpudbg watch -o dumps -- sh -c 'cudajob fault fault.raw; true'").ends(0), "CUDA error")

	job := m.start("gpudbg watch -o dumps -- cudajob -after go fault fault.raw")
	job.await("launched")
	job.signal(syscall.SIGKILL)
	m.run("sh -c 'while kill -0 " + job.pid() + "; do sleep 0.01; done'")
	m.write("go", "")
	job.await("CUDA error")
}

// A server may catch the error and live on, so the verdict cannot wait for its end.
func TestNVIDIAFaultWithoutADump(t *testing.T) {
	m := newStandIn(t)
	job := m.withDriver(`driver.cuptiSubscribe(), driver.fault()
while not (status := driver.cuCtxSynchronize()): pass
late = os.environ["CUDA_COREDUMP_FILE"].replace("%p", str(os.getpid()))
open(late, "w").write("x" * 1000000)
print("caught", status, "as a file:", os.path.isfile(late))`)
	output := m.start("gpudbg watch -o dumps -- " + job).ends(0)
	m.match(output, `(?s)CUDA error 719, but the driver makes no dumps once a profiler.*Host now.*job\.py:3.*wrote.*caught 719 as a file: False`)
}

// withDriver returns the command of a Python job that calls the recorder's stand-in for the driver.
func (m *machine) withDriver(script string) string {
	m.run(testenv.Tool(m, "gcc") + " -shared -fPIC -w -pthread -o libdriver.so " + testenv.Fixture("..", "internal/host/recorder/testdata/driver.c"))
	m.write("job.py", "import ctypes, mmap, os; driver = ctypes.CDLL('./libdriver.so')\n"+script)
	return testenv.Tool(m, "python3") + " job.py"
}

// The job finds its GPU busy, and then only asks again and again about work that is done.
func TestNVIDIAPauseAfterWorkIsNoHang(t *testing.T) {
	m := newStandIn(t)
	m.run("sh -c 'mkdir dev; truncate -s 4096 dev/nvidia0 dev/nvidiactl'")
	m.write("queries", "")
	job := m.start("gpudbg watch -o dumps --hang-after 200ms -- " + m.withDriver(`while driver.cuEventQuery(0): pass
context = [mmap.mmap(os.open("dev/" + name, os.O_RDWR), 0) for name in ("nvidia0", "nvidiactl")]
while open("queries").read().count("pmon") < 2:
    for _ in range(1000): driver.cuEventQuery(0)`))
	m.count(job.ends(0), "no progress", 0)
}

func TestNVIDIAHang(t *testing.T) {
	m := newStandIn(t)
	m.write("job", "RANK=0 cudajob hang hang.raw & RANK=1 cudajob -after never idle hang.raw & wait; exit 7")
	output := m.start("gpudbg watch -o dumps --hang-after 300ms --end-job -- sh job").ends(7)
	m.match(output, `no progress for 300ms on its GPU .* rank 0\)`)
	m.count(output, "seems to hang", 2)
	m.match(strings.Join(m.dumps(2), " "), `rank0\.\d+\.hang\.core .*rank1\.\d+\.hang\.core`)
	m.leavesNothing()

	job := m.start("gpudbg watch -o kept --hang-after 300ms -- cudajob hang hang.raw")
	dump := job.await(`(?s)no progress.*--end-job.*wrote (\S+)`)
	if v := m.explain(dump); v.Confidence == "certain" || v.WaveCount != 0 {
		t.Errorf("a dump without warps says %+v", v)
	}
	m.match(m.run("gpudbg snapshot --end-job -o last.core "+job.pid()), "seems to hang")
	m.count(job.ends(1), "launch failure", 1)
}

func TestNVIDIALostRequestStillEndsTheJob(t *testing.T) {
	testenv.Long(t)
	m := newStandIn(t)
	m.run("sh -c 'mkdir dev; truncate -s 4096 dev/nvidia0 dev/nvidiactl'")
	m.write("job", "LD_PRELOAD=$LD_PRELOAD:$PWD/libdriver.so exec "+m.withDriver(`import struct, time
context = [mmap.mmap(os.open("dev/" + name, os.O_RDWR), 0) for name in ("nvidia0", "nvidiactl")]
pipe = os.environ["CUDA_COREDUMP_PIPE"].replace("%p", str(os.getpid()))
os.mkfifo(pipe), os.open(pipe, os.O_RDWR)
fatal = ctypes.c_uint32(1)
ctypes.CDLL(None).ioctl(-1, ctypes.c_ulong(0xc020462a), struct.pack("4IP2I", 1, 2, 0x83de0309, 0, ctypes.addressof(fatal), 4, 0))
while True: driver.never_ready(), driver.cuEventQuery(0), time.sleep(0.01)`))
	job := m.start("gpudbg watch -o dumps --hang-after 200ms --end-job -- sh job")
	job.await(`(?s)no progress.*did not begin its dump within 30s.*Host now.*wrote`)
	job.ends(-int(syscall.SIGKILL))
}

func TestNVIDIAHealthyJobGoesOn(t *testing.T) {
	m := newStandIn(t)
	m.write("job", "cudajob -after go idle hang.raw & exec cudajob -after go busy hang.raw")
	job := m.start("gpudbg watch -o dumps --hang-after 200ms --end-job -- sh job")
	pid := job.await(`(?s)launched by \d+.*launched by (\d+)`)
	for range 3 {
		m.match(m.run("gpudbg snapshot -f -o now.core "+pid), "the job goes on")
	}
	m.match(m.start("gpudbg snapshot -o x.core "+job.pid()).ends(1), "name one of its workers")
	// Looks at the idle process are a second apart.
	m.write("queries", "")
	m.eventually("it has looked thrice", func() bool { return strings.Count(string(testenv.ReadFile(t, m.path("queries"))), "pmon") > 2 })
	m.write("go", "")
	m.count(job.ends(0), "results are right", 2)
	m.dumps(0)
}

func TestNVIDIAOtherCommands(t *testing.T) {
	m := newStandIn(t)
	job := m.start("env RANK=5 cudajob hang hang.raw")
	job.await("launched")
	m.match(m.run("gpudbg ps"), job.pid()+` +\S+ +5 +0 +- +520.0 MiB +- +cudajob hang`)
	for _, p := range decode[ps.List](m, "gpudbg ps --json").Processes {
		if p.PID == job.PID && (p.Queues.Known || p.GPUs[0].Arch.Value != "sm_90") {
			t.Errorf("it is listed as %+v", p)
		}
	}
	for _, command := range []string{"attach 1", "run -- true", "sample 1", "rescue 1"} {
		m.match(m.start("gpudbg "+command).ends(1), "^gpudbg: .* is for AMD GPUs, and this machine has NVIDIA's: .*\n$")
	}
	m.write("queries", "")
	m.write("job", "[ -e first ] && exec cudajob hang hang.raw; touch first; (until grep -q compute-apps queries; do sleep 0.01; done; touch go) & exec cudajob -after go busy")
	m.match(m.run("gpudbg selftest -o kept.core -- sh job"), `(?s)H100.*the driver gave 4 warps.*All checks passed`)
	m.explain("kept.core")
	m.match(m.start("gpudbg selftest -- true").ends(1), "FAIL +start +the program ended with status 0")
}
