package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/dev/dbgapi"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim"
	"gpudbg/wave"
)

type bug struct {
	sample, fault, file, text string
	// death is what the runtime prints.
	death string
}

var bugs = []bug{
	{"oob-store", "memory_violation", "embedding.hip", "table[row * width", `Memory access fault .* on address 0x\w+000\. Reason: Page not present`},
	{"null-read", "memory_violation", "chase.hip", "next->weight", "Memory access fault"},
	{"use-after-free", "memory_violation", "embedding.hip", "gradients[i]", "Memory access fault"},
	{"wild-pointer", "aperture_violation", "chase.hip", "next->weight", "APERTURE_VIOLATION"},
	{"assert", "abort", "labels.hip", "assert(label", "HSA_STATUS_ERROR_EXCEPTION"},
	{"trap", "abort", "digits.hip", "__builtin_trap", "HSA_STATUS_ERROR_EXCEPTION"},
	{"illegal", "illegal_instruction", "illegal.hip", "asm volatile", "ILLEGAL_INSTRUCTION"},
}

// catch runs a program that faults, and returns all that it and the listener printed.
func (m *machine) catch(flags, app string, late bool) string {
	m.Helper()
	if !late {
		return m.start("gpudbg watch -o dumps " + flags + " -- gpusim app " + app).ends(aborted)
	}
	job := m.start("gpusim app --hold " + app)
	job.await("waiting for a debugger")
	return m.start("gpudbg watch -o dumps "+flags+" --pid "+job.pid()).ends(134) + job.ends(aborted)
}

// checkAgainstTruth wants the verdict to name one of the bad accesses that the simulator saw.
func (m *machine) checkAgainstTruth(v verdict) {
	m.Helper()
	var lanes wave.LaneMask
	for _, lane := range v.FaultingLanes {
		lanes |= 1 << lane
	}
	workgroup := `\S+`
	if v.Workgroup != nil {
		workgroup = regexp.QuoteMeta(v.Workgroup.String())
	}
	m.match(m.rig.Trace.String(), fmt.Sprintf(`fault pc=%v workgroup=%s wave=\d+ lanes=%v address=%v access=%s`, v.FaultPC, workgroup, lanes, v.FaultAddress, v.Access))
}

func TestVerdictIsTrue(t *testing.T) {
	type variant struct {
		bug
		arch  wave.Arch
		late  bool
		level string
	}
	var variants []variant
	for _, b := range bugs {
		for n := range 4 * len(gpus) {
			variants = append(variants, variant{b, gpus[n>>2], n&1 != 0, []string{"-O2", "-O0"}[n>>1&1]})
		}
	}
	for _, v := range slices.Concat(variants[:4], some(variants[4:], 11)) {
		t.Run(fmt.Sprintf("%s%s/%s/late=%v", v.sample, v.level, v.arch, v.late), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, v.arch, nil)
			output := m.catch("", v.sample+" "+v.level, v.late)
			line := sourceLine(t, v.file, v.text)
			m.match(output, fmt.Sprintf(`(?s)gpudbg: GPU fault .*%s:%d\b.*gpudbg: wrote dumps/.*%s`, v.file, line, v.death))
			got := m.explain(m.dumps(1)[0])
			if got.Fault != v.fault || filepath.Base(got.File) != v.file || got.Line != line {
				t.Errorf("the verdict is %+v, want %s at %s:%d", got, v.fault, v.file, line)
			}
			// A load can overwrite its own address. Only a replay finds that again, which needs the wave's dispatch.
			mayBeUnknown := v.late && v.arch == "gfx90a" && v.sample == "use-after-free" && got.FaultingLanes == nil
			if strings.HasSuffix(v.fault, "_violation") && !mayBeUnknown {
				m.checkAgainstTruth(got)
			}
			if left, _ := os.ReadDir(m.path("state")); len(left) > 0 {
				t.Errorf("an undo record is left: %v", left)
			}
		})
	}
}

func TestKernelThatIsNoSample(t *testing.T) {
	clang := testenv.Tool(t, "clang")
	onEachGPU(t, func(m *machine) {
		m.write("stride.cl", "kernel void stride(global long *out, int step) {\n  int i = __builtin_amdgcn_workitem_id_x();\n  out[i * step] = i;\n}\n")
		m.run(fmt.Sprintf("%s -target amdgcn-amd-amdhsa -mcpu=%s -nogpulib -g -O2 stride.cl -o stride.co", clang, filepath.Base(m.Name())))
		output := m.catch("", "--code stride.co --grid 64 --block 64 --arg buf:4096 --arg i32:1000000", false)
		m.match(output, `out\[i \* step\] = i`)
		// The dump needs no other file.
		m.ok(os.Remove(m.path("stride.co")))
		got := m.explain(m.dumps(1)[0])
		if m.checkAgainstTruth(got); got.Line != 3 || got.Kernel != "stride" {
			m.Errorf("the verdict is %+v", got)
		}
	})
}

func TestDriverVariants(t *testing.T) {
	for name, adjust := range map[string]func(*sim.Options){
		"page fault first": func(o *sim.Options) { o.Driver.PageFaultFirst, o.Driver.InterruptGap = true, 100*time.Millisecond },
		"page fault late":  func(o *sim.Options) { o.Driver.InterruptGap = 100 * time.Millisecond },
		"new driver": func(o *sim.Options) {
			o.Driver.Minor, o.Driver.TracerOnlyToEnable, o.Driver.GiveFaultAddress = 23, true, true
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, "gfx942", adjust)
			output := m.catch("", "oob-store", false)
			got := m.explain(m.dumps(1)[0])
			m.checkAgainstTruth(got)
			page := got.FaultAddress &^ 0xfff
			m.match(output, "on address "+page.String())
			if pages := m.origin(m.dumps(1)[0]).FaultPages; (name == "new driver") != slices.Equal(pages, []wave.Address{page}) {
				t.Errorf("the dump names the pages %v", pages)
			}
		})
	}
}

func (m *machine) origin(path string) coredump.Origin {
	info, err := coredump.Identify(path)
	m.ok(err)
	return info.Origin
}

func TestPreciseMemoryAndLevels(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	output := m.catch("--precise-memory --level args --json", "null-read", false)
	var printed struct {
		verdict
		Dump string
	}
	m.ok(json.Unmarshal([]byte(regexp.MustCompile(`(?m)^\{.*`).FindString(output)), &printed))
	m.checkAgainstTruth(printed.verdict)
	if origin := m.origin(m.path(printed.Dump)); !origin.PreciseMemory || origin.Level != "args" {
		t.Errorf("the origin is %+v, and the verdict %+v", origin, printed)
	}
	nodes := regexp.MustCompile(`nodes: \d+ bytes at (\w+)`).FindStringSubmatch(output)[1]
	m.match(m.run("gpucore inspect --batch --ex 'x/1dg "+nodes+"+16*100+8' "+printed.Dump), `\s100\n`)
}

func TestBadPacket(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.match(m.catch("", "bad-packet", false), `(?s)GPU fault \(packet with a bad group segment size\).*wrote dumps/.*INVALID_ALLOCATION`)
}

func TestOneDumpForEachWorker(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.write("launcher", `
		RANK=0 gpusim app saxpy &
		for rank in 1 2 3; do RANK=$rank sh -c 'gpusim app null-read; true' & done
		(export OMPI_COMM_WORLD_RANK=4; exec gpusim app assert) &
		wait; exit 3`)
	m.count(m.start("gpudbg watch -o dumps -- ./launcher").ends(3), "results are right", 1)
	host, _ := os.Hostname()
	for i, path := range m.dumps(4) {
		origin := m.origin(path)
		m.match(filepath.Base(path), fmt.Sprintf(`\.rank%d\.%v\.core$`, i+1, origin.PID))
		if want := []string{"memory_violation", "abort"}[i/3]; m.explain(path).Fault != want || origin.Host != host {
			t.Errorf("%s is not of a %s on %s", path, want, host)
		}
	}
}

func TestAttachesToWorkersOldAndNew(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	job := m.start(`sh -c 'RANK=0 gpusim app --hold trap; RANK=1 gpusim app illegal; exit 5'`)
	job.await("waiting for a debugger")
	m.start("gpudbg watch -o dumps --pid " + job.pid()).ends(5)
	m.dumps(2)
}

// When one rank has died, its launcher ends the others, which may be waiting for their dump.
func TestLauncherCannotCutADumpShort(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", func(o *sim.Options) { o.Driver.InterruptGap = 700 * time.Millisecond })
	listener := m.start("gpudbg watch -o dumps -- gpusim app null-read")
	var pid int
	_, err := fmt.Sscan(m.awaitTrace(`(?s) (\d+) raise memory violation.*QUERY_DEBUG_EVENT = 0.*EAGAIN`)[1], &pid)
	m.ok(err)
	m.eventually("it waits for the rest of the fault", listener.sleeps)
	m.ok(syscall.Kill(pid, syscall.SIGTERM))
	_, err = listener.Wait()
	m.ok(err)
	m.checkAgainstTruth(m.explain(m.dumps(1)[0]))
}

func TestFaultIsForwardedWhateverBecomesOfTheDump(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "gfx942", nil)
	m.match(m.start(`gpudbg watch -o dumps -- sh -c 'rmdir dumps; exec gpusim app null-read'`).ends(aborted),
		`(?s)Memory fault in next_weights.*the dump is lost.*Memory access fault`)

	out, in, err := os.Pipe()
	m.ok(err)
	cmd := m.command(`gpudbg watch -o dumps -- sh -c 'exec gpusim app null-read >&2'`)
	cmd.Stdout = in
	m.ok(out.Close())
	m.startCommand(cmd).ends(aborted)
	m.ok(in.Close())
	m.dumps(1)
}

func TestAMDsLibraryReadsTheDumps(t *testing.T) {
	oracle := testenv.Oracle(t)
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			onEachGPU(t, func(m *machine) {
				if !dbgapi.Knows(string(m.arch)) {
					m.Skip("the oracle's library does not know this GPU: name a later one's folder in " + dbgapi.NewerLibrary)
				}
				m.catch("", "use-after-free -O0", late)
				dump := m.dumps(1)[0]
				m.run(oracle + " --registers --lds " + dump + " >theirs.json")
				m.match(m.compare("theirs.json", dump), `[1-9]\d* of \d+ waves match`)
			})
		})
	}
}

// compare has the oracle's judge compare a dump's waves with those expected.
func (m *machine) compare(expected, dump string) string {
	m.Helper()
	m.run("gpucore waves --json --registers --lds " + dump + " >ours.json")
	return m.run(filepath.Join(testenv.SharedDir(), "oracle", "compare") + " " + expected + " ours.json")
}

func TestEveryFamilyPresentedLive(t *testing.T) {
	testenv.Tool(t, "python3")
	for _, dir := range some(testenv.Cases(t, "matrix"), 5) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, "gfx942", nil)
			core, expected := filepath.Join(dir, "core.zst"), filepath.Join(dir, "expected.json.zst")
			job := m.start("gpusim app --core " + core)
			job.await("ready")
			// The second shows that the first has changed nothing.
			m.run("gpudbg snapshot --level full -o first.core " + job.pid())
			m.run("gpudbg snapshot -o second.core.zst " + job.pid())
			m.compare(expected, "second.core.zst")

			want := m.explain(core)
			if want.FaultedWaves == 0 {
				return // This runtime does not mark the waves that have faulted.
			}
			m.start("gpudbg watch -o dumps -- gpusim app --raise --core " + core).ends(aborted)
			if got := m.explain(m.dumps(1)[0]); got.Arch != want.Arch && len(want.Arch) > 0 && filepath.Base(dir) != "mixed-gpus" || got.Fault == "none" {
				t.Errorf("the listener's dump gives %+v, and the stored one %+v", got, want)
			}
		})
	}
}
