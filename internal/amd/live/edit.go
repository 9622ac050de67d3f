package live

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/trap"
	"gpudbg/wave"
)

// DebugSlotSize is the size of the slots that debugger memory is divided into.
const DebugSlotSize = 32

// edit changes a wave's saved state in one write, so that a kill cannot leave half of it.
// It fails for a wave of an expired snapshot.
func (p *Process) edit(w *wave.Wave, change func(trap.ABI, *trap.Registers)) error {
	record := amdgpu.RecordOf(w)
	control, err := record.ReadControl()
	if err != nil {
		return err
	}
	before, registers, abi := control.Bytes, control.Registers(), record.ABI()
	abi.Claim(&registers, w.ID)
	change(abi, &registers)
	if control.SetRegisters(&registers); control.Bytes == before {
		return nil
	}
	return p.memory.WriteAt(control.Bytes[:], control.Address)
}

// EditWave changes a wave of the present suspension with the functions of package trap.
// Detaching, or a rescue, resumes it and clears its step and watch bits. They also take a
// wave whose reason is still a breakpoint to be one instruction past that breakpoint.
func (p *Process) EditWave(w *wave.Wave, change func(trap.ABI, *trap.Registers)) error {
	if !p.record.Controlled {
		p.record.Controlled = true
		if err := p.saveRecord(); err != nil {
			p.record.Controlled = false
			return err
		}
	}
	p.outdateSnapshot()
	return p.edit(w, change)
}

// StopWave halts a wave, so that it stays where it is when its queue resumes.
func (p *Process) StopWave(w *wave.Wave) error {
	stub, err := p.ParkStub(w)
	if err != nil {
		return err
	}
	return p.EditWave(w, func(abi trap.ABI, r *trap.Registers) { abi.Stop(r, stub) })
}

// ResumeWave lets a stopped wave go on when its queue resumes.
func (p *Process) ResumeWave(w *wave.Wave) error { return p.EditWave(w, trap.ABI.Resume) }

// ParkStub returns the trap instruction at which a wave that is stopped waits, or 0 on a GPU that needs none.
func (p *Process) ParkStub(w *wave.Wave) (wave.Address, error) {
	record := amdgpu.RecordOf(w)
	if !record.ABI().Parks() {
		return 0, nil
	}
	free, err := p.DebugMemory(w.Queue.ID)
	if err != nil {
		return 0, err
	}
	stub, written := p.suspension.parkStubs[w.Queue.ID]
	if !written {
		stub = free.Start - DebugSlotSize
		if err := p.memory.WriteAt(record.TrapInstruction(trap.AssertTrap), stub); err != nil {
			return 0, err
		}
		p.suspension.parkStubs[w.Queue.ID] = stub
	}
	return stub, nil
}

// DebugMemory returns the slots of executable memory that the runtime has set aside with a
// suspended queue, for displaced steps. The slot before them is the park stub's.
func (p *Process) DebugMemory(queue wave.QueueID) (wave.Range, error) {
	if !p.Suspended() || !p.suspension.holds(queue) {
		return wave.Range{}, errRunning
	}
	i := slices.IndexFunc(p.suspension.entries, func(e amdgpu.QueueEntry) bool { return e.QueueID == queue })
	if i < 0 {
		return wave.Range{}, fmt.Errorf("queue %d has been destroyed", queue)
	}
	base := p.suspension.entries[i].SaveArea
	header, err := amdgpu.ReadSaveAreaHeader(p.Memory(), base)
	if err != nil {
		return wave.Range{}, err
	}
	all := wave.RangeOf(base+wave.Address(header.DebugOffset), uint64(header.DebugSize))
	free := wave.Range{Start: (all.Start+DebugSlotSize-1)&^(DebugSlotSize-1) + DebugSlotSize, End: all.End &^ (DebugSlotSize - 1)}
	if header.DebugOffset == 0 || free.Size() == 0 {
		return wave.Range{}, fmt.Errorf("the runtime has set no memory aside for a debugger with queue %d: use a newer ROCm", queue)
	}
	return free, nil
}

// SetLaunchMode says how new waves start. Going back to normal releases none that were halted.
func (p *Process) SetLaunchMode(mode kfd.LaunchMode) error {
	if mode != kfd.LaunchNormal && !p.record.HaltedLaunches {
		p.record.HaltedLaunches, p.record.Controlled = true, true
		if err := p.saveRecord(); err != nil {
			return err
		}
	}
	return p.Driver.SetLaunchMode(mode)
}

// Patch overwrites code, the GPU's or the host's, until [Process.Unpatch], a detach or a rescue.
// Patch GPU code only while the queues are suspended.
func (p *Process) Patch(addr wave.Address, code []byte) error {
	place := wave.RangeOf(addr, uint64(len(code)))
	if slices.ContainsFunc(p.record.Patches, func(other undo.Patch) bool {
		return place.Intersect(wave.RangeOf(other.Address, uint64(len(other.Patched)))).Size() > 0
	}) {
		return fmt.Errorf("the code at %v is already patched", addr)
	}
	patch := undo.Patch{Address: addr, Original: make([]byte, len(code)), Patched: bytes.Clone(code)}
	if _, err := p.memory.ReadAt(patch.Original, addr); err != nil {
		return err
	}
	// Views keep the list that they were made with, so it is never changed in place.
	earlier := p.record.Patches
	p.record.Patches, p.record.Controlled = append(slices.Clip(earlier), patch), true
	if err := p.saveRecord(); err != nil {
		p.record.Patches = earlier
		return err
	}
	return p.WriteMemory(code, addr)
}

// Patches lists the patches that are in place. A forked child has copies of the host's.
func (p *Process) Patches() []undo.Patch { return p.record.Patches }

// Unpatch takes back the patch at addr. Code that has been unloaded since is left alone.
func (p *Process) Unpatch(addr wave.Address) error {
	i := slices.IndexFunc(p.record.Patches, func(patch undo.Patch) bool { return patch.Address == addr })
	if i < 0 {
		return fmt.Errorf("there is no patch at %v", addr)
	}
	if _, err := p.restore(p.record.Patches[i]); err != nil {
		return err
	}
	p.record.Patches = slices.Delete(slices.Clone(p.record.Patches), i, i+1)
	return p.saveRecord()
}

// restore reports whether the patch was still there.
func (p *Process) restore(patch undo.Patch) (bool, error) {
	present := make([]byte, len(patch.Patched))
	if _, err := p.memory.ReadAt(present, patch.Address); errors.Is(err, ErrGone) {
		return false, err
	} else if err != nil || !bytes.Equal(present, patch.Patched) {
		return false, nil
	}
	return true, p.WriteMemory(patch.Original, patch.Address)
}

// SetDisplaced records the copies of instructions that waves may be executing. List a copy
// before aiming a wave at it, and until the last wave has been moved back.
func (p *Process) SetDisplaced(displaced []undo.Displaced) error {
	p.record.Displaced, p.record.Controlled = slices.Clone(displaced), true
	return p.saveRecord()
}
