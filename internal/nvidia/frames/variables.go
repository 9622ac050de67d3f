package frames

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"gpudbg/internal/debuginfo/cfi"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// call is a [machine.State]. A caller's registers are those of its callee, by the cubin's call frame information.
type call struct {
	table    *symbols.Table
	wave     *wave.Wave
	function *symbols.Function
	// callee is nil for the innermost, in which each lane has its own PC.
	callee        *call
	returnAddress wave.Address
	// tops has each lane's result of frameTop, which every outer call needs again and again.
	tops sync.Map
}

// firstRegister is DWARF's number for R0.
const firstRegister = 0x05000000

var (
	errNoFrame = errors.New("the function has no call frame information")
	errLost    = errors.New("a later call has overwritten its register")
)

// pc is the instruction that the lane runs next in this call.
func (c *call) pc(number int) (wave.Address, error) {
	lane, ok := laneOf(c.wave, number)
	switch {
	case !ok || c.function == nil:
		return 0, errors.New("the lane or its function is unknown")
	case c.callee != nil:
		return c.returnAddress, nil
	}
	return lane.PC, nil
}

func (c *call) rules(lane int) (*cfi.Rules, error) {
	pc, err := c.pc(lane)
	if err != nil {
		return nil, err
	}
	if c.callee != nil {
		pc-- // The call may be the function's last instruction.
	}
	if rules := cfi.At(c.table, c.function.Object, pc); rules != nil && rules.CFA.Code == nil {
		return rules, nil
	}
	return nil, errNoFrame
}

// frameTop returns the stack pointer as it was at the function's entry.
func (c *call) frameTop(lane int) (wave.Address, error) {
	get, _ := c.tops.LoadOrStore(lane, sync.OnceValues(func() (wave.Address, error) {
		rules, err := c.rules(lane)
		if err != nil {
			return 0, err
		}
		base, err := c.register(rules.CFA.Register, lane)
		return wave.Address(int64(base) + rules.CFA.Offset), err
	}))
	return get.(func() (wave.Address, error))()
}

func (c *call) register(r location.Register, lane int) (uint32, error) {
	const stackPointer = firstRegister + 1
	for ; c.callee != nil; c = c.callee {
		rules, err := c.callee.rules(lane)
		if err != nil {
			return 0, err
		}
		switch rule := rules.Registers[r]; {
		case r == stackPointer:
			top, err := c.callee.frameTop(lane)
			return uint32(top), err
		case rule.Kind == cfi.AtOffset:
			var word [4]byte
			top, err := c.callee.frameTop(lane)
			if err == nil {
				_, err = c.wave.ReadAt(word[:], wave.PrivateLane, lane, top+wave.Address(rule.Offset))
			}
			return binary.LittleEndian.Uint32(word[:]), err
		case rule.Kind == cfi.InRegister:
			r = rule.Register
		case rule.Kind != cfi.SameValue:
			return 0, errLost
		}
	}
	registers, err := c.wave.Registers()
	if err != nil {
		return 0, err
	}
	if n := uint64(r - firstRegister); n < uint64(len(registers.Vector)) {
		if value, ok := registers.Vector[n].For(lane); ok {
			return uint32(value), nil
		}
	}
	return 0, wave.ErrNotSaved
}

// Register implements [machine.State]. It is asked only of a caller.
func (c *call) Register(name string, lane int) (uint32, error) {
	var n uint8
	if _, err := fmt.Sscanf(name, "R%d", &n); err != nil {
		return 0, fmt.Errorf("$%s is known only in the innermost frame", name)
	}
	return c.register(firstRegister+location.Register(n), lane)
}

// Locate implements [machine.State], for code built with nvcc -G.
func (c *call) Locate(v symbols.Variable, _ machine.Role, lane int) (home machine.Home, err error) {
	pc, err := c.pc(lane)
	if err != nil {
		return home, err
	}
	place, ok := c.function.CubinHome(v, pc)
	switch {
	case !ok:
		return home, errors.New("not in a register here")
	case place.OnStack:
		top, err := c.frameTop(lane)
		return machine.Home{Location: location.At(wave.PrivateLane, top+wave.Address(place.Offset))}, err
	case place.Registers == nil:
		return machine.Home{Location: location.At(place.Space, place.Address)}, nil
	}
	home.Kind = location.Implicit
	for _, n := range place.Registers {
		word, err := c.register(firstRegister+location.Register(n), lane)
		if err != nil {
			return home, err
		}
		home.Data = binary.LittleEndian.AppendUint32(home.Data, word)
	}
	return home, nil
}
