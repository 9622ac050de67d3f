package sass

import (
	"slices"

	"gpudbg/wave"
)

// Term is one side of a comparison.
type Term struct {
	Value wave.Optional[int64]
	// Loaded is true if it is known to come from memory, and From is the load, if that had to be read again.
	Loaded bool
	From   *Load
	// Literal is true of a number in the instruction itself.
	Literal bool
}

// Comparison is a test of two integers.
type Comparison struct {
	Terms [2]Term
	// Splits is what sets the first term apart from the rest: being less than the second, equal to it, or greater.
	Splits Order
	result Register
}

// Order is how one number stands to another.
type Order int

// The orders.
const (
	Less Order = iota - 1
	Equal
	Greater
)

// Swapped returns the same test with its terms the other way round.
func (c Comparison) Swapped() Comparison {
	c.Terms[0], c.Terms[1], c.Splits = c.Terms[1], c.Terms[0], -c.Splits
	return c
}

// comparison returns the test that the recovery's instruction makes.
func (r *Recovery) comparison() Comparison {
	in := r.code.instructions[r.at.step]
	c := Comparison{result: in.predicate(predicateOut)}
	switch less, equal, greater := in.bit(76), in.bit(77), in.bit(78); {
	case less != equal && equal == greater:
		c.Splits = Less
	case less == equal && equal != greater:
		c.Splits = Greater
	}
	for side := range c.Terms {
		own := *r
		own.computed = map[result]value{}
		v, literal := own.compared(own.at, side)
		c.Terms[side] = Term{wave.Optional[int64]{Value: int64(v.n), Known: v.ok}, own.Loaded != nil, own.Loaded, literal}
	}
	return c
}

// assertKeeps is the first register that the driver's handler of assertions leaves alone.
const assertKeeps = 32

// Comparisons returns the tests that led a lane straight to the call of a failed assertion.
func (c *Code) Comparisons(call wave.Address, lane Lane) (found []Comparison) {
	last, ok := c.stepAt(call)
	if !ok {
		return nil
	}
	lost := allRegisters
	for number := assertKeeps; number < zeroRegister; number++ {
		lost[number/64] &^= 1 << (number % 64)
	}
	for _, test := range c.testsBefore(last) {
		p := c.Passage(c.address(test), call)
		p.written.merge(lost)
		found = append(found, c.Recover(p, lane).comparison())
	}
	return found
}

// testsBefore returns the ISETPs that decide the branches into an instruction's straight run of code.
func (c *Code) testsBefore(target step) (tests []step) {
	const longest, most = 64, 8
	var follow func(at step, fields ...uint)
	follow = func(at step, fields ...uint) {
		for _, field := range fields {
			predicate := c.instructions[at].predicate(field)
			if predicate.constant() || len(tests) >= most {
				continue
			}
			found := c.writers(predicate, at)
			if len(found.steps) != 1 || found.steps[0] >= at {
				continue
			}
			switch s := found.steps[0]; c.instructions[s].operation() {
			case opISETP:
				if !slices.Contains(tests, s) {
					tests = append(tests, s)
					follow(s, predicateIn)
				}
			case opLOP3:
				// Tests are also joined as numbers, each chosen by one of them.
				a, b, _ := c.instructions[s].sources()
				for _, operand := range []source{a, b} {
					if operand.kind != inRegister || operand.register.constant() {
						continue
					}
					if chosen := c.writers(operand.register, s).steps; len(chosen) == 1 && chosen[0] < s && c.instructions[chosen[0]].operation() == opSEL {
						follow(chosen[0], predicateIn)
					}
				}
			case opPLOP3:
				if at-s < longest && target-s < 2*longest {
					follow(s, predicateIn, 77)
				}
			}
		}
	}
	follow(target, guardField)
	for s, previous := target, c.graph().previous; len(tests) == 0 && target-s < longest && s > 0; s-- {
		for _, from := range previous[s] {
			if c.chooses(from, target) {
				follow(from, guardField, predicateIn)
			}
		}
		if !slices.Contains(previous[s], s-1) || c.chooses(s-1, target) {
			break
		}
	}
	return tests
}

// chooses reports whether an instruction may lead away from the target. A branch over straight code before it does not.
func (c *Code) chooses(at, target step) bool {
	diverts := func(in Instruction) bool {
		return in.class() == branch || in.class() == leave || in.class() == indirect
	}
	if c.instructions[at].class() != branch {
		return c.instructions[at].class() == leave
	}
	join, ok := c.target(at)
	return !ok || join <= at || join > target || slices.ContainsFunc(c.instructions[at+1:join], diverts)
}

// compared returns a side of the ISETP at a moment. One of 64 bits is two instructions, of which this is the second.
func (r *Recovery) compared(at moment, side int) (v value, literal bool) {
	in := r.code.instructions[at.step]
	a, b, _ := in.sources()
	s := [2]source{a, b}[side]
	literal = s.kind == immediate || s.kind == inRegister && s.register.constant()
	switch {
	case in.wide():
		return r.pair(at, s), literal
	case !in.bit(72):
		// A negative index is compared as a large unsigned one, but is better known as negative.
		return r.read(at, s).extended(true), literal
	}
	found := r.code.writers(in.predicate(68), at.step)
	if len(found.steps) != 1 || found.steps[0] >= at.step || r.code.instructions[found.steps[0]].operation() != opISETP {
		return value{}, false
	}
	low, literal := r.compared(r.before(at, found, found.steps[0]), side)
	return r.read(at, s).above(low.half(0)), literal
}
