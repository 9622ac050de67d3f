package interp

import (
	"errors"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Code gives the bytes of instructions. A wave.Memory is one.
type Code interface {
	// ReadAt returns how many leading bytes of p it could fill from addr on.
	ReadAt(p []byte, addr wave.Address) (int, error)
}

// Outcome says how a step ended.
type Outcome uint8

// After these outcomes the instruction is done, and the PC has moved on.
const (
	// Executed is the ordinary outcome.
	Executed Outcome = iota
	// Waited means a wait for memory operations; the instruction's Wait says which.
	Waited
	// Signalled means that the wave has arrived at a gfx12 barrier, without waiting.
	Signalled
	// Slept means s_sleep: a good moment to run another wave.
	Slept
	// Unsupported means that the instruction's meaning is not known. All that it
	// may write has become unknown.
	Unsupported
)

// After these outcomes nothing has changed, and the PC is still on the instruction.
const (
	// AtBarrier means that the wave must wait for its workgroup. [Step.Skip] passes it.
	AtBarrier Outcome = iota + Unsupported + 1
	// Trapped means s_trap; the instruction's TrapID says which.
	Trapped
	// Halted means s_sethalt.
	Halted
	// Ended means s_endpgm.
	Ended
	// UnknownBranch means that where control goes depends on an unknown value.
	UnknownBranch
	// Refused means that Memory.Allow returned false.
	Refused
	// Illegal means that the bytes at the PC are no instruction, or a deliberately illegal one.
	Illegal
	// NoCode means that the bytes at the PC cannot be read.
	NoCode
)

// Advanced reports whether the instruction is done and the PC has moved on.
func (o Outcome) Advanced() bool { return o <= Unsupported }

func (o Outcome) String() string {
	return [...]string{"executed", "waited", "signalled a barrier", "slept", "unsupported instruction",
		"at a barrier", "trapped", "halted", "ended", "branch on an unknown value", "access refused",
		"illegal instruction", "no code"}[o]
}

// Step is the result of executing one instruction.
type Step struct {
	Outcome Outcome
	// PC is where the instruction lies.
	PC wave.Address
	// Instruction is nil if there was none to decode.
	Instruction *isa.Instruction
}

// Skip moves the wave to the instruction after this step's.
func (s Step) Skip(w *Wave) { w.PC = s.PC + wave.Address(s.Instruction.Size) }

// Bias chooses among the results that hardware may give for an approximated function.
type Bias int8

// The biases. Each stays within one unit in the last place of the true result.
const (
	Nearest Bias = iota
	TowardZero
	AwayFromZero
)

// Machine executes the waves of one target. It remembers the instructions that
// it has decoded. It is not safe for concurrent use.
type Machine struct {
	// Memory may be replaced between steps.
	Memory Memory
	// Bias lets a caller test an Approximate value: one that is the same under
	// TowardZero and AwayFromZero does not depend on the hardware's last bit.
	Bias Bias
	// Clock, if set, answers the instructions that read the time. Without it they are Unsupported.
	Clock func() uint64
	// Matrices makes dense matrix products execute, which is slow. Without it they are Unsupported.
	Matrices bool
	// Raise, if set, hears of each arithmetic exception whose operands are known.
	Raise func(Exception)

	target isa.Target
	code   Code
	ops    map[wave.Address]*op
	last   *op

	// Working storage, so that a step allocates nothing.
	sources [3]column
	results [2]result
	access  Access
	buffer  [maxAccessSize]byte
}

// action carries an instruction out. When it runs, w.PC is already on the next one.
type action func(m *Machine, w *Wave) Outcome

// op is an instruction made ready to run.
type op struct {
	pc          wave.Address
	instruction *isa.Instruction
	run         action
	// next is the op that followed last time, which saves most look-ups.
	next *op
}

// maxOps bounds the memory that a walk through endless code can take.
const maxOps = 1 << 17

// New returns a machine that fetches instructions from code.
func New(target isa.Target, code Code, memory Memory) *Machine {
	return &Machine{Memory: memory, target: target, code: code, ops: map[wave.Address]*op{}}
}

// ForgetCode drops the decoded instructions. Call it when code has changed, as for a breakpoint.
func (m *Machine) ForgetCode() {
	clear(m.ops)
	m.last = nil
}

// Step executes the instruction at w.PC. The wave's target must be the machine's.
func (m *Machine) Step(w *Wave) Step {
	pc := w.PC
	o, failure := m.fetch(pc)
	if o == nil {
		return Step{Outcome: failure, PC: pc}
	}
	run := o.run
	if w.Mode&modeIndexing != 0 && o.instruction.Format.IsVectorALU() && m.target.Generation() == isa.GFX9 {
		run = indexed(w, o.instruction)
	}
	w.PC += wave.Address(o.instruction.Size)
	outcome := run(m, w)
	if !outcome.Advanced() {
		w.PC = pc
	}
	return Step{Outcome: outcome, PC: pc, Instruction: o.instruction}
}

func (m *Machine) fetch(pc wave.Address) (*op, Outcome) {
	if m.last != nil && m.last.next != nil && m.last.next.pc == pc {
		m.last = m.last.next
		return m.last, Executed
	}
	o := m.ops[pc]
	if o == nil {
		code := m.buffer[:isa.MaxSize]
		n, _ := m.code.ReadAt(code, pc) // Only the bytes that the instruction needs must be there.
		in, err := m.target.Decode(code[:n])
		if errors.Is(err, isa.ErrTruncated) {
			return nil, NoCode
		} else if err != nil {
			return nil, Illegal
		}
		if len(m.ops) >= maxOps {
			m.ForgetCode()
		}
		o = &op{pc: pc, instruction: in, run: orUnsupported(compile(in), in)}
		m.ops[pc] = o
	}
	if m.last != nil {
		m.last.next = o
	}
	m.last = o
	return o, Executed
}

// compile returns nil for an instruction whose meaning is not known.
func compile(in *isa.Instruction) action {
	if in.Flow != isa.Next {
		return compileFlow(in)
	}
	if in.Access != nil {
		return compileAccess(in)
	}
	if run := compileSystem(in); run != nil {
		return run
	}
	if in.Format.IsScalar() || strings.HasPrefix(in.Name, "v_s_") {
		return compileScalar(in)
	}
	if strings.HasPrefix(in.Name, "v_mfma") {
		return compileMatrix(in)
	}
	if run := compileCrossLane(in); run != nil {
		return run
	}
	return compileVector(in)
}

func orUnsupported(run action, in *isa.Instruction) action {
	if run != nil {
		return run
	}
	writes := in.Writes()
	return func(m *Machine, w *Wave) Outcome {
		if in.Access != nil && !m.spoil(w, in) {
			return Refused
		}
		w.Forget(writes)
		return Unsupported
	}
}

func always(outcome Outcome) action { return func(*Machine, *Wave) Outcome { return outcome } }
