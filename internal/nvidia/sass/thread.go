package sass

import (
	"maps"
	"slices"

	"gpudbg/wave"
)

// Thread is a lane that runs on alone: nothing else writes memory, and no barrier holds it up.
// It computes only integers, and is lost at the first branch on anything else.
type Thread struct {
	PC wave.Address
	// Returns lists the calls that it is in, innermost first.
	Returns []wave.Address
	// Answer, if set, sees each read outside the thread's stack, and gives its value.
	Answer func(Touch) wave.Optional[uint64]

	Lane
	program   func(pc wave.Address) *Code
	resolve   func(wave.Space, wave.Address) (wave.Space, wave.Address)
	registers map[Register]value
	memory    map[cell]value
}

// cell is a byte of memory.
type cell struct {
	space   wave.Space
	address wave.Address
}

// NewThread starts from a lane's registers. program gives the code around an address, and resolve the space of a generic one.
func NewThread(lane Lane, program func(wave.Address) *Code, resolve func(wave.Space, wave.Address) (wave.Space, wave.Address)) *Thread {
	return &Thread{Lane: lane, program: program, resolve: resolve, registers: map[Register]value{}, memory: map[cell]value{}}
}

// Clone returns a thread that runs on apart from t.
func (t *Thread) Clone() *Thread {
	c := *t
	c.Returns, c.registers, c.memory = slices.Clone(t.Returns), maps.Clone(t.registers), maps.Clone(t.memory)
	return &c
}

// Register implements [Lane].
func (t *Thread) Register(r Register) (uint32, bool) {
	if v, written := t.registers[r]; written {
		return uint32(v.n), v.ok
	}
	return t.Lane.Register(r)
}

// Outcome is what came of a step.
type Outcome uint8

// The outcomes.
const (
	Stepped Outcome = iota
	// Touched is an access outside the thread's stack.
	Touched
	// Compared is a test of two integers.
	Compared
	// Barred is a barrier of the block, and Synced one that needs other lanes of the warp.
	Barred
	Synced
	Ended
	// Lost is what cannot be followed.
	Lost
)

// Touch is an access that a thread makes.
type Touch struct {
	PC      wave.Address
	Kind    wave.AccessKind
	Space   wave.Space
	Address wave.Address
	Size    int
	// Swaps is true of an exchange, with or without a comparison, and Added is what an atomic adds.
	Swaps bool
	Added uint64
	// Left is what a write leaves in memory.
	Left wave.Optional[uint64]
}

// Step is one instruction of a thread.
type Step struct {
	Outcome
	Touch
	// Sides are the known sides of a comparison.
	Sides []uint64
}

// Step runs the next instruction.
func (t *Thread) Step() Step {
	done := Step{Outcome: Lost, Touch: Touch{PC: t.PC}}
	code := t.program(t.PC)
	if code == nil {
		return done
	}
	s, ok := code.stepAt(t.PC)
	if !ok {
		return done
	}
	in, r := code.instructions[s], t.at(code, s)
	guard, class := r.condition(r.at, guardField), in.class()
	t.PC += Size
	switch {
	case guard.ok && guard.n == 0:
		done.Outcome = Stepped
	case class == compute || class == toUniform:
		done.Outcome, done.Sides = t.compute(r, in, guard.ok)
	case !guard.ok && class == branch && int(s)+1 < len(code.instructions) && code.instructions[s+1].IsTrap():
		// A check that guards a trap, as of the stack's limit, is taken to pass.
		t.PC, done.Outcome = in.target(done.PC), Stepped
	case !guard.ok:
	case class == load || class == store || class == atomic:
		done.Outcome = t.access(r, in, &done.Touch)
	case class == barrier && in.Waits():
		done.Outcome = Barred
	case in.op == opWARPSYNC:
		done.Outcome = Synced
	case class == barrier || class == rejoin:
		done.Outcome = Stepped
	default:
		done.Outcome = t.jump(r, in)
	}
	return done
}

func (t *Thread) compute(r *Recovery, in Instruction, surely bool) (outcome Outcome, sides []uint64) {
	if in.operation() == opISETP {
		outcome = Compared
		for side := range 2 {
			if v, _ := r.compared(r.at, side); v.ok {
				sides = append(sides, v.n)
			}
		}
	}
	written, results := in.writes(), map[Register]value{}
	for register := range written.all() {
		if results[register] = (value{}); surely {
			results[register] = r.result(r.at, register)
		}
	}
	// A kernel starts by loading its stack pointer. Any will do.
	const anyStack = 0xfffd00
	if stack, loads := results[Register{General, 1}]; loads && !stack.ok && r.at.step == 0 {
		results[Register{General, 1}] = known(anyStack)
	}
	maps.Copy(t.registers, results)
	return outcome, sides
}

func (t *Thread) jump(r *Recovery, in Instruction) Outcome {
	s := r.at.step
	taken := r.takes(fork{s, nowhere})
	switch {
	// Bits 32 and 33 make a branch depend on whether the warp has diverged. Either way does the same.
	case in.class() == branch && in.bits(32, 2) != 0 && (in.version < blackwell || in.form() != 2), taken.ok && taken.n == 0:
	case !taken.ok:
		return Lost
	case in.class() == branch:
		t.PC = in.target(r.code.address(s))
	case in.op == opEXIT:
		return Ended
	case in.class() == leave && len(t.Returns) > 0:
		t.PC, t.Returns = t.Returns[0], t.Returns[1:]
	case in.callsDirectly():
		t.PC, t.Returns = in.target(r.code.address(s)), slices.Concat([]wave.Address{t.PC}, t.Returns)
	case in.class() == call && r.code.callees[s] != 0:
		t.PC, t.Returns = r.code.callees[s], slices.Concat([]wave.Address{t.PC}, t.Returns)
	default:
		return Lost
	}
	return Stepped
}

// The operations of an atomic instruction, in the field that others have for a predicate.
const (
	atomicAdd      = 0
	atomicExchange = 8
)

func (t *Thread) access(r *Recovery, in Instruction, touch *Touch) Outcome {
	a, _ := in.Access()
	address := r.address(r.at, a)
	if !address.ok || a.Size == 0 || a.Copy || in.op == opSYNCS {
		return Lost
	}
	touch.Kind, touch.Size = a.Kind, a.Size
	touch.Space, touch.Address = t.resolve(a.Space, wave.Address(address.n))
	data := in.register(wideSource)
	operand := func(first Register) value { return r.operand(r.at, first, a.Size >= 8) }
	var old, left value
	if a.Kind != wave.Write {
		old = t.read(*touch)
	}
	operation := in.bits(predicateIn, 4)
	if in.op == opRED {
		operation = in.bits(predicateIn, 3)
	}
	switch {
	case a.Kind == wave.Read:
	case a.Kind == wave.Write:
		left = operand(data)
	case in.op == opATOMCAS || in.op == opATOMGCAS || in.op == opATOMSCAS:
		touch.Swaps, left = true, old
		if expected := operand(data); !expected.ok {
			left = value{}
		} else if old.ok && old.n == expected.n {
			left = operand(in.register(lastSource))
		}
	case in.op == opATOMF || in.op == opATOMGF || in.op == opREDF:
	case operation == atomicExchange:
		touch.Swaps, left = true, operand(data)
	case operation == atomicAdd:
		touch.Added, left = operand(data).n, old.plus(operand(data))
	}
	if a.Kind != wave.Read {
		touch.Left = wave.Optional[uint64]{Value: left.n & (1<<(8*min(a.Size, 8)) - 1), Known: left.ok}
		for i := range a.Size {
			t.memory[cell{touch.Space, touch.Address + wave.Address(i)}] = value{left.n >> (8 * i) & 0xff, left.ok && i < 8}
		}
	}
	t.setLoaded(in, old)
	if touch.Space == wave.PrivateLane {
		return Stepped
	}
	return Touched
}

func (t *Thread) setLoaded(in Instruction, loaded value) {
	written := in.writes()
	for register := range written.all() {
		t.registers[register] = value{}
	}
	// The lowest bit of the size asks for the sign of a byte or a half.
	if unused := 64 - 8*in.accessSize(); unused > 32 && in.bit(sizeField) {
		loaded.n = uint64(int64(loaded.n<<unused) >> unused)
	}
	for half := range min(in.results(), 2) {
		t.registers[in.destination().plus(half)] = loaded.half(half)
	}
}

// read returns the first eight bytes of an access, as the thread has left them.
func (t *Thread) read(touch Touch) value {
	if touch.Space != wave.PrivateLane && t.Answer != nil {
		if answer := t.Answer(touch); answer.Known {
			return known(answer.Value)
		}
	}
	sum := known(0)
	for i := range wave.Address(min(touch.Size, 8)) {
		at := touch.Address + i
		b, written := t.memory[cell{touch.Space, at}]
		if !written {
			b = word(t.Memory(touch.Space, at&^3))
			b.n = b.n >> (8 * (at & 3)) & 0xff
		}
		sum = value{sum.n | b.n<<(8*i), sum.ok && b.ok}
	}
	return sum
}
