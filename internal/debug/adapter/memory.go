package adapter

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// memoryReference names what a pointer leads to, or where another value lies. Memory of a wave's own has the wave and lane too.
func memoryReference(v session.View, value eval.Value) string {
	space, address := value.Location.Space, value.Location.Address
	if value.Type.IsPointer() {
		var err error
		if space, address, err = value.Target(); err != nil {
			return ""
		}
	}
	if space == wave.Generic && v.Wave != nil {
		space, address = v.Wave.Queue.Agent.Resolve(address)
	}
	switch {
	case space == wave.Global || space == wave.Generic:
		return address.String()
	case space == "" || v.Wave == nil:
		return ""
	}
	return fmt.Sprintf("%s@%d.%d", session.SpaceAddress(space, address), v.Wave.ID, v.Lane)
}

// locate reads a memory reference, or any expression that "x" takes.
func (s *server) locate(reference string, offset int) (v session.View, space wave.Space, address wave.Address, err error) {
	if v = s.View; v.Target == nil {
		return v, "", 0, errors.New(s.Absent)
	}
	var id wave.ID
	var lane int
	expression, owner, _ := strings.Cut(reference, "@")
	if _, err := fmt.Sscanf(owner, "%d.%d", &id, &lane); err == nil {
		w := s.WaveByID(id)
		if w == nil || lane < 0 || lane >= w.LaneCount {
			return v, "", 0, fmt.Errorf("there is no lane %d of a %s %d", lane, s.Terms().Wave, id)
		}
		v = v.WithWave(w).WithLane(lane)
	}
	value, err := s.ScopeOf(v).Evaluate(expression)
	if err == nil {
		space, address, err = value.Target()
	}
	return v, space, address + wave.Address(offset), err
}

func (s *server) readMemory(arguments dap.ReadMemoryArguments) (any, error) {
	const most, pageSize = 1 << 20, 4096
	v, space, address, err := s.locate(arguments.MemoryReference, arguments.Offset)
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(max(arguments.Count, 0), most))
	n, _ := v.Read(data, space, address) // the rest is unreadable
	// What follows the next page's start may be there again.
	missing := min(len(data)-n, pageSize-int((address+wave.Address(n))%pageSize))
	return dap.ReadMemoryResponseBody{Address: address.String(), Data: base64.StdEncoding.EncodeToString(data[:n]), UnreadableBytes: missing}, nil
}

// disassemble lists just as many instructions as are asked for. Only within a function is it
// known where they start, so those beyond it are placeholders.
func (s *server) disassemble(arguments dap.DisassembleArguments) (any, error) {
	const most, placeholderSize = 10000, 4
	v, _, address, err := s.locate(arguments.MemoryReference, arguments.Offset)
	if err != nil {
		return nil, err
	}
	if arguments.InstructionCount > most {
		return nil, fmt.Errorf("at most %d instructions can be listed at once", most)
	}
	var code []machine.Instruction
	function := v.Symbols.FunctionAt(address)
	if function != nil {
		code, _ = v.Instructions(s.ctx, function.Range) // with an error it has those that lead
	} else if v.Wave != nil && address == v.Wave.PC {
		code, _ = v.Instructions(s.ctx, wave.RangeOf(address, 256))
	}
	first, end := address, address
	at, _ := slices.BinarySearchFunc(code, address, func(in machine.Instruction, a wave.Address) int { return cmp.Compare(in.Address, a) })
	if len(code) > 0 {
		first, end = code[0].Address, code[len(code)-1].Address+wave.Address(len(code[len(code)-1].Bytes))
	}
	list := make([]dap.DisassembledInstruction, max(arguments.InstructionCount, 0))
	for n := range list {
		switch i := at + arguments.InstructionOffset + n; {
		case i < 0:
			list[n] = dap.DisassembledInstruction{Address: (first + wave.Address(i*placeholderSize)).String(), Instruction: "??"}
		case i >= len(code):
			list[n] = dap.DisassembledInstruction{Address: (end + wave.Address((i-len(code))*placeholderSize)).String(), Instruction: "??"}
		default:
			in := code[i]
			list[n] = dap.DisassembledInstruction{Address: in.Address.String(), Instruction: terminal.Clean(in.Text), InstructionBytes: fmt.Sprintf("% x", in.Bytes)}
			if function != nil && (i == 0 || n == 0) {
				list[n].Symbol = shortName(function.Name)
			}
			if place := symbols.ShownPlace(v.Symbols.Places(in.Address)); place.Line > 0 {
				list[n].Location, list[n].Line = s.source(place.File), s.lineOut(place.Line)
			}
		}
	}
	return dap.DisassembleResponseBody{Instructions: list}, nil
}
