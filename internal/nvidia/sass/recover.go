package sass

import "gpudbg/wave"

// Lane is one lane as it stopped.
type Lane interface {
	Register(Register) (uint32, bool)
	// Constant reads a word of a constant bank.
	Constant(bank, offset uint32) (uint32, bool)
	// Memory reads a word.
	Memory(wave.Space, wave.Address) (uint32, bool)
	// Position returns the lane's place in its block, and the block's in the grid.
	Position() (thread, block wave.Dim3, ok bool)
}

// Recovery works out what a lane's registers held when it ran an instruction. A
// register that nothing has written since is read from the lane. Another is
// computed again from the instruction that wrote it, if only one can have.
type Recovery struct {
	code *Code
	lane Lane
	at   moment
	// budget bounds the work, as each value can need several others.
	budget int
	// Reloaded is set once a value has been taken from memory, which may have changed since.
	Reloaded bool
}

// moment is the time just before an instruction ran.
type moment struct {
	step step
	// written is what may have changed from then until the stop.
	written registerSet
}

// Recover starts a recovery at the first instruction of a passage.
func (c *Code) Recover(p Passage, lane Lane) *Recovery {
	return &Recovery{code: c, lane: lane, at: moment{p.from, p.written}, budget: 256}
}

// value is a number that may be unknown. Arithmetic on an unknown one gives another.
type value struct {
	n  uint64
	ok bool
}

func known(n uint64) value { return value{n, true} }

func word(n uint32, ok bool) value { return value{uint64(n), ok} }

func (v value) plus(w value) value { return value{v.n + w.n, v.ok && w.ok} }

// above returns the 64-bit number of which v is the high half.
func (v value) above(low value) value { return value{v.n<<32 | low.n, v.ok && low.ok} }

func (v value) half(n int) value { return value{v.n >> (32 * n) & (1<<32 - 1), v.ok} }

// Ran reports whether the instruction's guard let the lane run it.
func (r *Recovery) Ran() (ran, ok bool) {
	v := r.condition(r.at, guardField)
	return v.n != 0, v.ok
}

// Register returns what a register held.
func (r *Recovery) Register(register Register) (uint32, bool) {
	v := r.register(r.at, register)
	return uint32(v.n), v.ok
}

// Address returns the address that the instruction gave.
func (r *Recovery) Address() (wave.Address, bool) {
	v := r.address(r.at)
	return wave.Address(v.n), v.ok
}

func (r *Recovery) address(at moment) value {
	a, ok := r.code.instructions[at.step].Access()
	if !ok || r.code.instructions[at.step].incomplete {
		return value{}
	}
	base := r.operand(at, a.base, a.wideBase)
	base.n *= a.scale
	sum := base.plus(r.operand(at, a.uniform, a.wideUniform)).plus(known(uint64(a.offset)))
	if a.Space == wave.Local || a.Space == wave.PrivateLane {
		return sum.half(0)
	}
	return sum
}

func (r *Recovery) operand(at moment, first Register, wide bool) value {
	if wide {
		return r.register(at, first.plus(1)).above(r.register(at, first))
	}
	return r.register(at, first)
}

// condition evaluates a predicate field and the negation bit after it.
func (r *Recovery) condition(at moment, field uint) value {
	in := r.code.instructions[at.step]
	v := r.register(at, in.predicate(field))
	v.n ^= in.bits(field+3, 1)
	return v
}

func (r *Recovery) register(at moment, register Register) value {
	switch {
	case register.constant() && register.File >= Predicate:
		return known(1)
	case register.constant():
		return known(0)
	case !at.written.has(register):
		if v := word(r.lane.Register(register)); v.ok {
			return v
		}
	}
	if r.budget--; r.budget < 0 {
		return value{}
	}
	writers, between, fromOutside := r.code.writers(register, at.step)
	if fromOutside || len(writers) != 1 {
		return value{}
	}
	earlier := moment{writers[0], at.written}
	earlier.written.merge(between)
	earlier.written.merge(r.code.instructions[earlier.step].writes())
	switch ran := r.condition(earlier, guardField); {
	case !ran.ok:
		return value{}
	case ran.n == 0:
		return r.register(earlier, register)
	}
	return r.result(earlier, register)
}

// Argument returns the offset in constant bank 0 of the one pointer to which the
// code added offsets to get the instruction's address.
func (c *Code) Argument(pc wave.Address) (uint32, bool) {
	s, ok := c.stepAt(pc)
	if !ok {
		return 0, false
	}
	a, ok := c.instructions[s].Access()
	if !ok || !a.wideBase && !a.wideUniform {
		return 0, false
	}
	// An index is scaled on its way, so only the pointer's high half arrives by additions alone.
	t := tracer{code: c, budget: 64}
	if a.wideUniform {
		t.follow(s, a.uniform.plus(1))
	} else {
		t.follow(s, a.base.plus(1))
	}
	if len(t.constants) != 1 || t.constants[0]%8 != 4 || t.budget < 0 {
		return 0, false
	}
	return t.constants[0] - 4, true
}

// tracer collects the words of constant bank 0 that are summed into a register.
type tracer struct {
	code      *Code
	constants []uint32
	budget    int
}

func (t *tracer) follow(at step, register Register) {
	if register.constant() {
		return
	}
	writers, _, fromOutside := t.code.writers(register, at)
	if t.budget--; t.budget < 0 || fromOutside || len(writers) != 1 {
		t.budget = -1
		return
	}
	at = writers[0]
	in := t.code.instructions[at]
	half := int(register.Number - in.destination().Number)
	a, b, c := in.sources()
	var terms []source
	switch in.operation() {
	case opMOV:
		terms = []source{b}
	case opIADD3:
		terms = []source{a, b, c}
	case opLEA:
		terms = []source{b}
	case opIMAD, opIMADWide:
		terms = []source{c.plus(half)}
	case opLDC, opULDC:
		if in.opcode() == opULDC || a.register.constant() {
			terms = []source{in.constant().plus(half)}
		}
	}
	for _, term := range terms {
		switch {
		case term.negated:
		case term.kind == inRegister:
			t.follow(at, term.register)
		case term.kind == inConstant && term.bank == 0:
			t.constants = append(t.constants, term.number)
		}
	}
}
