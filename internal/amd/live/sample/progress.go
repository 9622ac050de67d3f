package sample

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"gpudbg/internal/amd/amdgpu"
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
	// Stuck waves keep being found at an instruction with just the registers and stack that they had there before.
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
	case h.lastChange > 0:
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
