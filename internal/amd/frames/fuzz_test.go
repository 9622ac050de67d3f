package frames

import (
	"testing"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testwave"
	"gpudbg/wave"
)

func FuzzRoutine(f *testing.F) {
	table := symbols.New(testwave.Load(f, testenv.ReadFile(f, testenv.Fixture("kernels", "gfx942", "digits.O2.co"))), symbols.Options{})
	code, err := table.Code(table.FunctionsNamed("split")[0].Range)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(code, uint8(0))
	f.Fuzz(func(t *testing.T, code []byte, family uint8) {
		target, err := isa.Lookup([]wave.Arch{"gfx942", "gfx90a", "gfx1100", "gfx1201"}[family%4], 0)
		if err != nil || len(code) < 4 {
			t.Skip()
		}
		r := &routine{flow: &flow{code: code, target: target}}
		if r.analyse() == nil && r.stateAt(0) == nil {
			t.Error("nothing is known at the entry")
		}
		for pc := range wave.Address(min(len(code), 1024)) {
			r.stateAt(pc)
		}
	})
}
