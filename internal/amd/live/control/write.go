package control

import (
	"encoding/binary"
	"fmt"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/trap"
	"gpudbg/wave"
)

// Write implements [process.Debugger].
func (d *Debugger) Write(w *wave.Wave, writes []eval.Write) error {
	if d.Table() == nil {
		return process.ErrNotRunning
	}
	for _, write := range writes {
		var err error
		if write.Register != "" {
			err = d.writeRegister(w, write.Register, write.Lane, write.Offset, write.Bytes)
		} else {
			err = d.writeMemory(w, write.Location, write.Bytes)
		}
		if err != nil {
			return err
		}
	}
	for _, b := range d.breakpoints {
		if b.Watch != nil && b.value != nil {
			_, _ = d.process.Memory().ReadAt(b.value, b.Watch.Start) // the user's own change is no hit
		}
	}
	if w != nil {
		if err := d.outdate(w); err != nil {
			return err
		}
	}
	return d.refresh()
}

// outdate makes the next snapshot a new one. The present one is never changed, as others may be reading it.
func (d *Debugger) outdate(w *wave.Wave) error {
	return d.process.EditWave(w, func(trap.ABI, *trap.Registers) {})
}

func (d *Debugger) writeMemory(w *wave.Wave, at eval.Location, data []byte) error {
	if at.Space == wave.Global {
		for address := range d.planted {
			if wave.RangeOf(at.Address, uint64(len(data))).Intersect(wave.RangeOf(address, trapSize)).Size() > 0 {
				return fmt.Errorf("there is a breakpoint at %v: delete it before changing the code", address)
			}
		}
		if d.process.Memory().Map().KindAt(at.Address) == wave.ReservedMemory {
			return fmt.Errorf("%v is in reserved address space, which only the GPU may be able to reach", at.Address)
		}
		return d.process.WriteMemory(data, at.Address)
	}
	for len(data) > 0 {
		piece, err := amdgpu.RecordOf(w).Locate(at.Space, at.Lane, at.Address)
		if err != nil {
			return &wave.MemoryError{Address: at.Address, Err: err}
		}
		n := min(uint64(len(data)), piece.Size())
		if err := d.process.WriteMemory(data[:n], piece.Start); err != nil {
			return err
		}
		data, at.Address = data[n:], at.Address+wave.Address(n)
	}
	return nil
}

func (d *Debugger) writeRegister(w *wave.Wave, name string, lane, offset int, data []byte) error {
	if whole, ok := strings.CutSuffix(name, "_hi"); ok {
		name, offset = whole, offset+4
	}
	switch name = strings.TrimSuffix(name, "_lo"); name {
	case "pc":
		value := binary.LittleEndian.AppendUint64(nil, uint64(w.PC))
		copy(value[offset:], data)
		return d.jump(w, wave.Address(binary.LittleEndian.Uint64(value)))
	case "scc":
		return d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) { abi.Family.SetSCC(r, data[0] != 0) })
	}
	place, ok := amdgpu.RecordOf(w).Place(name)
	switch {
	case !ok || offset+len(data) > place.Bits/8 || place.Lanes > 0 && lane >= place.Lanes:
		return fmt.Errorf("the wave has no such part of a register %s", name)
	case strings.HasPrefix(name, "ttmp") || strings.HasPrefix(name, "stat") || strings.HasPrefix(name, "trap") || name == "excp_flag_priv":
		return fmt.Errorf("%s belongs to the trap handler and the debugger, and cannot be set", name)
	case place.Lanes > 0:
		offset += 4 * lane
	}
	return d.process.WriteMemory(data, place.Address+wave.Address(offset))
}

func (d *Debugger) jump(w *wave.Wave, pc wave.Address) error {
	if err := checkInstructionStart(d.table, pc); err != nil {
		return err
	}
	if w.Fault() != wave.NoFault {
		return fmt.Errorf("wave %d has faulted, and cannot go on", w.ID)
	}
	*d.stateOf(w) = waveState{held: true, seen: true}
	return d.holdAt(w, pc)
}
