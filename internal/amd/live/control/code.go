package control

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/replay"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/trap"
	"gpudbg/wave"
)

const (
	// longestInstruction leaves room in a slot for the trap after the copy.
	longestInstruction = 20
	trapSize           = 4
)

// archAt returns the architecture of the code at an address. A process can have GPUs of several.
func archAt(table *symbols.Table, address wave.Address) (wave.Arch, error) {
	agents := table.Snapshot().Agents
	if !slices.ContainsFunc(agents, func(a *wave.Agent) bool { return a.Arch != agents[0].Arch }) && len(agents) > 0 {
		return agents[0].Arch, nil
	}
	if object := table.ObjectAt(address); object != nil {
		// The metadata names the target: gfx942, gfx90a:xnack-, or gfx10-3-generic for all gfx103x.
		file, _ := object.ELF()
		if target := regexp.MustCompile(`amdgcn-amd-amdhsa--(gfx[0-9a-f]+)(?:-(\d))?`).FindSubmatch(file); target != nil {
			for _, agent := range agents {
				if strings.HasPrefix(string(agent.Arch), string(target[1])+string(target[2])) {
					return agent.Arch, nil
				}
			}
		}
	}
	return "", fmt.Errorf("the process has GPUs of several kinds, and nothing says which the code at %v is for", address)
}

// decodeAt reads the original code, whatever breakpoints are in it.
func decodeAt(memory wave.Memory, target isa.Target, pc wave.Address) (*isa.Instruction, []byte, error) {
	code := make([]byte, longestInstruction)
	n, err := memory.ReadAt(code, pc)
	if n == 0 {
		return nil, nil, err
	}
	in, err := target.Decode(code[:n])
	if err != nil {
		return nil, nil, fmt.Errorf("the instruction at %v: %w", pc, err)
	}
	return in, code[:in.Size], nil
}

func (d *Debugger) instructionOf(w *wave.Wave, pc wave.Address) (*isa.Instruction, []byte, error) {
	target, err := isa.Lookup(w.Queue.Agent.Arch, w.LaneCount)
	if err != nil {
		return nil, nil, err
	}
	return decodeAt(d.process.Memory(), target, pc)
}

// walkTo decodes a function from its entry up to an address, and returns where the walk ended.
func walkTo(table *symbols.Table, target isa.Target, end wave.Address, visit func(wave.Address, *isa.Instruction)) (wave.Address, error) {
	function := table.FunctionAt(end)
	if function == nil {
		return 0, fmt.Errorf("%v is in no function", end)
	}
	code, _ := table.Code(function.Range) // a short read fails to decode
	pc := function.Start
	for pc < end {
		in, err := target.Decode(code[min(int(pc-function.Start), len(code)):])
		if err != nil {
			return 0, fmt.Errorf("the code before %v cannot be decoded: %w", end, err)
		}
		visit(pc, in)
		pc += wave.Address(in.Size)
	}
	return pc, nil
}

// checkInstructionStart keeps a breakpoint out of the middle of an instruction, which it would corrupt.
func checkInstructionStart(table *symbols.Table, address wave.Address) error {
	arch, err := archAt(table, address)
	if err != nil {
		return err
	}
	target, err := isa.Lookup(arch, 64) // lengths do not depend on the lanes
	if err != nil {
		return err
	}
	last := address
	end, err := walkTo(table, target, address, func(pc wave.Address, _ *isa.Instruction) { last = pc })
	if err == nil && end != address {
		return fmt.Errorf("%v is inside the instruction at %v", address, last)
	}
	return err
}

// pastPreload moves a place out of the first bytes of a kernel that has its arguments preloaded,
// as MI300's can. Only old firmware starts a wave there.
func pastPreload(table *symbols.Table, address wave.Address) wave.Address {
	const prologue, preloadField, countMask = 256, 58, 0x7f
	kernel := table.KernelAt(address)
	if kernel == nil || kernel.Descriptor == 0 || address >= kernel.Start+prologue {
		return address
	}
	var count [1]byte
	if _, err := table.Snapshot().Memory.ReadAt(count[:], kernel.Descriptor+preloadField); err != nil || count[0]&countMask == 0 {
		return address
	}
	return kernel.Start + prologue
}

// isEmulated is true of what is never stepped on the GPU. A wave that has given up its vector
// registers cannot be saved, so that hint is passed over: the wave's end frees them as well.
func isEmulated(in *isa.Instruction) bool {
	return dependsOnPC(in) || strings.HasSuffix(in.Name, "_pc_rel") || in.FreesVectors()
}

// dependsOnPC is true of what would go wrong in a copy. Stepping a jump to
// itself could not be told from a false stop either.
func dependsOnPC(in *isa.Instruction) bool {
	switch in.Flow {
	case isa.Jump, isa.Branch, isa.Call, isa.IndirectJump:
		return true
	default:
		return in.Name == "s_getpc_b64"
	}
}

// emulate executes an instruction that isEmulated. Those write only SGPRs.
func (d *Debugger) emulate(w *wave.Wave, pc wave.Address, in *isa.Instruction) (wave.Address, error) {
	state, err := replay.SavedState(w)
	if err != nil {
		return 0, err
	}
	state.PC = pc
	if step := interp.New(in.Target, d.process.Memory(), nil).Step(state); step.Outcome != interp.Executed {
		return 0, fmt.Errorf("cannot step %s at %v: %v", in, pc, step.Outcome)
	}
	for register := range in.Writes().All() {
		value, _ := state.Get(register, 0)
		if err := d.writeRegister(w, register.String(), 0, 0, binary.LittleEndian.AppendUint32(nil, value)); err != nil {
			return 0, err
		}
	}
	return state.PC, d.process.EditWave(w, func(abi trap.ABI, r *trap.Registers) { abi.SetPC(r, state.PC) })
}

type slotKey struct {
	queue    wave.QueueID
	original wave.Address
}

// displace copies the instruction under a breakpoint, so that a wave can execute it
// while the breakpoint stays for the others. All waves of a queue share the copy.
func (d *Debugger) displace(w *wave.Wave, pc wave.Address, code []byte) (wave.Range, error) {
	key := slotKey{w.Queue.ID, pc}
	if slot, ok := d.slots[key]; ok {
		return slot, nil
	}
	free, err := d.process.DebugMemory(w.Queue.ID)
	if err != nil {
		return wave.Range{}, err
	}
	taken := make(map[wave.Address]bool)
	for _, slot := range d.slots {
		taken[slot.End] = true
	}
	for start := free.Start; start < free.End; start += slotSize {
		end := start + slotSize - trapSize
		if taken[end] {
			continue
		}
		slot := wave.Range{Start: end - wave.Address(len(code)), End: end}
		// The trap keeps a wave that loses its step bit from running into the next slot.
		if err := d.process.WriteMemory(append(code, amdgpu.RecordOf(w).TrapInstruction(trap.AssertTrap)...), slot.Start); err != nil {
			return wave.Range{}, err
		}
		d.slots[key] = slot
		return slot, d.recordSlots()
	}
	return wave.Range{}, fmt.Errorf("queue %d has no room left to step over a breakpoint: delete some", w.Queue.ID)
}
