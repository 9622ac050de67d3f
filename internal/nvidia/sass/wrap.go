package sass

import (
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// tracing makes a recovery compute even the registers that the lane still holds, and note their 32-bit arithmetic.
type tracing struct {
	wraps []finding.Wrap
	// nudged is an instruction whose result is taken to be one more.
	nudged wave.Address
}

// Wraps lists the 32-bit results on the way to an access's address that did not fit, the earliest
// first. Each is changed by one in a recovery of its own, to see how far the address moves with it.
func (c *Code) Wraps(p Passage, lane Lane, a Access, address wave.Address) []finding.Wrap {
	const most = 8
	trace := func(nudged wave.Address) (*Recovery, value) {
		r := c.Recover(p, lane)
		r.tracing = &tracing{nudged: nudged}
		return r, r.address(r.at, a)
	}
	r, traced := trace(0)
	if traced != known(uint64(address)) {
		return nil
	}
	// Only unoptimised code moves a register to itself.
	plain := slices.ContainsFunc(c.instructions, func(in Instruction) bool {
		_, from, _ := in.sources()
		return in.op == opMOV && from.kind == inRegister && from.register == in.destination()
	})
	var found []finding.Wrap
	for _, w := range r.tracing.wraps[:min(len(r.tracing.wraps), most)] {
		if _, moved := trace(w.PC); moved.ok && int64(moved.n-traced.n) > 0 {
			w.Scale, w.Optimised = int64(moved.n-traced.n), !plain
			found = append(found, w)
		}
	}
	return found
}

// trace notes the instruction at a moment, and returns its result as the recovery is to have it.
func (r *Recovery) trace(at moment, register Register, v value) value {
	in, pc := r.code.instructions[at.step], r.code.address(at.step)
	if r.tracing == nil || !v.ok || register != in.destination() {
		return v
	}
	a, b, c := in.sources()
	term := func(s source) int64 { return int64(int32(r.addend(at, s).n)) }
	var w finding.Wrap
	switch operation := in.operation(); {
	// With a carry, it is half of a 64-bit sum.
	case in.wide() || in.bit(extendedBit) && operation != opSHF || opcodes()[in.op].predicates > 0 && !in.predicate(predicateOut).constant():
	case operation == opIMAD:
		w = finding.Product(pc, term(a), term(b), term(c))
	case operation == opIADD3:
		w = finding.Sum(pc, term(a)+term(c), term(b))
		if big := term(a) + term(c); big != int64(int32(big)) {
			w = finding.Sum(pc, term(a), term(b)+term(c))
		}
	case operation == opVIADD, operation == opIADD:
		w = finding.Sum(pc, term(a), term(b))
	case operation == opLEA && !in.bit(highBit):
		w = finding.Product(pc, term(a), 1<<in.bits(75, 5), term(b))
	case operation == opSHF && !in.bit(76) && !in.bit(highBit):
		w = finding.Product(pc, int64(int32(r.read(at, a).n)), 1<<(r.read(at, b).n&31), 0)
	}
	if w.MayHaveWrapped() {
		r.tracing.wraps = append(r.tracing.wraps, w)
	}
	if pc == r.tracing.nudged {
		return v.plus(known(1)).half(0)
	}
	return v
}

// LastRead returns what a poll last gave a lane that has stopped in its loop, if that is still in its register.
func (c *Code) LastRead(poll, stop wave.Address, lane Lane) wave.Optional[uint64] {
	first, ok := c.stepAt(poll)
	last, alsoOK := c.stepAt(stop)
	if !ok || !alsoOK || c.instructions[first].accessSize() != 4 || c.instructions[first].results() != 1 || !c.instructions[first].always(guardField) {
		return wave.Optional[uint64]{}
	}
	result, loop := c.instructions[first].destination(), c.widestLoop(first)
	if slices.ContainsFunc(loop, func(s step) bool { writes := c.instructions[s].writes(); return s != first && writes.has(result) }) || !slices.Contains(loop, last) {
		return wave.Optional[uint64]{}
	}
	read, known := lane.Register(result)
	return wave.Optional[uint64]{Value: uint64(read), Known: known}
}
