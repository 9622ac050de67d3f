package shell

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/llvm"
	"gpudbg/internal/nvidia/sass"
	"gpudbg/wave"
)

// maxCode is the most bytes that are disassembled at once.
const maxCode = 16 << 20

// instruction is one line of machine code.
type instruction struct {
	address wave.Address
	bytes   []byte
	text    string
	// branch is where it jumps to, if that is fixed.
	branch wave.Optional[wave.Address]
}

// codeCache keeps the last few functions that were disassembled.
type codeCache struct {
	sync.Mutex
	ranges map[wave.Range][]instruction
}

// instructions decodes a range, which must start at an instruction. With an error it returns those that lead.
func (v View) instructions(ctx context.Context, r wave.Range) ([]instruction, error) {
	const kept = 8
	if r.Size() > maxCode {
		return nil, errors.New("at most 16 MiB can be disassembled at once")
	}
	v.code.Lock()
	defer v.code.Unlock()
	if list, ok := v.code.ranges[r]; ok {
		return list, nil
	}
	list, err := v.decode(ctx, r)
	if err == nil {
		if len(v.code.ranges) >= kept || v.code.ranges == nil {
			v.code.ranges = map[wave.Range][]instruction{}
		}
		v.code.ranges[r] = list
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

func (v View) decode(ctx context.Context, r wave.Range) ([]instruction, error) {
	arch, lanes := v.instructionSet(r.Start)
	if version, ok := sass.Version(arch); ok {
		return v.decodeSASS(ctx, version, r)
	}
	// The last instruction may reach past the end of the range.
	code, err := v.Symbols.Code(wave.RangeOf(r.Start, r.Size()+isa.MaxSize))
	if len(code) == 0 {
		return nil, err
	}
	// LLVM's text has every modifier, and LLVM may know a GPU that isa does not.
	fromLLVM := map[wave.Address]llvm.Line{}
	lines, llvmErr := llvm.Disassemble(ctx, llvm.Code{Arch: arch, Lanes: lanes, Address: r.Start, Bytes: code})
	for _, line := range lines {
		fromLLVM[line.Address] = line
	}
	target, targetErr := isa.Lookup(arch, lanes)
	if targetErr != nil && llvmErr != nil {
		return nil, fmt.Errorf("%w, and: %w", targetErr, llvmErr)
	}
	var list []instruction
	for address := r.Start; address < r.End; {
		if len(list)%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		var decoded *isa.Instruction
		decodeErr := targetErr
		if targetErr == nil {
			decoded, decodeErr = target.Decode(code)
		}
		in, line := instruction{address: address}, fromLLVM[address]
		switch {
		case decodeErr == nil:
			in.bytes, in.text = code[:decoded.Size], decoded.String()
			if line.Size == decoded.Size && !strings.HasPrefix(line.Text, ".") {
				in.text = line.Text
			}
			in.branch.Value, in.branch.Known = decoded.BranchTarget(address)
		case 0 < line.Size && line.Size <= len(code) && !errors.Is(decodeErr, isa.ErrTruncated):
			in.bytes, in.text = code[:line.Size], line.Text
		case len(code) < 4 || errors.Is(decodeErr, isa.ErrTruncated):
			return list, cmp.Or(err, decodeErr)
		default:
			in.bytes, in.text = code[:4], fmt.Sprintf(".long 0x%08x", binary.LittleEndian.Uint32(code))
		}
		list, code, address = append(list, in), code[len(in.bytes):], address+wave.Address(len(in.bytes))
	}
	return list, nil
}
