package unwind_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

func faultedWave(t testing.TB, dir string) (*wave.Snapshot, *wave.Wave) {
	t.Helper()
	dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dump.Close() })
	i := slices.IndexFunc(dump.Snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault })
	return dump.Snapshot, dump.Snapshot.Waves[i]
}

func addresses(trace unwind.Trace) (pcs []wave.Address) {
	for _, f := range trace.Frames {
		pcs = append(pcs, f.PC)
	}
	return slices.Compact(pcs)
}

func TestCorpusTrapsAndAsserts(t *testing.T) {
	for _, name := range []string{
		"trap_callee-gfx942", "trap_callee-gfx90a", "trap_callee-gfx1201", "trap_callee_O0-gfx942",
		"assert-gfx942", "assert-gfx1201", "assert_O0-gfx942", "trap_id-gfx942",
	} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Corpus(t, "rocm", name)
			var truth struct {
				CallStack []struct {
					Function string
					Line     int
				} `json:"call_stack"`
			}
			if err := json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "truth.json")), &truth); err != nil {
				t.Fatal(err)
			}
			var got, want []string
			for _, f := range truth.CallStack {
				want = append(want, fmt.Sprint(f.Function, ":", f.Line))
			}
			snapshot, w := faultedWave(t, dir)
			trace := unwind.Stack(symbols.New(snapshot, symbols.Options{SearchPath: []string{dir}}), w, -1)
			for _, f := range trace.Frames {
				if !f.Toolchain {
					got = append(got, fmt.Sprint(f.Function, ":", f.Line))
				}
			}
			if !slices.Equal(got, want) || trace.Truncated != "" {
				t.Errorf("got %v (%s), want %v", got, trace.Truncated, want)
			}

			// Without the program only kernels have symbols, yet the calls are the same.
			bare := unwind.Stack(symbols.New(snapshot, symbols.Options{}), w, -1)
			if !slices.Equal(addresses(bare), addresses(trace)) {
				t.Errorf("without the program: got %v (%s), want %v", addresses(bare), bare.Truncated, addresses(trace))
			}
		})
	}
}

// These dumps have real code and random registers, in which no caller may be found.
func TestRandomRegistersGiveNoCaller(t *testing.T) {
	testenv.Long(t)
	inCallees := 0
	for _, dir := range testenv.Cases(t, "matrix") {
		dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
		if err != nil {
			t.Fatal(err)
		}
		table := symbols.New(dump.Snapshot, symbols.Options{})
		for _, w := range dump.Snapshot.Waves {
			trace := unwind.Stack(table, w, -1)
			if found := callers(trace); found != nil {
				t.Errorf("%s, wave %d: callers %v", filepath.Base(dir), w.ID, found)
			}
			if trace.Truncated != "" {
				inCallees++
			}
		}
		dump.Close()
	}
	if inCallees == 0 {
		t.Error("no wave was outside its kernel")
	}
}

func BenchmarkStack(b *testing.B) {
	dir := testenv.Corpus(b, "rocm", "trap_callee-gfx942")
	snapshot, w := faultedWave(b, dir)
	b.Run("first wave", func(b *testing.B) {
		for b.Loop() {
			unwind.Stack(symbols.New(snapshot, symbols.Options{SearchPath: []string{dir}}), w, -1)
		}
	})
	b.Run("later waves", func(b *testing.B) {
		table := symbols.New(snapshot, symbols.Options{SearchPath: []string{dir}})
		for b.Loop() {
			unwind.Stack(table, w, -1)
		}
	})
}
