package unwind_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

func callers(trace unwind.Trace) (pcs []wave.Address) {
	for _, f := range trace.Frames {
		if f.Method != machine.Stopped && f.Method != machine.Inlined {
			pcs = append(pcs, f.PC)
		}
	}
	return pcs
}

// checkEveryStep unwinds before each instruction that the wave executes, and compares with the calls
// that it made. A share of the stacks may end early, if they say so; none may be wrong.
func checkEveryStep(t *testing.T, run *testwave.Run, method machine.Method, mayEndEarly float64) {
	table := symbols.New(run.Snapshot, symbols.Options{})
	steps, deepest, failures, short := 0, 0, 0, 0
	for more := true; more && failures < 5; more = run.Step() {
		trace := unwind.Stack(table, run.Wave, -1)
		want := slices.Clone(run.Returns)
		slices.Reverse(want)
		if got := callers(trace); mayEndEarly > 0 && trace.Truncated != "" && len(got) < len(want) && slices.Equal(got, want[:len(got)]) {
			short++
		} else if !slices.Equal(got, want) || trace.Truncated != "" {
			t.Errorf("at %s: got %v (%s), want %v", table.Label(run.Wave.PC), got, trace.Truncated, want)
			failures++
		} else if last := trace.Frames[len(trace.Frames)-1]; len(want) > 0 && last.Method != method && last.Method != machine.Inlined {
			t.Fatalf("at %s: found by %s, want %s", table.Label(run.Wave.PC), last.Method, method)
		}
		steps, deepest = steps+1, max(deepest, len(want))
	}
	if float64(short) > mayEndEarly*float64(steps) {
		t.Errorf("%d of %d stacks ended early", short, steps)
	}
	if deepest < 2 {
		t.Errorf("the wave was at most %d calls deep", deepest)
	}
	t.Logf("%d instructions, %d calls deep, %d stacks short", steps, deepest, short)
}

func TestEveryInstruction(t *testing.T) {
	for i, build := range []string{
		"gfx942 -O2", "gfx90a -O0", "gfx1201 -O2", "gfx1100 -O0",
		"gfx942 -O0", "gfx90a -O2", "gfx1201 -O0", "gfx1100 -O2", "gfx900 -O2", "gfx908 -O2", "gfx950 -O3", "gfx1010 -O2", "gfx1030 -O0",
		"gfx1030 -O2 -mwavefrontsize64", "gfx1201 -O1 -mwavefrontsize64", "gfx90a -O2 -Xclang -target-feature -Xclang +enable-flat-scratch",
		"gfx942 -O2 -mllvm -enable-ipra=0", "gfx90a -O2 -mllvm -amdgpu-s-branch-bits=4", "gfx942 -O2 -mllvm -amdgpu-spill-sgpr-to-vgpr=0",
	} {
		t.Run(build, func(t *testing.T) {
			if i >= 4 {
				testenv.Long(t)
			}
			words := strings.Fields(build)
			arch := wave.Arch(words[0])
			object := testwave.Compile(t, "testdata/calls.hip", arch, append(words[1:], "-g", "-w")...)
			// Scalar registers that go to memory pass through a borrowed vector register, whose own value is not followed.
			mayEndEarly := 0.0
			if strings.Contains(build, "spill-sgpr-to-vgpr=0") {
				mayEndEarly = 0.1
			}
			checkEveryStep(t, testwave.Start(t, object, arch, "calls"), machine.CodeAnalysis, mayEndEarly)
		})
	}
}

func TestCallFrameInformation(t *testing.T) {
	object := testwave.Compile(t, "testdata/cfi.s", "gfx942")
	checkEveryStep(t, testwave.Start(t, object, "gfx942", "calls"), machine.CFI, 0)
}

// runTo stops a wave on entering a function.
func runTo(t testing.TB, object []byte, function string) (*testwave.Run, *symbols.Table) {
	run := testwave.Start(t, object, "gfx942", "calls")
	table := symbols.New(run.Snapshot, symbols.Options{})
	for entry := table.FunctionsNamed(function)[0].Start; run.Wave.PC != entry; {
		if !run.Step() {
			t.Fatalf("%s was never called", function)
		}
	}
	return run, table
}

type unreadable struct{ wave.Source }

func (unreadable) Registers() (*wave.Registers, error) { return nil, errors.New("no registers") }

type noScratch struct{ wave.Source }

func (noScratch) ReadAt(_ []byte, _ wave.Space, _ int, addr wave.Address) (int, error) {
	return 0, &wave.MemoryError{Address: addr, Err: wave.ErrNotSaved}
}

func TestUnusualStops(t *testing.T) {
	object := testwave.Compile(t, "testdata/calls.hip", "gfx942", "-O2", "-g", "-w")
	check := func(t *testing.T, trace unwind.Trace, functions, truncated string) {
		t.Helper()
		var names []string
		for _, f := range trace.Frames {
			names = append(names, f.Function)
		}
		if got := strings.Join(names, " "); got != functions || !strings.Contains(trace.Truncated, truncated) || truncated == "" && trace.Truncated != "" {
			t.Errorf("got %q (%s), want %q (%s)", got, trace.Truncated, functions, truncated)
		}
	}
	t.Run("a kernel's frame needs no registers", func(t *testing.T) {
		run, table := runTo(t, object, "calls")
		run.Wave.Source = unreadable{}
		check(t, unwind.Stack(table, run.Wave, -1), "calls", "")
	})
	t.Run("corrupt return address", func(t *testing.T) {
		run, table := runTo(t, object, "greedy")
		run.State.Set(isa.S0+30, 0, uint32(run.Returns[len(run.Returns)-1]+4), 0)
		check(t, unwind.Stack(table, run.Wave, -1), "greedy", "does not follow a call")
	})
	t.Run("scratch is not in the dump", func(t *testing.T) {
		run, table := runTo(t, object, "greedy")
		run.Wave.Source = noScratch{run.Wave.Source}
		check(t, unwind.Stack(table, run.Wave, -1), "greedy recurse recurse", "not in this dump")
	})
	t.Run("from an earlier instruction", func(t *testing.T) {
		run, table := runTo(t, object, "leaf")
		inEven := run.Returns[len(run.Returns)-1] - 4
		if trace := unwind.StackAt(table, run.Wave, -1, inEven); trace.Frames[0].PC != inEven || !slices.Equal(callers(trace), callers(unwind.Stack(table, run.Wave, -1))[1:]) {
			t.Errorf("from the caller: got %v", trace)
		}
		check(t, unwind.StackAt(table, run.Wave, -1, table.FunctionsNamed("recurse")[0].Start), "recurse", "has returned")
	})
	t.Run("call through a bad pointer", func(t *testing.T) {
		run, table := runTo(t, object, "indirect")
		for depth := len(run.Returns); len(run.Returns) == depth; {
			run.Step()
		}
		code, _ := table.Code(wave.RangeOf(run.Returns[1]-4, 4))
		call, _ := run.State.Target.Decode(code)
		run.State.Set64(call.Src[0].Reg, 0, 0x40, 0)
		run.Wave.PC = 0x40
		check(t, unwind.Stack(table, run.Wave, -1), " indirect calls", "")
		run.Wave.PC = 0x80
		check(t, unwind.Stack(table, run.Wave, -1), "", "in no known function")
	})
}
