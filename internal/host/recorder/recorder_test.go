package recorder_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/recorder"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

func TestLibrariesAreBuiltFromTheirSource(t *testing.T) {
	for _, tool := range []string{"clang-22", "ld.lld-22", "llvm-objcopy-22"} {
		testenv.Tool(t, tool)
	}
	t.Parallel()
	dir := t.TempDir()
	run(t, "library/build.sh", dir)
	for _, name := range []string{"amd64.so", "arm64.so"} {
		if !bytes.Equal(testenv.ReadFile(t, filepath.Join(dir, name)), testenv.ReadFile(t, filepath.Join("library", name))) {
			t.Errorf("%s is not what its source builds: run `go generate ./internal/host/recorder`", name)
		}
	}
}

func run(t testing.TB, argv ...string) {
	t.Helper()
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
}

// bench runs jobs that call a stand-in for the driver, and launch the kernel of a real dump.
type bench struct {
	testing.TB
	dir, vendor string
	dump        *coredump.Dump
	table       *symbols.Table
	// kernel is the symbol, the shape and three arguments.
	kernel []string
	// preloads are the job's own.
	preloads string
}

var dumps = map[string]string{"cuda": testenv.Fixture("cuda", "overrun.core.zst"), "hip": testenv.Fixture("dumps", "scatter.core.zst")}

func newBench(t testing.TB, vendor string) *bench {
	b := &bench{TB: t, dir: t.TempDir(), vendor: vendor, dump: testcore.Open(t, dumps[vendor])}
	run(t, testenv.Tool(t, "gcc"), "-shared", "-fPIC", "-w", "-pthread", "-Wl,-soname,libdriver.so", "-o", b.dir+"/libdriver.so", "testdata/driver.c", "-ldl")
	b.table = symbols.New(b.dump.Snapshot, symbols.Options{})
	d := b.dump.Snapshot.Waves[0].Dispatch
	b.kernel = []string{b.table.KernelOf(d).Symbol, map[string]string{"cuda": "2", "hip": "8"}[vendor], fmt.Sprint(d.WorkgroupSize[0])}
	arguments, _ := b.table.Kernargs(d)
	for i := range 3 {
		b.kernel = append(b.kernel, fmt.Sprint(binary.LittleEndian.Uint64(arguments[8*i:])))
	}
	return b
}

// record returns what a program printed, and its record after its death.
func (b *bench) record(records bool, argv ...string) (string, *recorder.Record) {
	b.Helper()
	r, err := recorder.New(records)
	testcore.Check(b, err)
	defer r.Close()
	var output strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Env = r.Environment([]string{"LD_LIBRARY_PATH=" + b.dir, "LD_PRELOAD=" + b.preloads, "PYTHONPATH=" + b.dir + "/site-packages", "TOKEN=hunter2"})
	input, _ := cmd.StdinPipe()
	testcore.Check(b, cmd.Start())
	record, err := r.Open(procfs.PID(cmd.Process.Pid))
	testcore.Check(b, err)
	b.Cleanup(record.Close)
	record.TellOfAssertion()
	record.EndLoan()
	_ = input.Close()
	if err := cmd.Wait(); err != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		b.Fatalf("%v\n%s", err, &output)
	}
	return output.String(), record
}

func (b *bench) python(python, script string) *recorder.Record {
	b.Helper()
	testcore.Check(b, os.MkdirAll(b.dir+"/site-packages", 0o700))
	testcore.Check(b, os.WriteFile(b.dir+"/site-packages/gpu.py", testenv.ReadFile(b, "testdata/gpu.py"), 0o600))
	testcore.Check(b, os.WriteFile(b.dir+"/jöb.py", []byte("from gpu import *; "+script), 0o600))
	_, record := b.record(true, slices.Concat([]string{python, b.dir + "/jöb.py", b.vendor}, b.kernel)...)
	return record
}

func (b *bench) native(records bool, launches string, more ...string) (string, *recorder.Record) {
	b.Helper()
	run(b, "gcc", "-O2", "-g", "-o", b.dir+"/native", "testdata/native.c", b.dir+"/libdriver.so")
	return b.record(records, slices.Concat([]string{b.dir + "/native"}, b.kernel[:3], []string{launches}, more)...)
}

// verdict is that of the dump which a watcher would write, read back.
func (b *bench) verdict(record *recorder.Record) *diagnose.Verdict {
	b.Helper()
	b.dump.Origin.Launches = record.Join(b.table, nil)
	plan, err := shrink.PrepareDump(b.dump, shrink.Options{})
	testcore.Check(b, err)
	testcore.Check(b, plan.WriteFile(b.dir+"/core", safefile.WriteOptions{Replace: true}, nil))
	if bytes.Contains(testenv.ReadFile(b, b.dir+"/core"), []byte("hunter2")) {
		b.Error("the dump has a value of the job's")
	}
	again, err := shrink.PrepareDump(testcore.Open(b, b.dir+"/core"), shrink.Options{})
	testcore.Check(b, err)
	if !slices.Equal([]rune(again.Verdict.Summary), []rune(plan.Verdict.Summary)) {
		b.Errorf("the dump says %q, and the watcher said %q", again.Verdict.Summary, plan.Verdict.Summary)
	}
	return again.Verdict
}

func (b *bench) expect(record *recorder.Record, pattern string) {
	b.Helper()
	v := b.verdict(record)
	if text := fmt.Sprint(v.Summary, v.Evidence); !regexp.MustCompile(pattern).MatchString(text) {
		b.Errorf("no %q in: %s", pattern, text)
	}
}

func TestVerdictNamesTheLaunch(t *testing.T) {
	t.Parallel()
	const unknown = "no recorded launch fits"
	for _, c := range []struct{ only, script, want string }{
		{"", "launch()\nwait()\nlaunch()\nlaunch(blocks=9)\nlaunch(kernel=b'other')", `\. Launched by jöb.py:3\.`},
		{"", "launch()\nwait()", unknown},
		{"", "launch(blocks=9)", unknown},
		{"", "secret = 'hunter' + str(2); launch()\nimport os; os.kill(os.getpid(), 9)", `Launched by jöb.py:1\.`},
		{"", "import threading\nthreading.Thread(target=lambda: launch()).start()", `Launched by jöb.py:2\.`},
		{"", "import os; launch()\nif os.fork(): os.wait()\nelse: launch(); wait()", `Launched by jöb.py:1\.`},
		{"", "capture(lambda: launch())\nreplay(); wait()\nreplay()", `Launched by the replay of a graph at jöb.py:3\.`},
		{"", "capture(lambda: launch())", unknown},
		{"", "allocate(words[0], 4096)\nlaunch()\nfree(words[0])", `(past the end of|before) .*a 4.0 KiB allocation, allocated at jöb.py:1\.`},
		{"", "allocate(words[0], 4096)\nfree(words[0])\nlaunch()", `freed at jöb.py:2\. Launched by jöb.py:3`},
		{"", "allocate(words[0], 4096)\nfree(words[0])\nallocate(words[0], 8192)\nlaunch()", `8.0 KiB allocation, allocated at jöb.py:3\.`},
		{"cuda", "launch(first=8)\nlaunch()\nlaunch(first=16)", `Launched by jöb.py:2\.`},
		{"cuda", "launch()\nlaunch()", `Launched by jöb.py:1 or jöb.py:2\.`},
		{"cuda", "at = words[0]; driver.cuMemMap(Word(at), Word(4096)); driver.cuMemMap(Word(at + 4096), Word(8 << 20))\nblock(at, 6 << 20); capture(launch)\n" +
			"block(at, -6 << 20)\ndriver.cuMemUnmap(Word(at + 4096), Word(8 << 20))\nreplay()", `6.0 MiB block that was freed at jöb.py:3\..*back to the driver at jöb.py:4`},
		{"hip", "launch()\ndriver.hipMemcpyWithStream(0, 0, Word(4), 2, stream)\nlaunch()", `\. Launched by jöb.py:3\.`},
		{"hip", "driver.hipDrvLaunchKernelEx((C.c_uint32 * 10)(8, 1, 1, 256, 1, 1), kernel, None, None)", `Launched by jöb.py:1\.`},
	} {
		for vendor := range dumps {
			if c.only == "" || c.only == vendor {
				t.Run(vendor+" "+c.script, func(t *testing.T) {
					b := newBench(t, vendor)
					b.expect(b.python(testenv.Pythons(t)["3.12"], c.script), c.want)
				})
			}
		}
	}
}

func TestOneLineIsNotSeveralPlaces(t *testing.T) {
	t.Parallel()
	b := newBench(t, "cuda")
	record := b.python(testenv.Pythons(t)["3.12"], `pass`+"\n"+`for i in 0, 1: exec(compile("\n" * i + "launch()", "/site-packages/torch/graphs.py", "exec"))`)
	if l := b.verdict(record).Launch; l.Stack.Where() != "jöb.py:2" || len(l.Others) > 0 || l.Confidence != diagnose.Certain {
		t.Errorf("%+v", l)
	}
}

func TestEqualLaunchesAreToldApartByNumber(t *testing.T) {
	t.Parallel()
	b := newBench(t, "cuda")
	record := b.python(testenv.Pythons(t)["3.12"], "driver.number_grids()\nfor _ in range(4): launch()\ndriver.cuMemcpyAsync()\nlaunch()\nlaunch()\nlaunch()")
	for grid, want := range map[wave.PacketID]string{3: "jöb.py:2", 6: "jöb.py:4", 7: "jöb.py:5", 8: "jöb.py:6"} {
		b.dump.Snapshot.Waves[0].Dispatch.ID = grid
		joined := record.Join(b.table, nil)
		if calls := joined.Launches[0].Calls; len(calls) != 1 || diagnose.HostStackOf(joined.Stack(calls[0].Stack)).Where() != want {
			t.Errorf("grid %d is from %+v, want %s", grid, calls, want)
		}
	}
}

func TestDumpOfAKilledWatcherBecomesAFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, "hip")
	b.native(true, "1")
	for _, c := range []struct{ target, flags, want string }{
		{"/proc/0/fd/7", "skip_global_memory", ""},
		{"/proc/0/fd/7", "skip_abort", "/dev/null"},
		{"/proc/self/exe", "skip_global_memory", "/proc/self/exe"},
		{"/nowhere", "skip_global_memory", "/nowhere"},
	} {
		script := `export CUDA_COREDUMP_FILE=$0/dump.%p CUDA_COREDUMP_GENERATION_FLAGS=$2; echo $0/dump.$$; /bin/ln -s $1 $0/dump.$$; exec $0/native k 1 1 1 fault sync`
		output, _ := b.record(true, "/bin/sh", "-c", script, b.dir, c.target, c.flags)
		if got, _ := os.Readlink(strings.Fields(output)[0]); got != c.want {
			t.Errorf("%+v: the link leads to %q", c, got)
		}
	}
}

func TestStackInEachPython(t *testing.T) {
	t.Parallel()
	const script = "pass\nclass Model:\n  def forward(self):\n    yield launch()\ndef step():\n  return list(\n    map(next, [Model().forward()]))\nstep()"
	b := newBench(t, "cuda")
	for version, python := range testenv.Pythons(t) {
		var got []string
		for _, frame := range b.verdict(b.python(python, script)).Launch.Stack {
			if frame.Language == wave.Python && frame.Owner == diagnose.UserCode {
				got = append(got, frame.Label())
			}
		}
		if want := []string{"jöb.py:4 in forward", "jöb.py:6 in step", "jöb.py:8 in <module>"}; !slices.Equal(got, want) {
			t.Errorf("Python %s: %q, want %q", version, got, want)
		}
		// Each code object takes the place of the last.
		b.expect(b.python(python, `pass`+"\n"+`for i in range(40): wait(); exec(compile("\n" * i + "launch()", "cell.py", "exec"))`), `Launched by cell.py:40\.`)
	}
}

func TestNativeCallersAreToldApart(t *testing.T) {
	t.Parallel()
	b := newBench(t, "hip")
	_, record := b.native(true, "100", "again")
	if got := b.verdict(record).Launch.Stack.Where(); got != "native.c:30" || record.Unwinds() > 4 {
		t.Errorf("it was launched by %s, and %d stacks were unwound", got, record.Unwinds())
	}
}

func TestJobsOwnPreloadIsCalled(t *testing.T) {
	t.Parallel()
	b := newBench(t, "hip")
	b.preloads = b.dir + "/own.so"
	const source = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n" +
		`int hipFree(void *p) { puts("own"); return ((int (*)(void *))dlsym(RTLD_NEXT, "hipFree"))(p); }`
	testcore.Check(t, os.WriteFile(b.dir+"/own.c", []byte(source), 0o600))
	run(t, "gcc", "-shared", "-fPIC", "-o", b.preloads, b.dir+"/own.c", "-ldl")
	output, record := b.native(true, "2")
	if output != "own\nown\nstatus 0\n" || record.Calls() != 7 {
		t.Errorf("%d calls were recorded, after %q", record.Calls(), output)
	}
}

func TestLateFaultIsNotHidden(t *testing.T) {
	t.Parallel()
	b := newBench(t, "hip")
	for wait, records := range map[string]bool{"sync": false, "free": true, "copy": true} {
		output, record := b.native(records, "1", "fault", wait)
		if code, _ := record.Failure(); output != "dumped\nstatus 710\n" || code != 710 || !record.Guarding() || !slices.Equal(record.FaultPages(), []wave.Address{0x7000}) {
			t.Errorf("it printed %q, and the record has error %d at %v", output, code, record.FaultPages())
		}
		b.expect(record, map[bool]string{true: `Launched by native.c:18\.`, false: "--no-record"}[records])
	}
	bare := exec.Command(b.dir+"/native", "k", "1", "1", "1", "fault", "free")
	bare.Env = []string{"LD_LIBRARY_PATH=" + b.dir}
	if output, _ := bare.Output(); string(output) != "status 0\n" {
		t.Errorf("without the library the stand-in must hide the fault, but it printed %q", output)
	}
}

func TestWarpsThatWouldBreakTheDumpOffAreEnded(t *testing.T) {
	t.Parallel()
	b := newBench(t, "cuda")
	run(t, "gcc", "-o", b.dir+"/state", "testdata/state.c", b.dir+"/libdriver.so")
	for size, want := range map[string]string{"6202384": "ff0f5fff ff7fffff ff0f5fff", "6202400": "ff0f5fff ff0f5fff 0"} {
		if got, _ := b.record(false, b.dir+"/state", size); got != want {
			t.Errorf("in a read of %s bytes, the ended lanes are %s, want %s", size, got, want)
		}
	}
}

func TestMemoryIsFlat(t *testing.T) {
	t.Parallel()
	b := newBench(t, "hip")
	_, million := b.native(true, "1000000")
	_, tenMillion := b.native(true, "10000000")
	// Two processes differ by a page or so, with their addresses.
	if tenMillion.Resident() > million.Resident()+32<<10 || million.Resident() > 16<<20 || tenMillion.Calls() < 3e7 {
		t.Errorf("%d bytes after a million launches, and %d after %d calls", million.Resident(), tenMillion.Resident(), tenMillion.Calls())
	}
	t.Log(million.Resident())
}

// The job can write anything over its record.
func FuzzRecord(f *testing.F) {
	b := newBench(f, "cuda")
	record := b.python(testenv.Pythons(f)["3.12"], "allocate(words[0], 4096); free(words[0]); capture(launch); replay(); launch()")
	places := record.WordsInUse()
	for i := range 16 {
		f.Add(uint16(i*len(places)/16), uint16(i), uint64(1)<<(4*i)-1)
	}
	f.Fuzz(func(t *testing.T, first, second uint16, value uint64) {
		defer record.Damage(places[int(first)%len(places)], value)()
		defer record.Damage(places[int(second)%len(places)], ^value)()
		b.TB = t
		b.verdict(record)
	})
}

func FuzzStoredRecord(f *testing.F) {
	b := newBench(f, "cuda")
	seed, err := json.Marshal(b.python(testenv.Pythons(f)["3.12"], "allocate(words[0], 4096); free(words[0]); capture(launch); replay(); launch()").Join(b.table, nil))
	testcore.Check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		var record wave.LaunchRecord
		if json.Unmarshal(text, &record) == nil {
			testcore.Check(t, report.Text(io.Discard, diagnose.Explain(b.dump.Snapshot, b.table, diagnose.Options{Launches: &record}), report.Options{Full: true}))
		}
	})
}
