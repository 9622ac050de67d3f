package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// debugLine is a command line that runs the commands in batch mode.
func (m *machine) debugLine(verb, target string, commands ...string) string {
	m.write("commands", strings.Join(commands, "\n"))
	return fmt.Sprintf("gpudbg %s --batch --search-path %s -x commands %s", verb, testenv.Root(), target)
}

func (m *machine) debug(sample string, commands ...string) string {
	m.Helper()
	return m.run(m.debugLine("run", "-- gpusim app "+sample, commands...))
}

// inOrder wants the patterns one after another.
func (m *machine) inOrder(text string, patterns ...string) {
	m.Helper()
	m.match(text, "(?s)"+strings.Join(patterns, ".*"))
}

func TestStepPrintAndChange(t *testing.T) {
	line := func(text string) string { return fmt.Sprintf(`at saxpy.hip:%d\n`, sourceLine(t, "saxpy.hip", text)) }
	onEachGPU(t, func(m *machine) {
		// The sample has x[i] = i, y[i] = 1 and a = 2.
		precise, accessed := "set amdgpu precise-memory on", `Accessed at [^\n]*saxpy.hip:14\n[^\n]*lane 6,`
		if m.waves(64) > 1 {
			precise, accessed = "", `watchpoint\]`
		}
		out := m.debug("saxpy -O0",
			"break saxpy if blockIdx.x == 1 && threadIdx.x == 70", "run", "next", "print i", "next", "step", "bt", "next", "print product",
			"finish", "next", "set var scaled = 1000", "next", "print sum", precise, "watch y[i]", "continue", "delete", "continue")
		m.inOrder(out, `is pending`, `Breakpoint 1, saxpy\n\[Wave \d+ \(1,0,0\)/[12], lane 6, work-item \(70,`, line("int i ="), line("if (i < n)"), `= 198\n`,
			`scale \(value=198, factor=2\) `+line("float product"), `#1 [^\n]* saxpy `, `= 396\n`, line("float scaled"), line("float sum"), `= 1001\n`,
			`Old value = 1\nNew value = 1001\n`, accessed, `y\[198\] is 1001 and should be 397`, `exited with code 1`)
	})
}

func TestNoWaveMissesABreakpoint(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		for _, level := range []string{"", "-O0"} {
			out := m.debug("saxpy "+level, "break saxpy", "break scale", "ignore 1 1000", "ignore 2 1000", "run", "info breakpoints")
			m.inOrder(out, `results are right`, `exited normally`, fmt.Sprintf(`1 +break +y +%d +saxpy`, m.waves(256)), fmt.Sprintf(`2 +break +y +%d +scale`, m.waves(200)))
		}
	})
}

type record struct {
	OK     bool
	Result struct {
		Cause, Function, PC string
		Line                int
	}
}

func (m *machine) records(sample string, commands ...string) (records []record) {
	m.Helper()
	out := m.run(strings.Replace(m.debugLine("run", "-- gpusim app "+sample+" 2>program.txt", commands...), "--batch", "--batch --json", 1))
	for line := range strings.Lines(out) {
		var r record
		_ = json.Unmarshal([]byte(line), &r) // the results of other commands have other shapes
		records = append(records, r)
	}
	return records
}

// A wave is stepped through a whole kernel, barriers included. Then each of those
// instructions gets a breakpoint at once, so all are executed as copies or emulated.
func TestEveryInstructionCanBeSteppedOver(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		for sample, kernel := range map[string]string{"saxpy": "saxpy", "reduce": "reduce"} {
			const steps = 24
			commands := slices.Concat([]string{"tbreak " + kernel, "run"}, slices.Repeat([]string{"stepi", "break *$pc if 0"}, steps), []string{"continue"})
			records, seen := m.records(sample, commands...), map[string]bool{}
			for _, r := range records {
				if r.Result.Cause == "step" {
					seen[r.Result.PC] = true
				}
			}
			if last := records[len(records)-1]; len(seen) < steps/2 || last.Result.Cause != "exited" {
				m.Fatalf("%s: stepped to %d places, and ended with %+v", sample, len(seen), last)
			}
			m.match(string(testenv.ReadFile(t, m.path("program.txt"))), "results are right")
		}
	})
}

func TestNextOverABarrierAndDetach(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		barrier := sourceLine(t, "reduce.hip", "__syncthreads")
		p := m.start(m.debugLine("run", "-- gpusim app reduce -O0", fmt.Sprintf("tbreak reduce.hip:%d workgroup 1", barrier), "run", "next", "break reduce.hip:1", "detach"))
		p.await("results are right")
		m.inOrder(p.ends(0), fmt.Sprintf(`\(1,0,0\)[^\n]*breakpoint.*?reduce.hip:%d\n`, barrier), `single_step`, `Detached from process`)
	})
}

func TestFinishThroughNestedCalls(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		var functions []string
		for _, r := range m.records("digits -O0", "tbreak take_digit", "run", "finish", "finish", "kill")[1:4] {
			functions = append(functions, r.Result.Function)
		}
		if !slices.Equal(functions, []string{"take_digit", "split", "reverse_digits"}) {
			m.Errorf("stopped in %q", functions)
		}
	})
}

func TestFaultIsShownThenPassedOn(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		out := m.debug("oob-store", "run", "gcore crash.core", "continue")
		m.inOrder(out, `GPU fault`, `Confidence: certain`, `memory_violation\]`, `Saved a mini dump`, `Memory access fault by GPU`, `ended by SIGABRT`)
		if v := m.explain("crash.core"); v.Fault != "memory_violation" || v.Confidence != "certain" {
			m.Errorf("got %+v", v)
		}
	})
}

func TestAttachToAHangAndEndIt(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		app := m.start("env HSA_ENABLE_DEBUG=1 gpusim app hang")
		app.await(`ready: \d+ bytes`)
		out := m.run(m.debugLine("attach", "-nx -q -p "+app.pid(), "continue for 1s", "explain", "continue &", "interrupt", "set var ready[2] = 1"))
		m.inOrder(out, `Interrupted`, `barrier`, `Interrupted`)
		m.match(app.ends(0), "results are right")
	})
}

func TestCtrlCInterrupts(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	p := m.start(m.debugLine("run", "-- gpusim app hang", "tbreak handoff", "run", "continue &", "echo running", "continue", "info waves"))
	p.await("running\n")
	p.signal(syscall.SIGINT)
	_, err := p.Wait()
	m.ok(err)
	// If it comes before the last "continue", it ends the script.
	m.match(p.Output.String(), `(?s)Interrupted\..*handoff|commands:5: interrupted`)
}

func TestMistakesAreNamed(t *testing.T) {
	m := newMachine(t, "gfx942", nil)
	for command, want := range map[string]string{
		"break *$pc+2": "inside the instruction", "watch i": "not in global memory", "finish": "outermost frame",
		"advance nothing": "no code that is loaded has nothing",
		"delete 9":        "no breakpoint", "set $ttmp6 = 0": "cannot be set", "break saxpy if (": "expression|expected|ends",
	} {
		m.match(m.start(m.debugLine("run", "-- gpusim app saxpy -O0", "break saxpy", "run", command)).ends(1), want)
	}
}

func TestRescueAfterTheDebuggerIsKilledAtABreakpoint(t *testing.T) {
	onEachGPU(t, func(m *machine) {
		m.forgiving = true
		app := m.start("gpusim app saxpy --hold --repeat 2")
		app.await("waiting for a debugger")
		m.write("commands", "break scale\ncontinue\nstepi\necho stopped\n")
		m.ok(syscall.Mkfifo(m.path("input"), 0o600))
		debugger := m.start("gpudbg attach -x commands " + app.pid() + " <>input")
		debugger.await("stopped\n")
		debugger.signal(syscall.SIGKILL)
		debugger.ends(-int(syscall.SIGKILL))
		m.match(m.run("gpudbg rescue "+app.pid()), "removed 2 breakpoints")
		m.match(app.ends(0), "results are right")
	})
}
