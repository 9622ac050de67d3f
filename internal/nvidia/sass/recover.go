package sass

import (
	"slices"

	"gpudbg/wave"
)

// Lane is one lane as it stopped.
type Lane interface {
	Register(Register) (uint32, bool)
	// Constant reads a word of a constant bank.
	Constant(bank, offset uint32) (uint32, bool)
	// Memory reads a word.
	Memory(wave.Space, wave.Address) (uint32, bool)
	Position() (Position, bool)
}

// Position is a thread's place in its warp and block, and the block's in its cluster and grid.
type Position struct {
	Lane, Rank    uint32
	Thread, Block wave.Dim3
	// SharedWindow is where generic addresses lead to shared memory.
	SharedWindow wave.Address
}

// Load is a read of memory.
type Load struct {
	PC      wave.Address
	Space   wave.Space
	Address wave.Address
	Size    int
	// Read is false if the dump lacks that memory.
	Read bool
}

// Recovery works out what a lane's registers held when it ran an instruction. A
// register that nothing has written since is read from the lane. Another is
// computed again from the instruction that wrote it, if only one can have.
type Recovery struct {
	code *Code
	lane Lane
	at   moment
	// computed holds the results so far. Its size bounds the work, as each can need several others.
	computed map[result]value
	// timeless leaves out memory and the lane's registers, so that the answers hold on every turn of a loop.
	timeless bool
	// nested is true in the recovery of a branch that another recovery asked about.
	nested bool
	// Reloaded is set once a value has been taken from memory, which may have changed since.
	Reloaded bool
	// Loaded is the last load whose result was needed.
	Loaded *Load
	// Drifted is set once a register that a loop moves on has been taken as it is now. See [Recovery.Drifting].
	Drifted bool
	stop    step
	tracing *tracing
}

// result is a register as an instruction left it.
type result struct {
	step     step
	register Register
}

const maxResults = 1024

// moment is the time just before an instruction ran.
type moment struct {
	step step
	// written is what may have changed from then until the stop.
	written registerSet
}

// Recover starts a recovery at the first instruction of a passage.
func (c *Code) Recover(p Passage, lane Lane) *Recovery {
	return &Recovery{code: c, lane: lane, at: moment{p.from, p.written}, computed: map[result]value{}, stop: nowhere}
}

// Drifting lets a pointer or counter that a loop moves on count as it is at the stop, some turns too late.
func (r *Recovery) Drifting(stop wave.Address) *Recovery {
	if s, ok := r.code.stepAt(stop); ok {
		r.stop = s
	}
	return r
}

// Derive starts a recovery at pc that uses only the lane's position and the constants.
// What it finds holds whenever the lane runs that instruction.
func (c *Code) Derive(pc wave.Address, lane Lane) *Recovery {
	s, _ := c.stepAt(pc)
	r := c.Recover(Passage{from: s, written: allRegisters}, lane)
	r.timeless = true
	return r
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

// extended widens a word, with its sign if asked.
func (v value) extended(signed bool) value {
	if signed {
		v.n = uint64(int32(v.n))
	}
	return v
}

// Ran reports whether the instruction's guard let the lane run it.
func (r *Recovery) Ran() (ran, ok bool) {
	v := r.condition(r.at, guardField)
	return v.n != 0, v.ok
}

// Read is Ran for the read of a copy, which a second predicate replaces with zeros.
func (r *Recovery) Read() (read, ok bool) {
	v := r.condition(r.at, guardField).and(r.condition(r.at, predicateIn))
	return v.n != 0, v.ok
}

func (v value) and(w value) value {
	return value{v.n & w.n, v.ok && (w.ok || v.n == 0) || w.ok && w.n == 0}
}

// Register returns what a register held.
func (r *Recovery) Register(register Register) (uint32, bool) {
	v := r.register(r.at, register)
	return uint32(v.n), v.ok
}

// Address returns the address that the instruction gave for one of its accesses.
func (r *Recovery) Address(a Access) (wave.Address, bool) {
	v := r.address(r.at, a)
	return wave.Address(v.n), v.ok
}

func (r *Recovery) address(at moment, a Access) value {
	if r.code.instructions[at.step].incomplete {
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
		if held := word(r.lane.Register(register)); held.ok && (r.tracing == nil || !r.computedAgain(at, register).ok) {
			return held
		}
	}
	return r.computedAgain(at, register)
}

func (r *Recovery) computedAgain(at moment, register Register) value {
	found := r.code.writers(register, at.step)
	writers := found.steps
	if len(writers) > 1 && len(writers) <= maxForks && !r.nested {
		writers = slices.DeleteFunc(slices.Clone(writers), func(s step) bool { return r.code.steersAway(s, r.lane) })
	}
	if len(writers) > 1 && r.stop != nowhere && r.code.movesOn(register, writers, r.stop, maxIncrements) {
		r.Drifted = true
		return word(r.lane.Register(register))
	}
	if found.fromOutside || len(writers) != 1 {
		return value{}
	}
	key := result{writers[0], register}
	v, done := r.computed[key]
	if done || len(r.computed) >= maxResults {
		return v
	}
	// It is unknown while it is worked out, so a value that a loop makes from itself stays so.
	r.computed[key] = value{}
	earlier := r.before(at, found, key.step)
	switch ran := r.condition(earlier, guardField); {
	case ran.ok && ran.n != 0, r.code.takesTurns(key.step):
		v = r.trace(earlier, register, r.result(earlier, register))
	case ran.ok:
		v = r.register(earlier, register)
	}
	r.computed[key] = v
	return v
}

// before returns the moment of one of the writers that were found from a later one.
func (r *Recovery) before(later moment, found *writing, writer step) moment {
	earlier := moment{writer, later.written}
	earlier.written.merge(found.between)
	earlier.written.merge(r.code.instructions[writer].writes())
	return earlier
}

// maxIncrements is how often one turn of a loop is taken to move a pointer.
const maxIncrements = 4

// movesOn reports whether a register at a step still has the role that some writers give it, but for additions to itself.
func (c *Code) movesOn(r Register, role []step, at step, depth int) bool {
	found := c.writers(r, at)
	return !found.fromOutside && !slices.ContainsFunc(found.steps, func(s step) bool {
		in := c.instructions[s]
		addsToItself := slices.ContainsFunc(in.terms(int(r.Number-in.destination().Number)), func(t source) bool { return t.kind == inRegister && t.register == r })
		return !slices.Contains(role, s) && (depth == 0 || !addsToItself || !c.movesOn(r, role, s, depth-1))
	})
}

// takesTurns reports whether an instruction's guard comes from ELECT. Each lane is elected in its turn.
func (c *Code) takesTurns(s step) bool {
	in := c.instructions[s]
	if in.op != opR2UR || in.always(guardField) || in.bit(guardField+3) {
		return false
	}
	found := c.writers(in.predicate(guardField), s)
	return len(found.steps) == 1 && c.instructions[found.steps[0]].op == opELECT
}
