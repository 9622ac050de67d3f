package control

import (
	"maps"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/debug/process"
	"gpudbg/trap"
	"gpudbg/wave"
)

const slotSize = live.DebugSlotSize

// waveState is what we are doing with one wave. A wave that simply runs has none.
type waveState struct {
	// held is true while the wave is stopped, and reasons is why, as far as its registers no longer say.
	held    bool
	reasons wave.StopReasons
	// unjudged says that it has only just stopped.
	unjudged bool
	// pending has the stops that the user has yet to hear of, those at breakpoints last.
	pending []process.Stop
	// seen says that the wave's place has been shown or counted, and passed that its fault has been passed on.
	seen, passed bool
	// watches has a bit for each address watch that caught it.
	watches uint32

	// stepFrom is where a step on the GPU started: the instruction, or its copy in slot.
	stepFrom wave.Optional[wave.Address]
	original wave.Address
	slot     wave.Range

	// forUser marks the wave that the user steps. Without goals it is to stop after one instruction.
	forUser, arrived bool
	goals            []wave.Address
}

// home returns the true address for one in the wave's copy of an instruction.
func (s *waveState) home(pc wave.Address) wave.Address {
	if s.slot.Size() > 0 && s.slot.Start <= pc && pc <= s.slot.End {
		return s.original + (pc - s.slot.Start)
	}
	return pc
}

func (d *Debugger) stateOf(w *wave.Wave) *waveState {
	if d.waves[w.ID] == nil {
		d.waves[w.ID] = new(waveState)
	}
	return d.waves[w.ID]
}

// holdAt leaves a wave stopped at pc for no reason, in one write, which a rescue can simply resume.
func (d *Debugger) holdAt(w *wave.Wave, pc wave.Address) error {
	stub, err := d.process.ParkStub(w)
	if err != nil {
		return err
	}
	return d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) {
		abi.Resume(r)
		abi.Family.SetStep(r, false)
		abi.SetPC(r, pc)
		abi.Stop(r, stub)
	})
}

func (d *Debugger) resumeAt(w *wave.Wave, pc wave.Address, step bool) error {
	return d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) {
		abi.Resume(r)
		abi.SetPC(r, pc)
		abi.Family.SetStep(r, step)
	})
}

// settleWaves moves each wave that has stopped to its true PC, and forgets those that have ended.
func (d *Debugger) settleWaves(snapshot *wave.Snapshot) error {
	present := make(map[wave.ID]*waveState)
	for _, w := range snapshot.Waves {
		if w.Stop != nil && !d.stateOf(w).held {
			if err := d.settle(w, d.waves[w.ID]); err != nil {
				return err
			}
		}
		if state := d.waves[w.ID]; state != nil {
			present[w.ID] = state
		}
	}
	d.waves = present

	inUse := make(map[slotKey]wave.Range)
	for _, w := range snapshot.Waves {
		if state := d.waves[w.ID]; state != nil && state.slot.Size() > 0 {
			inUse[slotKey{w.Queue.ID, state.original}] = state.slot
		}
	}
	unchanged := maps.Equal(inUse, d.slots)
	if d.slots = inUse; unchanged {
		return nil
	}
	return d.recordSlots()
}

func (d *Debugger) recordSlots() error {
	var displaced []undo.Displaced
	for key, slot := range d.slots {
		displaced = append(displaced, undo.Displaced{Original: key.original, Copy: slot})
	}
	return d.process.SetDisplaced(displaced)
}

func (d *Debugger) settle(w *wave.Wave, state *waveState) error {
	reasons, pc := w.Reasons(), state.home(w.PC)
	stepped := state.stepFrom.Known
	if stepped && w.PC == state.stepFrom.Value && reasons&^wave.StopSingleStep == 0 {
		// Some GPUs stop a stepping wave at a context save, before its instruction.
		return d.resumeAt(w, w.PC, true)
	}
	if stepped {
		reasons |= wave.StopSingleStep
	}
	state.held, state.unjudged, state.stepFrom, state.slot = true, true, wave.Optional[wave.Address]{}, wave.Range{}
	if w.Fault() != wave.NoFault {
		state.reasons = 0
		return d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) { abi.SetPC(r, pc) })
	}
	if reasons.Has(wave.StopBreakpoint) {
		// The trap may be of a breakpoint that has been deleted since. Only the program's own is in its original code.
		own, code := amdgpu.RecordOf(w).TrapInstruction(trap.Breakpoint), make([]byte, trapSize)
		if _, err := d.process.Memory().ReadAt(code, pc-trapSize); err == nil && slices.Equal(code, own) {
			reasons ^= wave.StopBreakpoint | wave.StopDebugTrap
		} else {
			pc -= trapSize
		}
	}
	if state.reasons = reasons; reasons.Has(wave.StopWatchpoint) {
		record := amdgpu.RecordOf(w)
		control, err := record.ReadControl()
		if err != nil {
			return err
		}
		state.watches = record.ABI().Family.Watches(new(control.Registers()))
	}
	return d.holdAt(w, pc)
}

// release lets go of every wave that has nothing left to report.
func (d *Debugger) release() (emulated bool, err error) {
	for _, w := range d.snapshotWaves() {
		state := d.waves[w.ID]
		if state == nil || !state.held || w.Fault() != wave.NoFault || state.owes() {
			continue
		}
		state.seen, state.reasons = false, 0
		if err := d.start(w, state); err != nil {
			state.seen = true
			return false, err
		}
		if emulated = emulated || state.unjudged; !state.held && !state.stepFrom.Known && !state.forUser {
			delete(d.waves, w.ID)
		}
	}
	return emulated, nil
}

// start sets a held wave going: by one instruction if the user asks for that or it stands on a breakpoint.
func (d *Debugger) start(w *wave.Wave, state *waveState) error {
	onBreakpoint := d.planted[w.PC]
	if !onBreakpoint && (!state.forUser || len(state.goals) > 0) {
		state.held = false
		return d.resumeAt(w, w.PC, false)
	}
	in, code, err := d.instructionOf(w, w.PC)
	switch {
	case err != nil && onBreakpoint:
		return err
	case err != nil: // the GPU will say what is wrong with it
	case isEmulated(in):
		pc, err := d.emulate(w, w.PC, in)
		if err != nil {
			return err
		}
		if pc == w.PC && !state.forUser {
			// A jump to itself comes back to the breakpoint at once. Let the GPU take the time.
			state.held = false
			return d.resumeAt(w, pc, false)
		}
		state.unjudged, state.reasons = true, wave.StopSingleStep
		return nil
	}
	from := w.PC
	if onBreakpoint {
		if state.slot, err = d.displace(w, w.PC, code); err != nil {
			return err
		}
		state.original, from = w.PC, state.slot.Start
	}
	state.held, state.stepFrom = false, wave.Known(from)
	// The end of a wave reports no step, and some GPUs cannot trap after it.
	return d.resumeAt(w, from, in == nil || in.Flow != isa.End)
}
