package frames

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"gpudbg/internal/amd/isa"
	"gpudbg/internal/debuginfo/location"
	"gpudbg/wave"
)

var le = binary.LittleEndian

// errNotKept means that a caller's register has been overwritten and is saved nowhere.
var errNotKept = errors.New("not kept across the call")

// Register implements [machine.State].
func (a *activation) Register(name string, lane int) (uint32, error) {
	first, numbered := map[byte]isa.Reg{'s': isa.S0, 'v': isa.V0, 'a': isa.A0}[name[0]]
	number, err := strconv.ParseUint(name[1:], 10, 8)
	if !numbered || err != nil {
		return 0, fmt.Errorf("$%s is known only in the innermost frame", name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	value, err := a.certain(word{first + isa.Reg(number), lane, true}, false)
	if err != nil {
		return 0, fmt.Errorf("$%s: %w", name, err)
	}
	return value, nil
}

func (a *activation) certain(w word, atEntry bool) (uint32, error) {
	if !w.reg.IsVector() {
		w.lane = 0
	}
	// The code itself relies on these, wherever it keeps them.
	w.strict = w.strict && w.reg != stackPointer && w.reg != framePointer
	found := a.current(w)
	if atEntry {
		found = a.entry(w)
	}
	if len(found) != 1 && w.reg == framePointer && !atEntry && a.analyse() != nil {
		if v := a.state.scalars[w.reg]; v.origin == zero {
			found = candidates{uint32(v.offset)}
		} else if v.known() {
			found = a.solve(v.origin, false).minus(-v.offset)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case a.unreadable != nil:
		return 0, a.unreadable
	case a.callee == nil && !atEntry:
		return 0, fmt.Errorf("the wave has no register %s", w.reg)
	}
	return 0, errNotKept
}

// The registers that have a meaning of their own.
const (
	dwarfExec32 location.Register = 1
	dwarfPC     location.Register = 16
	dwarfExec64 location.Register = 17
)

// registerFiles is from "Register Identifier" in LLVM's AMDGPUUsage. Vector
// registers are numbered twice, once for each wave size.
var registerFiles = []struct {
	first        location.Register
	count        int
	reg          isa.Reg
	words, lanes int
}{
	{dwarfExec32, 1, isa.ExecLo, 1, 32}, {dwarfExec64, 1, isa.ExecLo, 2, 64},
	{512, 1, isa.VCCLo, 1, 32}, {768, 1, isa.VCCLo, 2, 64},
	{32, 64, isa.S0, 1, 0}, {1088, 42, isa.S0 + 64, 1, 0},
	{1536, 256, isa.V0, 32, 32}, {2048, 256, isa.A0, 32, 32},
	{2560, 256, isa.V0, 64, 64}, {3072, 256, isa.A0, 64, 64},
}

// hardware returns the register, and its size in 32-bit words: a vector register
// has one for each lane. The size is 0 for PC and for an unknown number.
func hardware(r location.Register) (reg isa.Reg, words int) {
	for _, file := range registerFiles {
		if n := r - file.first; n < location.Register(file.count) {
			return file.reg + isa.Reg(n), file.words
		}
	}
	return 0, 0
}

// dwarfNumber returns the DWARF number of a register in a wave of that many lanes.
func dwarfNumber(reg isa.Reg, lanes int) (location.Register, bool) {
	for _, file := range registerFiles {
		if n := reg - file.reg; int(n) < file.count && (file.lanes == 0 || file.lanes == lanes) {
			return file.first + location.Register(n), true
		}
	}
	return 0, false
}

// frameState is a frame as DWARF expressions see it.
type frameState struct {
	*activation
	lane   int
	strict bool
}

func (frameState) Shape(r location.Register) location.Shape {
	reg, words := hardware(r)
	shape := location.Shape{Size: 4 * uint64(words), PerLane: reg.IsVector()}
	if r == dwarfPC {
		shape.Size = 8
	} else if words > 0 && (shape.PerLane || reg < isa.VCCLo) {
		shape.Name = reg.String()
	}
	return shape
}

func (s frameState) Word(r location.Register, index int, atEntry bool) (uint32, error) {
	reg, words := hardware(r)
	switch {
	case r == dwarfPC && !atEntry:
		return uint32(s.pc >> (32 * index)), nil
	case index >= words:
		return 0, errNotKept
	case reg.IsVector():
		return s.certain(word{reg, index, s.strict}, atEntry)
	}
	return s.certain(word{reg: reg + isa.Reg(index), strict: s.strict}, atEntry)
}

func (s frameState) ReadMemory(p []byte, space wave.Space, addr wave.Address) error {
	_, err := s.wave.ReadAt(p, space, s.lane, addr)
	return err
}
