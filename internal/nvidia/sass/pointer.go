package sass

import (
	"slices"

	"gpudbg/wave"
)

// Pointers returns the offsets in constant bank 0 of the 64-bit numbers to which the
// code added offsets to get the instruction's global address. A stride can be among them.
func (c *Code) Pointers(pc wave.Address) []uint32 {
	s, ok := c.stepAt(pc)
	if !ok {
		return nil
	}
	// An index is scaled on its way, so only the pointer's high half arrives by additions alone.
	t := tracer{code: c, seen: map[result]bool{}}
	if copied, ok := c.instructions[s].Bulk(); ok && copied.Rank == 0 {
		t.follow(s, copied.global.plus(1))
	} else if a, _ := c.instructions[s].Access(); a.wideUniform {
		t.follow(s, a.uniform.plus(1))
	} else if a.wideBase {
		t.follow(s, a.base.plus(1))
	}
	if t.lost {
		return nil
	}
	slices.Sort(t.pointers)
	return slices.Compact(t.pointers)
}

// tracer collects the high words of constant bank 0 that are summed into a register.
type tracer struct {
	code     *Code
	pointers []uint32
	seen     map[result]bool
	// lost is true if some of the sum could not be followed.
	lost bool
}

func (t *tracer) follow(at step, register Register) {
	if register.constant() || t.lost {
		return
	}
	found := t.code.writers(register, at)
	t.lost = found.fromOutside || len(t.seen) > maxResults
	for _, s := range found.steps {
		if t.seen[result{s, register}] {
			continue
		}
		t.seen[result{s, register}] = true
		in := t.code.instructions[s]
		t.lost = t.lost || in.class() == unknown || in.class() == call
		for _, term := range in.terms(int(register.Number - in.destination().Number)) {
			switch {
			case term.negated:
			case term.kind == inRegister:
				t.follow(s, term.register)
			case term.kind == inConstant && term.bank == 0 && term.number%8 == 4:
				t.pointers = append(t.pointers, term.number-4)
			}
		}
	}
}

// terms returns the operands that go unscaled into one word of the result.
func (in Instruction) terms(half int) []source {
	a, b, c := in.sources()
	switch in.operation() {
	case opMOV, opLEA:
		return []source{b.plus(half)}
	case opR2UR:
		return []source{a}
	case opIADD3:
		return []source{a.plus(half), b.plus(half), c.plus(half)}
	case opSEL, opIADD, opVIADD:
		return []source{a.plus(half), b.plus(half)}
	case opIMAD, opIMADWide:
		// A product with 1 is how the compiler adds or moves with an idle unit.
		if b.kind == immediate && b.number == 1 && in.operation() == opIMAD {
			return []source{a, c}
		}
		return []source{c.plus(half)}
	case opLDC, opLDCU, opULDC:
		if in.readsBank() && (in.op == opULDC || a.register.constant()) {
			return []source{in.constant().plus(half)}
		}
	}
	return nil
}
