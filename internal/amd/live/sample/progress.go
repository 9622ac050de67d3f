package sample

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/inquest"
	"gpudbg/wave"
)

const (
	// maxExamined bounds the waves whose registers are read in each sample.
	maxExamined = 256
	// maxStackExamined bounds the bytes of each one's stack.
	maxStackExamined = 64 << 10
	// repeatsForStuck is how often a wave must be found as it was before.
	repeatsForStuck = 2
	maxRemembered   = 1024
)

// State says what a wave that outlives a sample is doing.
type State string

// The states.
const (
	// Stuck waves keep being found at an instruction with just the registers and stack
	// that they had there before, or in a loop that polls one value and only counts its turns.
	Stuck State = "stuck"
	// Waiting waves look stuck, but another of their workgroup gets on, or may.
	Waiting State = "waiting"
	// Slow waves have come back to an instruction with other values.
	Slow State = "slow"
	// Stopped waves are halted by a fault or a trap.
	Stopped State = "stopped"
	// Undecided waves were not examined, or not caught at one instruction often enough.
	Undecided State = "undecided"
)

// history is what is known of one wave. Only its states at the same PC can be
// compared: a wave that spins is at another instruction each time.
type history struct {
	wave      *wave.Wave
	site      *site
	sightings int
	states    map[wave.Address]uint64
	// lastChange is the observation that last differed, and repeats counts the equal ones since.
	observations, lastChange, repeats int
	// probes counts the times that it was run on, and sameSpins how many of the last ones found it in spin.
	probes, sameSpins int
	spin              inquest.Spin
}

func (h *history) observeSpin(spin inquest.Spin, spins bool) {
	if h.probes++; spin != h.spin {
		h.spin, h.sameSpins = spin, 0
	}
	if spins {
		h.sameSpins++
	}
}

// wantsProbe reports whether only running the wave on can tell its change of state from progress.
func (h *history) wantsProbe(pc wave.Address, state uint64) bool {
	before, known := h.states[pc]
	if h.lastChange == 0 && (!known || before == state) {
		return false
	}
	// A wave that was at work may have come to a spin since.
	return h.probes == 0 || h.probes < 2*repeatsForStuck && h.sameSpins == 1 || bits.OnesCount(uint(h.observations)) == 1
}

func (h *history) observe(pc wave.Address, state uint64) {
	h.observations++
	switch before, known := h.states[pc]; {
	case known && before == state:
		h.repeats++
	case known:
		h.lastChange, h.repeats, h.states = h.observations, 0, nil
	}
	if h.states == nil || len(h.states) == maxRemembered {
		h.states = map[wave.Address]uint64{}
	}
	h.states[pc] = state
}

func (h *history) state() State {
	switch {
	case h.wave.Stop != nil:
		return Stopped
	// A wave that got on until lately has only missed its turn.
	case h.repeats >= repeatsForStuck && h.lastChange <= h.observations/2:
		return Stuck
	case h.sameSpins >= repeatsForStuck:
		return Stuck
	case h.lastChange > 0 && (h.sameSpins == 0 || h.probes > 1):
		return Slow
	}
	return Undecided
}

// examine takes fingerprints of whole workgroups that have outlived a sample, those examined before first.
func (c *collector) examine(waves []*wave.Wave) map[wave.ID]uint64 {
	states := map[wave.ID]uint64{}
	for _, again := range []bool{true, false} {
		for _, w := range waves {
			h := c.waves[w.ID]
			if _, done := states[w.ID]; done || h == nil || (h.observations > 0) != again || len(states) >= maxExamined {
				continue
			}
			for _, member := range w.Workgroup.Waves {
				if state, err := fingerprint(member); err == nil {
					states[member.ID] = state
				}
			}
		}
	}
	return states
}

// probe runs the examined waves on, if one of them calls for that. Otherwise it returns nil.
func (c *collector) probe(snapshot *wave.Snapshot, states map[wave.ID]uint64) map[wave.ID]inquest.Spin {
	var examined []*wave.Wave
	wanted := false
	for _, w := range snapshot.Waves {
		if state, ok := states[w.ID]; ok && c.waves[w.ID] != nil {
			examined, wanted = append(examined, w), wanted || c.waves[w.ID].wantsProbe(w.PC, state)
		}
	}
	if !wanted {
		return nil
	}
	return inquest.Spins(c.places.table, snapshot.Memory, examined)
}

var seed = maphash.MakeSeed()

// fingerprint leaves out status and trap registers, which a save alone can change.
func fingerprint(w *wave.Wave) (uint64, error) {
	registers, err := w.Registers()
	if err != nil {
		return 0, err
	}
	state := binary.LittleEndian.AppendUint64(nil, uint64(w.Exec))
	for _, register := range slices.Concat(registers.Scalar, registers.Vector, registers.Accumulation) {
		state = binary.LittleEndian.AppendUint64(state, register.Value)
		for _, value := range register.Lanes {
			state = binary.LittleEndian.AppendUint32(state, value)
		}
	}
	// Unoptimised code keeps its loop counters on the stack.
	if scratch, err := amdgpu.RecordOf(w).Scratch(); err == nil {
		stack := make([]byte, min(scratch.Size(), maxStackExamined))
		n, _ := w.ReadAt(stack, wave.PrivateWave, 0, 0)
		state = append(state, stack[:n]...)
	}
	return maphash.Bytes(seed, state), nil
}

// stateOf does not blame a wave for waiting at a barrier while another works.
func (c *collector) stateOf(h *history) State {
	state := h.state()
	if state == Stuck && slices.ContainsFunc(h.wave.Workgroup.Waves, func(other *wave.Wave) bool {
		otherState := c.waves[other.ID].state()
		return otherState == Slow || otherState == Undecided
	}) {
		return Waiting
	}
	return state
}
