// Package frames finds the calls that led an AMD wave to where it is, the variables
// of each, and the text of their code.
//
// A caller comes from call frame information, or else from following the return
// address through the callee's code. It is accepted only if it lies right after a
// call instruction; otherwise the stack ends there and says why. A function left by
// a tail call is in no stack.
package frames

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/llvm"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// Machine is AMD's.
type Machine struct{}

// LanePC implements [machine.Machine]. All lanes share their wave's.
func (Machine) LanePC(*wave.Wave, int) (wave.Address, bool) { return 0, false }

// Calls implements [machine.Machine].
func (Machine) Calls(table *symbols.Table, w *wave.Wave, _ int, innermostOnly bool) (calls []machine.Call, truncated string) {
	pc := w.SourcePC()
	a := &activation{stack: &stack{table: table, wave: w}, function: table.FunctionAt(pc), pc: pc, at: pc, method: machine.Stopped}
	for {
		calls = append(calls, machine.Call{Function: a.function, PC: a.pc, Method: a.method, State: a})
		if innermostOnly || a.isKernel() {
			return calls, ""
		}
		if len(calls) == machine.MaxCalls {
			return calls, fmt.Sprintf("the stack is more than %d calls deep", machine.MaxCalls)
		}
		var err error
		if a, err = a.caller(); err != nil {
			return calls, err.Error()
		}
	}
}

func (a *activation) isKernel() bool { return a.function != nil && a.function.IsKernel }

// Disassemble implements [machine.Machine].
func (Machine) Disassemble(ctx context.Context, table *symbols.Table, c machine.Code) (list []machine.Instruction, err error) {
	// The last instruction may reach past the end of the range.
	code, cut := table.Code(wave.RangeOf(c.Start, c.Size()+isa.MaxSize))
	if len(code) == 0 {
		return nil, cut
	}
	target, unknown := isa.Lookup(c.Arch, c.Lanes)
	switch {
	case c.External:
		list, err = llvm.Disassemble(ctx, c, code)
	case unknown != nil:
		return nil, fmt.Errorf(`%w; LLVM may know it: try "set disassembler external"`, unknown)
	default:
		if list, err = decode(ctx, target, c.Range, code); errors.Is(err, isa.ErrTruncated) {
			err = cmp.Or(cut, err)
		}
		return list, err
	}
	for i := range list {
		if in, err := target.Decode(list[i].Bytes); err == nil && unknown == nil {
			list[i].Target.Value, list[i].Target.Known = in.BranchTarget(list[i].Address)
		}
	}
	return list, err
}

func decode(ctx context.Context, target isa.Target, r wave.Range, code []byte) (list []machine.Instruction, err error) {
	for address := r.Start; address < r.End; {
		if len(list)%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		line := machine.Instruction{Address: address}
		switch in, err := target.Decode(code); {
		case err == nil:
			line.Bytes, line.Text = code[:in.Size], in.String()
			line.Target.Value, line.Target.Known = in.BranchTarget(address)
		case len(code) < 4 || errors.Is(err, isa.ErrTruncated):
			return list, isa.ErrTruncated
		default:
			line.Bytes, line.Text = code[:4], fmt.Sprintf(".long 0x%08x", le.Uint32(code))
		}
		list, code, address = append(list, line), code[len(line.Bytes):], address+wave.Address(len(line.Bytes))
	}
	return list, nil
}
