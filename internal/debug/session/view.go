package session

import (
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

// View is a target and the focus in it. It is a value, so a copy can be looked at
// while the session moves on.
type View struct {
	// Target is nil while there is no snapshot.
	*Target
	// Host is the CPU's thread that is in focus in place of a wave, or nil.
	Host *diagnose.HostThread
	// Wave is nil if there are no waves, or a host thread is in focus.
	Wave        *wave.Wave
	Lane, Frame int
	// Earlier, unless 0, is an instruction such as the guilty one at which the calls are shown, in place of where the wave stopped.
	Earlier wave.Address
	Settings

	// waveID outlives the snapshot.
	waveID wave.ID
}

// Settings outlast the focus. Replace their slices; do not change them.
type Settings struct {
	// Breakpoints are marked in listings.
	Breakpoints []wave.Address
	// ExternalText has code listed by the vendor's tool.
	ExternalText bool
	// Elements is how many are shown of a value; 0 means the usual number.
	Elements int
	// Substitutions say where sources have moved to.
	Substitutions []Substitution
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
	v.Wave, v.waveID, v.Frame, v.Lane, v.Earlier, v.Host = w, w.ID, 0, w.Exec.First(), 0, nil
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

// Guilt returns the verdict if it names a guilty instruction, whichever wave is in focus.
func (v View) Guilt() *diagnose.Verdict {
	if v.Target == nil || !v.anyFault() || !v.Verdict().FaultPC.Known {
		return nil
	}
	return v.Verdict()
}

// Stack returns the calls of the lane in focus. There must be a wave.
func (v View) Stack() unwind.Trace {
	if v.Earlier != 0 {
		return unwind.StackAt(v.Symbols, v.Wave, v.Lane, v.Earlier)
	}
	return unwind.Stack(v.Symbols, v.Wave, v.Lane)
}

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

// Scope returns where names are looked up. [Session.ScopeOf] adds the user's own.
func (v View) Scope() eval.Scope {
	scope := eval.Scope{Wave: v.Wave, Lane: v.Lane}
	if v.Target != nil {
		scope.Table = v.Symbols
	}
	if v.Wave != nil {
		scope.Frame = new(v.SelectedFrame())
	}
	return scope
}

// NoWave says why there is no wave to look at.
func (v View) NoWave() error {
	if v.Host != nil && len(v.Snapshot.Waves) > 0 {
		return fmt.Errorf(`a thread of the host is in focus, of which only the calls are known: "wave blamed" or "wave ID" goes to a %s`, v.Terms().Wave)
	}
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

// WithLane returns the view of another lane, in the same frame if that lane has it.
func (v View) WithLane(lane int) View {
	if v.Lane = lane; v.Frame > 0 {
		v.Frame = min(v.Frame, len(v.Stack().Frames)-1)
	}
	return v
}
