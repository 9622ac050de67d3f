package eval_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

type truth struct {
	Lanes      []int                      `json:"faulting_lanes"`
	KernelArgs map[string]json.RawMessage `json:"kernel_args"`
}

// crash returns the scopes of the first faulting lane's frames, by function.
func crash(t testing.TB, name string) (map[string]eval.Scope, truth) {
	t.Helper()
	dir := testenv.Corpus(t, "rocm", name)
	dump, err := coredump.Open(testenv.DumpFiles(dir), coredump.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dump.Close() })
	var want truth
	if err := json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "truth.json")), &want); err != nil {
		t.Fatal(err)
	}
	table := symbols.New(dump.Snapshot, symbols.Options{SearchPath: []string{dir}})
	w := dump.Snapshot.Waves[slices.IndexFunc(dump.Snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault })]
	scopes := map[string]eval.Scope{}
	for _, frame := range unwind.Stack(table, w, want.Lanes[0]).Frames {
		scopes[frame.Function] = eval.Scope{Table: table, Wave: w, Lane: want.Lanes[0], Frame: &frame}
	}
	return scopes, want
}

func listing(variables []eval.Variable, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var parts []string
	for _, v := range variables {
		if v.Err != nil {
			parts = append(parts, fmt.Sprintf("%s = <%v>", v.Name, v.Err))
		} else {
			parts = append(parts, v.Name+" = "+v.Value.Text(eval.Natural))
		}
	}
	return strings.Join(parts, "; ")
}

// The values follow from each program's source and its faulting lane.
func TestCorpusVariables(t *testing.T) {
	for name, checks := range map[string][][3]string{
		"trap_callee_O0-gfx942": {
			{"divide", "top", "1842"}, {"divide", "pivot", "0"}, {"divide", "rows", "512"},
			{"eliminate", "*row@4", "{0, 1842, 1843, 1844}"}, {"eliminate", "row[column + 1]", "1842"},
			{"solve_row", "r", "460"}, {"solve_row", "row", "{0, 1842, 1843, 1844}"}, {"solve_row", "matrix[r*4 + 3]", "1844"},
			{"solve", "r == blockIdx.x * blockDim.x + threadIdx.x", "true"}, {"solve", "gridDim", "{x = 4, y = 1, z = 1}"},
		},
		"assert_O0-gfx942": {
			{"row_of", "token", "50257"}, {"row_of", "vocabulary", "1000"}, {"embed", "i", "329"}, {"embed", "tokens[i]", "50257"},
			{"embed", "tokens[i - 1]", "136"}, {"__assert_fail", "*file@13", `"embedding.hip"`},
		},
		"oob_store_O0-gfx942":      {{"scatter<float, 3>", "i", "1413"}, {"scatter<float, 3>", "index[i] + 0x20000000", "5"}, {"scatter<float, 3>", "in[i]", "706.5"}},
		"oob_store_nodebug-gfx942": {{"scatter<float, 3>", "arg2[3]", "1.5"}, {"scatter<float, 3>", "arg4", "2048"}, {"scatter<float, 3>", "i", "error: compile with -g"}},
		"oob_store-gfx942":         {{"scatter<float, 3>", "i", "error: optimised out"}, {"scatter<float, 3>", "n", "2048"}},
		// Here the compiler's word alone would give wrong values.
		"trap_callee-gfx90a": {
			{"solve_row", "matrix", "error: written since the call"}, {"solve_row", "row[1]", "1842"}, {"eliminate", "row[2]", "1843"}, {"divide", "top", "1842"},
		},
		"lds_barrier-gfx1201": {{"gather_sum", "v", "error: being loaded"}},
	} {
		t.Run(name, func(t *testing.T) {
			scopes, want := crash(t, name)
			for _, c := range checks {
				expect(t, scopes[c[0]], c[1], c[2])
			}
			for _, scope := range scopes {
				if scope.Frame.Code.IsKernel && !scope.Frame.Inlined && !strings.Contains(name, "nodebug") {
					for arg, value := range want.KernelArgs {
						expect(t, scope, arg, strings.Trim(string(value), `"`))
					}
				}
			}
		})
	}
}
