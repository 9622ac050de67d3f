package cuda

import (
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// forgetfulLane has lost one register, which must therefore be computed again.
type forgetfulLane struct {
	stoppedLane
	lost sass.Register
}

func (l forgetfulLane) Register(r sass.Register) (uint32, bool) {
	if r == l.lost {
		return 0, false
	}
	return l.stoppedLane.Register(r)
}

// The GPU is the oracle for the arithmetic: whatever can be computed again must
// come out as the register that the dump holds.
func TestRecoveryAgreesWithTheGPU(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Fixture("cuda", "*.zst"))
	for _, dir := range testenv.Cases(t, "cuda") {
		if !strings.HasSuffix(dir, "full_grid") {
			paths = append(paths, filepath.Join(dir, "core.zst"))
		}
	}
	checked := 0
	for _, path := range paths {
		for _, w := range open(t, testenv.ReadFile(t, path)).Snapshot.Waves {
			checked += checkRecovery(t, path, w.Source.(*warp))
		}
	}
	if t.Log(checked, "registers"); checked < 1000 {
		t.Errorf("only %d registers could be computed again", checked)
	}
}

func checkRecovery(t *testing.T, path string, w *warp) (checked int) {
	code, m := w.codeAround(w.PC)
	registers, err := w.Registers()
	// The driver's handler overwrites the registers of a failed assertion.
	if code == nil || err != nil || w.exception == failedAssertion {
		return 0
	}
	lanes, _ := w.Lanes()
	for _, lane := range lanes {
		if !lane.Active || lane.Number%5 != 0 {
			continue
		}
		state := stoppedLane{lane, w, registers, m}
		for file, count := range map[sass.File]int{sass.General: len(registers.Vector), sass.Uniform: 16, sass.Predicate: 7} {
			for n := range count {
				r := sass.Register{File: file, Number: uint8(n)}
				recovery := code.Recover(code.Passage(w.PC, w.PC), forgetfulLane{state, r})
				got, ok := recovery.Register(r)
				if !ok || recovery.Reloaded && w.Fault() != wave.NoFault {
					continue // a load that faulted wrote nothing that it read
				}
				checked++
				if want, _ := state.Register(r); got != want {
					t.Errorf("%s: warp %d, lane %d: %v comes out as %#x, but the GPU had %#x", path, w.ID, lane.Number, r, got, want)
				}
			}
		}
	}
	return checked
}
