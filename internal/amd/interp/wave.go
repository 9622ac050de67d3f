// Package interp executes AMD GPU instructions on a wave whose registers and
// memory may be only partly known.
//
// It serves both the replay of a crashed wave, where what cannot be known
// stays unknown, and the simulator, where everything is known. It knows one
// wave at a time: scheduling, barriers, faults and what memory holds are the
// caller's. Memory operations take effect at once, in program order.
package interp

import (
	"maps"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Quality says how far a value can be trusted. The greater is the worse.
type Quality uint8

// The qualities.
const (
	// Exact is what the hardware has, bit for bit.
	Exact Quality = iota
	// Approximate depends on a result that the hardware only approximates, such
	// as a reciprocal. It is usable, but a saved register need not equal it. The
	// result of an integer division is right and yet Approximate; [Machine.Bias]
	// tells such values from those that really vary.
	Approximate
	// Unknown has no meaningful bits.
	Unknown
)

// scalar is a scalar register. Bits are known one by one, since they may be lanes of a mask.
type scalar struct {
	bits, unknown uint32
	approximate   bool
}

// vector is a vector register. Halves are known separately, for 16-bit instructions.
type vector struct {
	lanes                                [64]uint32
	lowUnknown, highUnknown, approximate wave.LaneMask
	// spilled are the unknown lanes of which spills knows some bits.
	spilled wave.LaneMask
	spills  *[64]scalar
}

func (v *vector) unknown() wave.LaneMask { return v.lowUnknown | v.highUnknown }

// mark sets the quality of the given lanes.
func (v *vector) mark(lanes, unknown, approximate wave.LaneMask) {
	v.lowUnknown = v.lowUnknown&^lanes | unknown&lanes
	v.highUnknown = v.highUnknown&^lanes | unknown&lanes
	v.approximate = v.approximate&^lanes | approximate&lanes
	v.spilled &^= lanes
}

// Wave is the state of one wave.
type Wave struct {
	Target isa.Target
	PC     wave.Address
	// Mode is the MODE register: rounding, denormals and register indexing.
	Mode uint32
	// Scratch is the global address of the wave's private memory.
	Scratch wave.Optional[wave.Address]
	// LocalBase and PrivateBase start the apertures through which generic addresses
	// reach LDS and scratch. While they are unknown, every generic address is taken as global.
	LocalBase, PrivateBase wave.Optional[wave.Address]
	// ApproximatePath becomes true once a branch has depended on an Approximate value.
	ApproximatePath bool

	scalars [isa.SCC + 1]scalar
	// vectors are made on first use: most kernels touch few of the 512.
	vectors [isa.RegLimit - isa.V0]*vector
	zeroed  bool
	spills  map[slot]scalar
	// modeUnknown is true once an unknown value has been written to Mode.
	modeUnknown bool
}

// defaultMode rounds to nearest and keeps denormals, with IEEE and DX10 clamping on.
const defaultMode = 0x3f0

// NewWave returns a wave whose registers are all unknown.
func NewWave(target isa.Target) *Wave {
	w := &Wave{Target: target, Mode: defaultMode}
	for i := range w.scalars {
		w.scalars[i].unknown = ^uint32(0)
	}
	w.scalars[isa.SCC].unknown = 1
	return w
}

// ZeroUnknown makes every register that is unknown an exact zero, as a simulator wants.
func (w *Wave) ZeroUnknown() {
	w.zeroed = true
	for i := range w.scalars {
		s := &w.scalars[i]
		*s = scalar{bits: s.bits &^ s.unknown}
	}
	for _, v := range w.vectors {
		if v != nil {
			for lane := range v.unknown().All() {
				v.lanes[lane] = 0
			}
			v.mark(allLanes, 0, 0)
		}
	}
}

// Clone returns a copy that shares nothing with w.
func (w *Wave) Clone() *Wave { return w.CloneInto(new(Wave)) }

// CloneInto is Clone in the room of another wave, which it returns.
func (w *Wave) CloneInto(clone *Wave) *Wave {
	room := clone.vectors
	*clone = *w
	clone.spills = maps.Clone(w.spills)
	for i, v := range w.vectors {
		if v == nil {
			continue
		}
		if clone.vectors[i] = room[i]; room[i] == nil {
			clone.vectors[i] = new(vector)
		}
		if *clone.vectors[i] = *v; v.spills != nil {
			clone.vectors[i].spills = new(*v.spills)
		}
	}
	return clone
}

const allLanes = ^wave.LaneMask(0)

func (w *Wave) vector(r isa.Reg) *vector {
	v := w.vectors[r-isa.V0]
	if v == nil {
		v = &vector{}
		if !w.zeroed {
			v.mark(allLanes, allLanes, 0)
		}
		w.vectors[r-isa.V0] = v
	}
	return v
}

// Get returns a register's value in a lane. For a scalar register the lane does not matter.
func (w *Wave) Get(r isa.Reg, lane int) (uint32, Quality) {
	if !r.IsVector() {
		s := w.scalars[r]
		return s.bits, qualityOf(s.unknown != 0, s.approximate)
	}
	v := w.vectors[r-isa.V0]
	if v == nil {
		return 0, qualityOf(!w.zeroed, false)
	}
	return v.lanes[lane], qualityOf(v.unknown().Has(lane), v.approximate.Has(lane))
}

// Get64 returns the value of r and the register after it.
func (w *Wave) Get64(r isa.Reg, lane int) (uint64, Quality) {
	low, lowQuality := w.Get(r, lane)
	high, highQuality := w.Get(r+1, lane)
	return uint64(high)<<32 | uint64(low), max(lowQuality, highQuality)
}

// Set sets a register in a lane. For a scalar register the lane does not matter.
func (w *Wave) Set(r isa.Reg, lane int, value uint32, quality Quality) {
	if r.IsVector() {
		v := w.vector(r)
		v.lanes[lane] = value
		v.mark(1<<lane, lanesIf(quality == Unknown), lanesIf(quality == Approximate))
		return
	}
	s := scalar{bits: value, approximate: quality == Approximate}
	if quality == Unknown {
		s = scalar{unknown: ^uint32(0)}
	}
	if r == isa.SCC {
		s.bits, s.unknown = s.bits&1, s.unknown&1
	}
	w.scalars[r] = s
}

// Set64 sets r and the register after it.
func (w *Wave) Set64(r isa.Reg, lane int, value uint64, quality Quality) {
	w.Set(r, lane, uint32(value), quality)
	w.Set(r+1, lane, uint32(value>>32), quality)
}

// Lanes returns a vector register's storage, to read or write in bulk. Writing does not change its quality.
func (w *Wave) Lanes(r isa.Reg) []uint32 { return w.vector(r).lanes[:w.Target.Lanes()] }

// Forget makes registers unknown in every lane.
func (w *Wave) Forget(regs isa.RegSet) {
	for r := range regs.All() {
		if r.IsVector() {
			w.vector(r).mark(allLanes, allLanes, 0)
		} else {
			w.Set(r, 0, 0, Unknown)
		}
	}
}

// Exec returns the lanes that are known to be active, and those that may or may not be.
func (w *Wave) Exec() (active, unknown wave.LaneMask) {
	low, high := w.scalars[isa.ExecLo], w.scalars[isa.ExecHi]
	if w.Target.Lanes() == 32 {
		high = scalar{}
	}
	unknown = wave.LaneMask(high.unknown)<<32 | wave.LaneMask(low.unknown)
	return (wave.LaneMask(high.bits)<<32 | wave.LaneMask(low.bits)) &^ unknown, unknown
}

// SetExec sets the exec mask.
func (w *Wave) SetExec(active wave.LaneMask) { w.Set64(isa.ExecLo, 0, uint64(active), Exact) }

func qualityOf(unknown, approximate bool) Quality {
	switch {
	case unknown:
		return Unknown
	case approximate:
		return Approximate
	}
	return Exact
}

func lanesIf(condition bool) wave.LaneMask {
	if condition {
		return allLanes
	}
	return 0
}
