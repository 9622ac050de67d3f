package control

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/trap"
	"gpudbg/wave"
)

// smallestBlock is what every GPU can watch. Some claim 64 bytes, not all truly.
const smallestBlock = 128

var watchModes = map[process.WatchMode]kfd.WatchMode{process.WatchRead: kfd.WatchRead, process.WatchWrite: kfd.WatchWrite, process.WatchAll: kfd.WatchAll}

// block returns the aligned power of two that covers the watched bytes.
func block(w *process.Watch) wave.Range {
	size := max(uint64(1)<<bits.Len64(uint64(w.Start^(w.End-1))), smallestBlock)
	return wave.RangeOf(w.Start&^wave.Address(size-1), size)
}

// dropWatches comes before a detach. The driver would clear them only after it has
// resumed the queues, and a wave that hit one in between would kill the program.
func (d *Debugger) dropWatches() error {
	for _, b := range d.breakpoints {
		b.Disabled = b.Disabled || b.Watch != nil
	}
	if err := d.armWatches(); err != nil && d.process.Alive() {
		return err
	}
	return nil
}

func (d *Debugger) disarm(w *breakpoint) error {
	for gpu, slot := range w.slots {
		if err := d.process.Driver.ClearWatch(gpu, slot); err != nil {
			return err
		}
		delete(w.slots, gpu)
	}
	return nil
}

// armWatches sets and clears the GPUs' watch registers, and the trap bit of present and future waves.
func (d *Debugger) armWatches() error {
	armed, changed := false, false
	for _, b := range d.breakpoints {
		if b.Watch == nil {
			continue
		}
		armed = armed || !b.Disabled
		if isSet := len(b.slots) > 0; isSet && b.Disabled {
			changed = true
			if err := d.disarm(b); err != nil {
				return err
			}
		} else if !isSet && !b.Disabled {
			changed = true
			if err := d.arm(b); err != nil {
				b.Disabled = true
				return errors.Join(err, d.disarm(b))
			}
		}
	}
	if !changed {
		return nil
	}
	var traps kfd.Traps
	if armed {
		traps = kfd.TrapOnAddressWatch
	}
	if _, err := d.process.Driver.SetLaunchTraps(traps, kfd.TrapOnAddressWatch); err != nil {
		return err
	}
	for _, w := range d.snapshotWaves() {
		if err := d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) { abi.Family.SetTrapOnWatch(r, armed) }); err != nil {
			return err
		}
	}
	return nil
}

func (d *Debugger) arm(b *breakpoint) error {
	w := b.Watch
	b.value, b.slots = make([]byte, w.Size()), make(map[wave.AgentID]kfd.WatchSlot)
	if _, err := d.process.Memory().ReadAt(b.value, w.Start); err != nil {
		return err
	}
	block := block(w)
	for _, agent := range d.process.Agents() {
		// These bits of the GPU's debug properties give the highest address bit that it can ignore.
		const highestShift, highestMask = 4, 0x3f
		if highest := agent.DebugProp >> highestShift & highestMask; bits.Len64(block.Size()-1) > int(min(highest, 31))+1 {
			return fmt.Errorf("GPU %d cannot watch a block of %s, which these bytes would need", agent.GPUID, terminal.Size(block.Size()))
		}
		slot, err := d.process.Driver.SetWatch(agent.GPUID, block.Start, ^uint32(block.Size()-1), watchModes[w.Mode])
		if errors.Is(err, unix.ENOMEM) {
			return fmt.Errorf("GPU %d has no watchpoint left: its four are shared by all its processes", agent.GPUID)
		} else if err != nil {
			return err
		}
		b.slots[agent.GPUID] = slot
	}
	return nil
}

// judgeTouches sorts the hits of the watched bytes from those of their neighbours.
func (d *Debugger) judgeTouches(waves []*wave.Wave) error {
	slices.SortStableFunc(waves, gridOrder)
	for _, b := range d.breakpoints {
		if b.Watch == nil {
			continue
		}
		caught := slices.DeleteFunc(slices.Clone(waves), func(w *wave.Wave) bool {
			slot, set := b.slots[w.Queue.Agent.ID]
			return !set || d.waves[w.ID].watches>>slot&1 == 0
		})
		if len(caught) == 0 {
			continue
		}
		touch := process.Touch{Old: b.value, New: make([]byte, b.Watch.Size()), Block: block(b.Watch)}
		if _, err := d.process.Memory().ReadAt(touch.New, b.Watch.Start); err != nil {
			return err
		}
		if b.value = slices.Clone(touch.New); b.Watch.Mode == process.WatchWrite && bytes.Equal(touch.Old, touch.New) {
			continue
		}
		for _, stop := range d.culprits(caught, b, touch) {
			state := d.waves[stop.Wave]
			state.pending, state.reasons = slices.Insert(state.pending, 0, stop), state.reasons|wave.StopWatchpoint
			if b.Watch.Mode == process.WatchWrite {
				break // one change is one stop, however many waves had a part in it
			}
		}
	}
	return nil
}

// culprits gives a stop for each wave whose last access reached the watched bytes. Failing that
// it gives one for a wave that may have, or none if all are shown to have missed them.
func (d *Debugger) culprits(waves []*wave.Wave, b *breakpoint, touch process.Touch) []process.Stop {
	var shown, suspected []process.Stop
	anyShown := false
	for _, w := range waves {
		own, stop, inBlock := touch, process.Stop{Cause: process.HitWatchpoint, Wave: w.ID, Breakpoint: b.Breakpoint}, false
		if access := d.lastAccess(w, b.Watch.Mode); access != nil {
			for n := range (access.Lanes &^ (access.UnknownAddress | access.Maybe | access.Local | access.Private)).All() {
				reached := wave.RangeOf(access.Address[n], uint64(access.Size))
				if inBlock = inBlock || reached.Intersect(touch.Block).Size() > 0; reached.Intersect(b.Watch.Range).Size() > 0 {
					own.Instruction, stop.Lane, anyShown = wave.Known(access.PC), wave.Optional[int]{Value: n, Known: !access.Scalar}, true
					break
				}
			}
		}
		_, stops, err := b.Triggers(d.table, w)
		switch stop.Touch, stop.Problem = &own, err; {
		case !stops:
		case own.Instruction.Known:
			shown = append(shown, stop)
		case !inBlock || !d.ranPrecisely || !bytes.Equal(touch.Old, touch.New):
			suspected = append(suspected, stop)
		}
	}
	if anyShown {
		return shown
	}
	return suspected[:min(len(suspected), 1)]
}

// lastAccess recomputes the wave's last access of the watched kind, with all that has been written since unknown.
func (d *Debugger) lastAccess(w *wave.Wave, mode process.WatchMode) *interp.Access {
	state, err := replay.SavedState(w)
	if err != nil {
		return nil
	}
	var (
		last    *isa.Instruction
		lastPC  wave.Address
		written []isa.RegSet
	)
	_, err = walkTo(d.table, state.Target, w.PC, func(pc wave.Address, in *isa.Instruction) {
		if in.Access != nil && (mode == process.WatchAll || (mode == process.WatchRead) == (in.Access.Kind == wave.Read)) {
			last, lastPC, written = in, pc, nil
		} else if dependsOnPC(in) {
			last = nil // the wave may have come another way
		}
		written = append(written, in.Writes())
	})
	if err != nil || last == nil {
		return nil
	}
	for _, registers := range written {
		state.Forget(registers)
	}
	return interp.AccessOf(state, lastPC, last)
}
