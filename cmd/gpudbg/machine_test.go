package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/dev/rig"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim"
	"gpudbg/wave"
)

var gpus = testenv.GPUs()

// machine runs the built programs under a simulated driver, in a folder of its own.
// A test fails if the driver sees the debugger make a mistake.
type machine struct {
	*testing.T
	rig      *rig.Machine
	arch     wave.Arch
	bin, dir string
	env      []string
	// forgiving is for tests that kill the debugger, which is a mistake.
	forgiving bool
}

func newMachine(t *testing.T, arch wave.Arch, adjust func(*sim.Options)) *machine {
	t.Helper()
	testenv.Program(t, "gpusim")
	testenv.Program(t, "gpucore")
	m := &machine{T: t, arch: arch, bin: filepath.Dir(testenv.Program(t, "gpudbg")), dir: t.TempDir()}
	var err error
	if m.rig, err = rig.New(arch, adjust); errors.Is(err, sim.ErrUnavailable) {
		testenv.Missing(t, "a kernel on which the simulator runs: "+err.Error())
	}
	m.ok(err)
	t.Cleanup(func() {
		if mistakes := m.rig.Mistakes.String(); mistakes != "" && !m.forgiving {
			t.Errorf("the driver saw mistakes:\n%s", mistakes)
		}
		if err := m.rig.Close(); err != nil {
			t.Error(err)
		}
	})
	return m
}

// onEachGPU runs a test on each of the GPUs that execute kernels.
func onEachGPU(t *testing.T, test func(*machine)) {
	for _, arch := range gpus {
		t.Run(string(arch), func(t *testing.T) {
			t.Parallel()
			test(newMachine(t, arch, nil))
		})
	}
}

func (m *machine) ok(err error) {
	if err != nil {
		m.Helper()
		m.Fatal(err)
	}
}

// command has a shell parse the line, and then become its command.
func (m *machine) command(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir = m.dir
	cmd.Env = []string{"PATH=" + m.bin + ":" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), undo.DirVariable + "=" + m.path("state")}
	cmd.Env = append(cmd.Env, m.env...)
	return cmd
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) write(name, text string) { m.ok(os.WriteFile(m.path(name), []byte(text), 0o700)) }

type program struct {
	*rig.Program
	m *machine
}

func (m *machine) startCommand(cmd *exec.Cmd) program {
	m.Helper()
	p, err := m.rig.Start(cmd)
	m.ok(err)
	return program{p, m}
}

func (m *machine) start(line string) program { return m.startCommand(m.command(line)) }

// run returns the output of a command that must succeed.
func (m *machine) run(line string) string {
	m.Helper()
	return m.start(line).ends(0)
}

func (p program) pid() string { return strconv.Itoa(p.PID) }

// await returns the last group of the pattern, once the program has printed it.
func (p program) await(pattern string) string {
	p.m.Helper()
	match, err := p.Output.Await(pattern)
	p.m.ok(err)
	return match[len(match)-1]
}

func (p program) signal(s syscall.Signal) { p.m.ok(syscall.Kill(p.PID, s)) }

// ends returns the output of a program that must end with that code, or if it is negative by that signal.
func (p program) ends(code int) string {
	p.m.Helper()
	status, err := p.Wait()
	p.m.ok(err)
	got := status.ExitStatus()
	if status.Signaled() {
		got = -int(status.Signal())
	}
	if got != code {
		p.m.Fatalf("it ended with %d, want %d:\n%s", got, code, &p.Output)
	}
	return p.Output.String()
}

const aborted = -int(syscall.SIGABRT)

func (m *machine) awaitTrace(pattern string) []string {
	m.Helper()
	match, err := m.rig.Trace.Await(pattern)
	m.ok(err)
	return match
}

func (m *machine) match(text, pattern string) {
	m.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		m.Fatalf("no match for %s in:\n%s", pattern, text)
	}
}

func (m *machine) count(text, part string, want int) {
	m.Helper()
	if got := strings.Count(text, part); got != want {
		m.Fatalf("%q is there %d times, want %d:\n%s", part, got, want, text)
	}
}

// dumps lists the files in the folder "dumps".
func (m *machine) dumps(want int) []string {
	m.Helper()
	paths, _ := filepath.Glob(m.path("dumps/*.*"))
	if len(paths) != want {
		m.Fatalf("the dumps are %q, want %d", paths, want)
	}
	return paths
}

// decode reads the JSON that a command prints.
func decode[T any](m *machine, line string) (document T) {
	m.Helper()
	m.ok(json.Unmarshal([]byte(m.run(line+" 2>/dev/null")), &document))
	return document
}

// verdict is the promised part of `gpucore explain --json`.
type verdict struct {
	Arch, Fault, Kernel, File, Access, Confidence string
	Line                                          int
	WaveCount                                     int          `json:"wave_count"`
	FaultedWaves                                  int          `json:"faulted_waves"`
	FaultPC                                       wave.Address `json:"fault_pc"`
	FaultAddress                                  wave.Address `json:"fault_address"`
	FaultingLanes                                 []int        `json:"faulting_lanes"`
	Workgroup                                     *wave.Dim3
}

func (m *machine) explain(dump string) verdict {
	m.Helper()
	return decode[verdict](m, "gpucore explain --json "+dump)
}

// sourceLine returns the number of the line of a sample that has the text.
func sourceLine(t *testing.T, file, text string) int {
	source := string(testenv.ReadFile(t, testenv.Fixture("kernels", file)))
	before, _, found := strings.Cut(source, text)
	if !found {
		t.Fatalf("%s has no %q", file, text)
	}
	return strings.Count(before, "\n") + 1
}

// some returns a short run's share of the cases, and all of them for `make test-long`.
func some[T any](cases []T, every int) (chosen []T) {
	for i, c := range cases {
		if i%every == 0 || os.Getenv("GPUDBG_LONG") != "" {
			chosen = append(chosen, c)
		}
	}
	return chosen
}

// waves is how many hold so many work-items.
func (m *machine) waves(items int) int { return (items-1)/testenv.Lanes(m.arch) + 1 }
