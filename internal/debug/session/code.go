package session

import (
	"context"
	"errors"
	"sync"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/vendors"
	"gpudbg/wave"
)

// MaxCode is the most bytes that are disassembled at once.
const MaxCode = 16 << 20

// codeCache keeps the last few functions that were disassembled.
type codeCache struct {
	sync.Mutex
	ranges map[machine.Code][]machine.Instruction
}

// Instructions decodes a range, which must start at an instruction. With an error it returns those that lead.
func (v View) Instructions(ctx context.Context, r wave.Range) ([]machine.Instruction, error) {
	const kept = 8
	if r.Size() > MaxCode {
		return nil, errors.New("at most 16 MiB can be disassembled at once")
	}
	code := machine.Code{Range: r, External: v.ExternalText}
	code.Arch, code.Lanes = v.instructionSet(r.Start)
	v.code.Lock()
	defer v.code.Unlock()
	if list, ok := v.code.ranges[code]; ok {
		return list, nil
	}
	list, err := vendors.Of(v.Snapshot).Disassemble(ctx, v.Symbols, code)
	if err == nil {
		if len(v.code.ranges) >= kept || v.code.ranges == nil {
			v.code.ranges = map[machine.Code][]machine.Instruction{}
		}
		v.code.ranges[code] = list
	}
	return list, err
}

// instructionSet returns the GPU and wave size that the code at an address is for.
func (v View) instructionSet(address wave.Address) (arch wave.Arch, lanes int) {
	if v.Wave != nil {
		arch, lanes = v.Wave.Queue.Agent.Arch, v.Wave.LaneCount
	} else if len(v.Snapshot.Agents) > 0 {
		arch = v.Snapshot.Agents[0].Arch
	}
	// Each GPU has its own copy of the code, so a wave in the same object tells whose this is.
	if object := v.Symbols.ObjectAt(address); object != nil && len(v.Snapshot.Agents) > 1 {
		inside := object.Range()
		for _, w := range v.Snapshot.Waves {
			if inside.Contains(w.PC) {
				arch, lanes = w.Queue.Agent.Arch, w.LaneCount
				break
			}
		}
	}
	if kernel := v.Symbols.KernelAt(address); kernel != nil && kernel.WavefrontSize != 0 {
		lanes = kernel.WavefrontSize
	}
	return arch, lanes
}
