package sass

import "gpudbg/wave"

// TestsPhase reports whether the instruction asks if an mbarrier's phase has ended.
func (in Instruction) TestsPhase() bool { return in.op == opSYNCS && in.form() == 2 }

// Parity returns that of the phase whose end a wait on an mbarrier asks for.
func (r *Recovery) Parity() (int, bool) {
	v := r.register(r.at, r.code.instructions[r.at.step].register(wideSource))
	return int(v.n >> 31), v.ok
}

// The modes of SYNCS.ARRIVE whose register is a number of bytes to expect: with an arrival, and without.
const (
	arrivalMode     = 84
	arriveAndExpect = 0
	onlyExpect      = 3
)

// ExpectedBytes returns what the code tells the mbarrier at an address to expect in
// a phase, if one instruction does so, always with the same number.
func (c *Code) ExpectedBytes(barrier wave.Address, lane Lane) (bytes uint32, found bool) {
	for i, in := range c.instructions {
		if mode := in.bits(arrivalMode, 3); in.op != opSYNCS || in.TestsPhase() || mode != arriveAndExpect && mode != onlyExpect {
			continue
		}
		r := c.Derive(c.address(step(i)), lane)
		a, _ := in.Access()
		if address, ok := r.Address(a); ok && address != barrier {
			continue
		}
		count, ok := r.Register(in.register(wideSource))
		if !ok || found {
			return 0, false
		}
		bytes, found = count, true
	}
	return bytes, found
}
