package eval_test

import (
	"errors"
	"fmt"
	"testing"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

// knownValues are those of known.hip in a lane, where n is 7.
func knownValues(lane int) map[string]any {
	index, ratio, out := lane*5+7, float64(lane)/2, testwave.Buffer
	loaded := 1000 + lane&3
	pair := fmt.Sprintf("{low = %d, high = %v}", index, ratio)
	return map[string]any{
		"out": out, "n": 7, "lane": lane, "constant": 77, "uniform": 21, "index": index, "salvaged": index + 9, "far": index << 33,
		"narrow": -lane, "byte": lane + 200, "odd": lane&1 == 1, "ratio": ratio, "fine": float64(lane) + 0.25,
		"slot": out + wave.Address(4*(128+lane)), "two.low": index, "two.high": ratio, "table[2]": lane + 2,
		"result": loaded*lane + lane/2, "inner": 21 - lane, "both": 2*index + 1, "half": index, "whole": 2 * index,
		"from": out, "factor": lane, "pair": pair, "loaded": loaded, "product": loaded * lane, "sum": index + lane,
		"seed": index, "given.a": index, "given.r": index + 1,
	}
}

// A variable that is shown has its value, at every instruction and in every frame.
func TestVariablesAreRightOrAbsent(t *testing.T) {
	const lane = 13
	for level, arch := range map[string]wave.Arch{"-O0": "gfx942", "-O1": "gfx90a", "-O2": "gfx1030", "-O3": "gfx942"} {
		t.Run(level, func(t *testing.T) {
			run := testwave.Start(t, testwave.Compile(t, "testdata/known.hip", arch, level, "-g", "-w"), arch, "known", 7)
			table, shown, values := symbols.New(run.Snapshot, symbols.Options{}), map[string]bool{}, knownValues(lane)
			for running := true; running; running = run.Step() {
				for _, frame := range unwind.Stack(table, run.Wave, lane).Frames {
					for name, want := range values {
						v, err := eval.Scope{Table: table, Wave: run.Wave, Lane: lane, Frame: &frame}.Evaluate(name)
						_, unreadable := errors.AsType[*wave.MemoryError](err)
						switch got := v.Text(eval.Natural); {
						case err == nil && got == fmt.Sprint(want):
							shown[name] = true
						case unreadable, err == nil && (v.Location.Space != wave.PrivateLane || shown[name]): // on the stack, it holds anything until it is set
							t.Fatalf("at %v, %s is %s (%v), want %v", frame.PC-testwave.LoadAddress, name, got, err, want)
						}
					}
				}
			}
			if !shown["constant"] || !shown["index"] || !shown["from"] || level == "-O0" && len(shown) < len(values) {
				t.Errorf("only these were ever shown: %v", shown)
			}
		})
	}
}
