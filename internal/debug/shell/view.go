package shell

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// Target is a snapshot with what is worked out from it. It is safe for concurrent use.
type Target struct {
	Snapshot *wave.Snapshot
	Symbols  *symbols.Table
	// Verdict and Census do their work when first called.
	Verdict func() *diagnose.Verdict
	Census  func() *Census

	anyFault func() bool
	byID     func() map[wave.ID]int
	code     codeCache
}

func newTarget(table *symbols.Table, options diagnose.Options) *Target {
	snapshot := table.Snapshot()
	t := &Target{Snapshot: snapshot, Symbols: table}
	t.Verdict = sync.OnceValue(func() *diagnose.Verdict { return diagnose.Explain(snapshot, table, options) })
	t.Census = sync.OnceValue(t.takeCensus)
	t.anyFault = sync.OnceValue(func() bool {
		return slices.ContainsFunc(snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault })
	})
	t.byID = sync.OnceValue(func() map[wave.ID]int {
		index := make(map[wave.ID]int, len(snapshot.Waves))
		for i, w := range snapshot.Waves {
			index[w.ID] = i
		}
		return index
	})
	return t
}

// IndexOf returns where a wave is in the snapshot's list, or -1.
func (t *Target) IndexOf(id wave.ID) int {
	if id == 0 {
		return -1
	}
	// A dump numbers its waves in order, which saves building the index.
	if waves := t.Snapshot.Waves; id <= wave.ID(len(waves)) && waves[id-1].ID == id {
		return int(id - 1)
	}
	if i, ok := t.byID()[id]; ok {
		return i
	}
	return -1
}

// WaveByID returns the wave of that id, or nil.
func (t *Target) WaveByID(id wave.ID) *wave.Wave {
	if i := t.IndexOf(id); i >= 0 {
		return t.Snapshot.Waves[i]
	}
	return nil
}

// KernelName returns the name of the kernel that a wave runs, or "".
func (t *Target) KernelName(w *wave.Wave) string {
	if kernel := t.Symbols.KernelOf(w.Dispatch); kernel != nil {
		return kernel.Name
	}
	if function := t.Symbols.FunctionAt(w.SourcePC()); function != nil && function.IsKernel {
		return function.Name
	}
	return ""
}

// View is a target and the focus in it. It is a value, so a copy can be looked at
// while the session moves on.
type View struct {
	// Target is nil while there is no snapshot.
	*Target
	// Wave is nil if there are no waves.
	Wave        *wave.Wave
	Lane, Frame int
	// Breakpoints are marked in listings. Replace the slice; do not change it.
	Breakpoints []wave.Address
	// ExternalText has code listed by the vendor's tool.
	ExternalText bool

	// waveID outlives the snapshot.
	waveID wave.ID
}

// Terms returns the words of the GPU's vendor.
func (v View) Terms() wave.Terms {
	if v.Target == nil {
		return wave.Vendor("").Terms()
	}
	return v.Snapshot.Vendor.Terms()
}

// WithWave returns the view of a wave's innermost frame, in its first faulting or else first active lane.
func (v View) WithWave(w *wave.Wave) View {
	v.Wave, v.waveID, v.Frame, v.Lane = w, w.ID, 0, 0
	if w.Exec != 0 {
		v.Lane = bits.TrailingZeros64(uint64(w.Exec))
	}
	if verdict := v.Blame(); verdict != nil {
		v.Lane = verdict.Lane
	}
	return v
}

// Blamed returns the view of the wave and lane that the verdict blames, or v if it blames none.
func (v View) Blamed() View {
	if v.Target != nil && v.Verdict().Wave != nil {
		v = v.WithWave(v.Verdict().Wave)
		v.Lane = v.Verdict().Lane
	}
	return v
}

// Blame returns the verdict if it lays a fault on the wave in focus, and else nil.
func (v View) Blame() *diagnose.Verdict {
	if v.Wave == nil || v.Wave.Fault() == wave.NoFault || v.Verdict().Wave != v.Wave {
		return nil
	}
	return v.Verdict()
}

// FaultingLanes returns the lanes of the wave in focus that the verdict blames.
func (v View) FaultingLanes() wave.LaneMask {
	var mask wave.LaneMask
	if verdict := v.Blame(); verdict != nil {
		for _, lane := range verdict.FaultingLanes {
			mask |= 1 << lane
		}
	}
	return mask
}

// guilt returns the verdict if it names a guilty instruction, whichever wave is in focus.
func (v View) guilt() *diagnose.Verdict {
	if v.Target == nil || !v.anyFault() || !v.Verdict().FaultPC.Known {
		return nil
	}
	return v.Verdict()
}

// Stack returns the calls of the lane in focus. There must be a wave.
func (v View) Stack() unwind.Trace { return unwind.Stack(v.Symbols, v.Wave, v.Lane) }

// SelectedFrame returns the frame in focus. There must be a wave.
func (v View) SelectedFrame() unwind.Frame {
	frames := v.Stack().Frames
	return frames[min(v.Frame, len(frames)-1)]
}

// UserFrame returns the number of the innermost frame in the user's own code, or 0.
func (v View) UserFrame() int {
	if v.Wave == nil {
		return 0
	}
	return max(0, slices.IndexFunc(v.Stack().Frames, func(f unwind.Frame) bool { return !f.Toolchain && f.Line > 0 }))
}

func (v View) scope() eval.Scope {
	scope := eval.Scope{Wave: v.Wave, Lane: v.Lane}
	if v.Target != nil {
		scope.Table = v.Symbols
	}
	if v.Wave != nil {
		scope.Frame = new(v.SelectedFrame())
	}
	return scope
}

func (v View) noWave() error {
	if v.Snapshot.Incomplete {
		return fmt.Errorf("no %s could be read: see the warnings, or \"explain\"", v.Terms().Wave)
	}
	return errors.New("there are no " + v.Terms().Wave + "s on the GPU")
}

// Position returns a wave's workgroup and its number there as ROCgdb writes them: "(5,0,0)/2".
func Position(w *wave.Wave) string {
	group, index := "(?,?,?)", "?"
	if w.Workgroup.Position.Known {
		group = w.Workgroup.Position.String()
	}
	if w.Index.Known {
		index = w.Index.String()
	}
	return group + "/" + index
}
