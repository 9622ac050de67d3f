package cuda_test

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

func openDump(t testing.TB, file string) *coredump.Dump {
	t.Helper()
	dump, err := coredump.Open([]string{file}, coredump.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dump.Close() })
	return dump
}

func explain(dump *coredump.Dump) *diagnose.Verdict {
	return diagnose.Explain(dump.Snapshot, symbols.New(dump.Snapshot, symbols.Options{}), diagnose.Options{})
}

// truth is a corpus case's truth.json.
type truth struct {
	Fault, Kernel, Function, File string
	Line                          int
	Workgroup, Thread             wave.Dim3
	PC                            wave.Address
	ErrorPC                       wave.Optional[wave.Address] `json:"error_pc"`
	WaveCount                     int                         `json:"wave_count"`
	CallStack                     []string                    `json:"call_stack"`
	ByConstruction                json.RawMessage             `json:"by_construction"`
}

func readTruth(t *testing.T, dir string) (want truth) {
	err := json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "truth.json")), &want)
	if err == nil && want.ByConstruction != nil {
		err = json.Unmarshal(want.ByConstruction, &want)
	}
	if err != nil {
		t.Fatal(err)
	}
	return want
}

var faults = map[string]wave.Fault{
	"warp_illegal_address": wave.MemoryViolation, "warp_out_of_range_address": wave.MemoryViolation,
	"warp_misaligned_address": wave.MisalignedAddress, "warp_assert": wave.Abort, "trap": wave.Trap, "none": wave.NoFault,
}

func TestExplainAgreesWithTheCorpus(t *testing.T) {
	for _, dir := range testenv.Cases(t, "cuda") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			dump, want := openDump(t, filepath.Join(dir, "core.zst")), readTruth(t, dir)
			v := explain(dump)
			expect(t, "fault", v.Fault, faults[want.Fault])
			expect(t, "kernel", string(v.Kernel), want.Kernel)
			expect(t, "function", string(v.Function), want.Function)
			expect(t, "block", v.Workgroup, wave.Known(want.Workgroup))
			expect(t, "stop_pc", v.StopPC, wave.Known(want.PC))
			expect(t, "wave_count", v.WaveCount, want.WaveCount)
			if want.ErrorPC.Known {
				expect(t, "fault_pc", v.FaultPC, want.ErrorPC)
			}
			// cuda-gdb knows no line for PyTorch, but the assertion does, and the program printed it.
			printed := string(testenv.ReadFile(t, filepath.Join(dir, "program.txt")))
			if want.Fault == "warp_assert" {
				expect(t, "the assertion is in the program's output", strings.Contains(printed, "Assertion `"+string(v.AssertMessage)+"` failed"), true)
				expect(t, "its place is in the program's output", strings.Contains(printed, v.AssertAt.Position()+": "), true)
			}
			if want.File != "" || want.Fault != "warp_assert" {
				expect(t, "file", strings.TrimPrefix(path.Base(string(v.File)), "."), want.File)
				expect(t, "line", int(v.Line), want.Line)
			}
			if want.Fault != "none" {
				expect(t, "confidence", v.Confidence, diagnose.Certain)
				expect(t, "first faulting thread", v.Wave.WorkItem(v.FaultingLanes[0]), wave.Known(want.Thread))
			}
			checkStack(t, v, want.CallStack)
			checkMini(t, dump, v)
		})
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// checkStack checks that cuda-gdb's frames are among ours, which add inlined calls.
func checkStack(t *testing.T, v *diagnose.Verdict, want []string) {
	rest := v.CallStack
	for _, function := range want {
		i := slices.IndexFunc(rest, func(f diagnose.Frame) bool { return string(f.Function) == function })
		if i < 0 && function != "??" {
			t.Errorf("the stack lacks %s: %+v", function, v.CallStack)
		}
		rest = rest[i+1:]
	}
}

// checkMini checks that the smallest dump explains itself as the original does.
func checkMini(t *testing.T, dump *coredump.Dump, want *diagnose.Verdict) {
	plan, err := shrink.PrepareDump(dump, shrink.Options{})
	file := filepath.Join(t.TempDir(), "mini.core")
	if err == nil {
		err = plan.WriteFile(file, safefile.WriteOptions{}, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	text := func(v diagnose.Verdict) string {
		v.Warnings = nil // they name modules, which are numbered afresh
		data, _ := json.Marshal(v)
		return string(data)
	}
	expect(t, "the mini dump's verdict", text(*explain(openDump(t, file))), text(*want))
	if info, _ := os.Stat(file); info.Size() > 1<<20+int64(want.WaveCount)<<11 {
		t.Errorf("the mini dump takes %d bytes", info.Size())
	}
}
