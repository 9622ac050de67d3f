package frames

import (
	"errors"
	"fmt"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// callBefore returns the call instruction that returns to an address, or nil.
func (s *stack) callBefore(address wave.Address) *isa.Instruction {
	target, err := s.target()
	if err != nil || address%4 != 0 {
		return nil
	}
	return symbols.Attached[analyses](s.table).callSites.Get(routineKey{address, target}, func() *isa.Instruction {
		if s.table.ObjectAt(address-callSize) == nil {
			return nil
		}
		code, _ := s.table.Code(wave.RangeOf(address-callSize, callSize))
		if in, err := target.Decode(code); err == nil && in.Flow == isa.Call {
			return in
		}
		return nil
	})
}

// callSize is the length of s_swappc_b64 and s_call_b64.
const callSize = 4

// jumpedWild reports whether the last instruction was a call to where the wave is, as through a bad pointer.
func (a *activation) jumpedWild() bool {
	pair := func(r isa.Reg) (wave.Address, bool) {
		low, high := a.saved(word{reg: r}), a.saved(word{reg: r + 1})
		if len(low) == 0 || len(high) == 0 {
			return 0, false
		}
		return wave.Address(high[0])<<32 | wave.Address(low[0]), true
	}
	back, ok := pair(returnLow)
	call := a.callBefore(back)
	if !ok || call == nil || len(call.Src) == 0 || call.Src[0].Kind != isa.Register {
		return false
	}
	target, ok := pair(call.Src[0].Reg)
	return ok && target == a.at
}

// caller returns the frame that this one returns to.
func (a *activation) caller() (*activation, error) {
	if _, err := a.target(); err != nil {
		return nil, fmt.Errorf("calls cannot be followed: %w", err)
	}
	method, addresses := machine.CFI, []wave.Address(nil)
	if address, ok := a.returnByCFI(); ok && a.callBefore(address) != nil {
		addresses = append(addresses, address)
	} else {
		method = machine.CodeAnalysis
		lows, highs := a.entryByCode(word{reg: returnLow}), a.entryByCode(word{reg: returnHigh})
		if len(lows) == 0 || len(highs) == 0 {
			return nil, a.whyLost()
		}
		for _, high := range highs {
			for _, low := range lows {
				if address := wave.Address(high)<<32 | wave.Address(low); a.callBefore(address) != nil {
					addresses = append(addresses, address)
				}
			}
		}
	}
	switch len(addresses) {
	case 0:
		return nil, errors.New("the saved return address does not follow a call: the stack may be corrupt")
	case 1:
	default:
		return nil, errors.New("the return address may be in a register or in scratch, and they differ")
	}
	caller := &activation{stack: a.stack, callee: a, pc: addresses[0], at: addresses[0] - callSize, method: method}
	caller.function = a.table.FunctionAt(caller.at)
	if !a.mayBeCalledBy(caller) {
		return nil, errors.New("the saved return address contradicts the rest of the stack, which may be corrupt")
	}
	return caller, nil
}

// mayBeCalledBy rules out a caller that contradicts the dispatch or the stack's growth.
func (a *activation) mayBeCalledBy(caller *activation) bool {
	if d := a.wave.Dispatch; caller.isKernel() {
		return d == nil || !d.KernelEntry.Known || d.KernelEntry.Value == caller.function.Start
	}
	if caller.at != a.at {
		return true
	}
	inner, outer := a.entry(word{reg: stackPointer}), caller.entry(word{reg: stackPointer})
	return len(inner) != 1 || len(outer) != 1 || outer[0] < inner[0]
}

func (a *activation) whyLost() error {
	switch {
	case a.unreadable != nil:
		return fmt.Errorf("the return address cannot be read: %w", a.unreadable)
	case a.routine == nil:
		return fmt.Errorf("%s is in no known function", a.at)
	case a.routine.err != nil:
		return fmt.Errorf("the function's code cannot be followed: %w", a.routine.err)
	case a.state == nil:
		return fmt.Errorf("no path from its function's entry is seen to reach %s", a.at)
	}
	return errors.New("the function has not kept its return address where it can be found")
}
