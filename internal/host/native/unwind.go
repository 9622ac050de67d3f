package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/go-delve/delve/pkg/dwarf/op"

	"gpudbg/wave"
)

// mostFrames is well past Python's limit on recursion.
const mostFrames = 8192

// ErrRegisters means that the walk needs a register that is not known.
var ErrRegisters = errors.New("the rest needs the thread's registers, and it could not be stopped without harm")

// Frame is one call.
type Frame struct {
	// PC is a return address, or in the first frame the next instruction. Instruction lies within the call.
	PC, Instruction wave.Address
	// Object is nil for code that was made at run time.
	Object *Object
	// Stack is the frame's part of the stack. It has no end if the caller was not found.
	Stack wave.Range
}

// StackReader reads a thread's stack as it was when its registers were taken.
type StackReader interface {
	ReadAt(p []byte, addr wave.Address) (int, error)
}

// Unwind returns the frames, innermost first, and why there are no more unless it came to the thread's start.
func (p *Process) Unwind(registers Registers, stack StackReader) (frames []Frame, err error) {
	for exact := true; registers.PC != 0; {
		f := Frame{PC: registers.PC, Instruction: registers.PC, Stack: wave.RangeOf(registers.SP(), 0)}
		if !exact {
			f.Instruction--
		}
		f.Object = p.ObjectAt(f.Instruction)
		if frames = append(frames, f); len(frames) == mostFrames {
			return frames, fmt.Errorf("it is deeper than %d frames", mostFrames)
		}
		if f.Object == nil {
			return frames, errors.New("the code is in no file that can be read")
		}
		rules := p.rulesAt(f.Object, f.Instruction)
		if rules == nil && f.Object.file == nil {
			return frames, fmt.Errorf("%s is not here, or is another build", path.Base(f.Object.Path))
		} else if rules == nil {
			return frames, fmt.Errorf("%s has no unwind table there", path.Base(f.Object.Path))
		}
		if registers, err = (step{registers, stack, rules}).caller(len(frames) == 1); err != nil {
			return frames, err
		}
		// Only the kernel's return from a signal finds its caller by an expression, and it resumes rather than returns.
		exact = rules.Regs[rules.RetAddrReg].Rule == frame.RuleExpression
		if !exact && len(frames) > 1 && registers.SP() <= f.Stack.Start {
			return frames, errors.New("the stack is damaged")
		}
		frames[len(frames)-1].Stack.End = registers.SP()
	}
	return frames, nil
}

// step is the way from one frame to the next.
type step struct {
	Registers
	stack StackReader
	rules *frame.FrameContext
}

var errStack = errors.New("the rest of the stack cannot be read")

// caller has no PC at the thread's start.
func (s step) caller(innermost bool) (Registers, error) {
	base := s.get(s.rules.CFA.Reg)
	if base.Value += uint64(s.rules.CFA.Offset); s.rules.CFA.Rule == frame.RuleValExpression {
		base = s.evaluate(s.rules.CFA.Expression)
	}
	if !base.Known {
		return Registers{}, ErrRegisters
	}
	caller := s.Registers
	for number, rule := range s.rules.Regs {
		if number < uint64(len(caller.values)) {
			caller.values[number] = s.apply(rule, number, base.Value)
		}
	}
	caller.values[s.cpu.stack] = base
	rule, saved := s.rules.Regs[s.rules.RetAddrReg]
	address := s.apply(rule, s.rules.RetAddrReg, base.Value)
	switch {
	case saved && rule.Rule == frame.RuleUndefined && !innermost:
		address.Value = 0
	case !address.Known && rule.Rule == frame.RuleOffset:
		return caller, errStack
	case !address.Known:
		return caller, ErrRegisters
	}
	caller.PC = wave.Address(address.Value & s.cpu.addressBits)
	return caller, nil
}

func (s step) apply(rule frame.DWRule, number, base uint64) wave.Optional[uint64] {
	switch rule.Rule {
	case frame.RuleOffset:
		return s.load(wave.Known(base + uint64(rule.Offset)))
	case frame.RuleValOffset:
		return wave.Known(base + uint64(rule.Offset))
	case frame.RuleRegister:
		return s.get(rule.Reg)
	case frame.RuleExpression:
		return s.load(s.evaluate(rule.Expression))
	case frame.RuleValExpression:
		return s.evaluate(rule.Expression)
	default:
		// Delve also calls a register undefined once it has been restored.
		return s.get(number)
	}
}

func (s step) load(addr wave.Optional[uint64]) wave.Optional[uint64] {
	var word [8]byte
	if _, err := s.stack.ReadAt(word[:], wave.Address(addr.Value)); err != nil || !addr.Known {
		return wave.Optional[uint64]{}
	}
	return wave.Known(binary.LittleEndian.Uint64(word[:]))
}

func (s step) evaluate(expression []byte) (result wave.Optional[uint64]) {
	// A damaged expression can make Delve panic.
	defer func() { _ = recover() }()
	known := make([]*op.DwarfRegister, len(s.values))
	for number, value := range s.values {
		if value.Known {
			known[number] = op.DwarfRegisterFromUint64(value.Value)
		}
	}
	registers := op.NewDwarfRegisters(0, known, binary.LittleEndian, 0, 0, 0, 0)
	if pc := s.rules.RetAddrReg; pc >= uint64(len(s.cpu.saved)) && pc < uint64(len(known)) {
		registers.AddReg(pc, op.DwarfRegisterFromUint64(uint64(s.PC)))
	}
	value, _, err := op.ExecuteStackProgram(*registers, expression, 8, func(p []byte, addr uint64) (int, error) { return s.stack.ReadAt(p, wave.Address(addr)) })
	return wave.Optional[uint64]{Value: uint64(value), Known: err == nil}
}
