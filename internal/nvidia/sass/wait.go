package sass

import (
	"slices"

	"gpudbg/wave"
)

// IsTrap reports whether the instruction is a trap.
func (in Instruction) IsTrap() bool { return in.class() == trap }

// IsCall reports whether the instruction is a call.
func (in Instruction) IsCall() bool { return in.class() == call }

// Rejoins reports whether lanes wait at the instruction for the rest of their warp.
func (in Instruction) Rejoins() bool { return in.class() == rejoin }

// Syncs reports whether lanes wait at the instruction for all that it names, even for those that yield.
func (in Instruction) Syncs() bool { return in.op == opWARPSYNC }

// Waits reports whether the instruction is a barrier that blocks, not one that only arrives.
func (in Instruction) Waits() bool {
	switch in.opcode() {
	case opBAR:
		return in.bits(77, 2) != 1
	case opUCGABAR:
		return in.form() == 6
	}
	return false
}

// BarrierBefore returns the barrier at which a warp with this PC waits. Its PC is
// past the barrier, and past any plain arithmetic that follows: it blocks only at
// the first instruction that has an effect or takes long.
func (c *Code) BarrierBefore(pc wave.Address) (wave.Address, bool) {
	const furthest = 32
	plain := func(in Instruction) bool { return in.class() == compute && in.opcode() < 0x100 }
	stop, ok := c.stepAt(pc)
	for s := stop - 1; ok && s >= max(stop-furthest, 0); s-- {
		switch in := c.instructions[s]; {
		case in.Waits():
			return c.address(s), true
		case !plain(in) || plain(c.instructions[stop]) || len(c.graph().previous[s+1]) > 1:
			return 0, false
		}
	}
	return 0, false
}

// maxLoop is the most instructions that a polling loop is taken to have.
const maxLoop = 256

type polling struct {
	poll step
	ok   bool
}

// Poll returns the access of the polling loop that holds pc: a loop that stores
// nothing, reads the same addresses each time, and ends by what it reads.
func (c *Code) Poll(pc wave.Address) (wave.Address, bool) {
	s, ok := c.stepAt(pc)
	if !ok {
		return 0, false
	}
	cached, ok := c.loops.Load(s)
	if !ok {
		// The tightest loop finds a poll within a longer one, and the widest a poll with a back-off.
		found := c.pollIn(c.tightestLoop(s))
		if !found.ok {
			found = c.pollIn(c.widestLoop(s))
		}
		cached, _ = c.loops.LoadOrStore(s, found)
	}
	found := cached.(polling)
	return c.address(found.poll), found.ok
}

// tightestLoop returns the shortest way from s back to itself, sorted.
func (c *Code) tightestLoop(s step) []step {
	cameFrom := map[step]step{}
	for queue := []step{s}; len(queue) > 0 && len(cameFrom) < 4*maxLoop; queue = queue[1:] {
		for _, next := range c.graph().next[queue[0]] {
			if next == s {
				loop := []step{s}
				for at := queue[0]; at != s; at = cameFrom[at] {
					loop = append(loop, at)
				}
				slices.Sort(loop)
				return loop
			}
			if _, seen := cameFrom[next]; !seen {
				cameFrom[next], queue = queue[0], append(queue, next)
			}
		}
	}
	return nil
}

// widestLoop returns all that lies on a way from s back to itself, sorted.
func (c *Code) widestLoop(s step) []step {
	g := c.graph()
	after, before := flood(g.next, nowhere, g.next[s]...), flood(g.previous, nowhere, s)
	var loop []step
	for i := range after {
		if after[i] && before[i] {
			loop = append(loop, step(i))
		}
	}
	return loop
}

// InPoll reports whether pc is in the loop of a poll.
func (c *Code) InPoll(pc, poll wave.Address) bool {
	found, ok := c.Poll(pc)
	return ok && found == poll
}

func (c *Code) pollIn(loop []step) polling {
	if len(loop) > maxLoop {
		return polling{}
	}
	var polls []step
	// In a relay, one thread polls global memory and passes the answer to its block through shared memory.
	relay := false
	for _, s := range loop {
		in := c.instructions[s]
		a, isAccess := in.Access()
		switch class := in.class(); {
		case class == bulk, class == call, class == unknown:
			return polling{}
		case isAccess && (!c.unchanging(loop, s, a.base, 6) || !c.unchanging(loop, s, a.uniform, 6)):
			return polling{}
		case class == barrier, class == store && a.Space == wave.Local:
			relay = true
		case isAccess && opcodes()[in.op].results == 0:
			return polling{}
		case isAccess:
			polls = append(polls, s)
		}
	}
	for _, s := range polls {
		if (!relay || c.instructions[s].space() != wave.Local) && c.steers(loop, s) {
			return polling{s, true}
		}
	}
	return polling{}
}

// unchanging reports whether a register has the same value at a step on each turn of a loop.
func (c *Code) unchanging(loop []step, at step, r Register, depth int) bool {
	if r.constant() {
		return true
	}
	found := c.writers(r, at)
	for _, s := range found.steps {
		if _, inside := slices.BinarySearch(loop, s); !inside {
			continue
		}
		in := c.instructions[s]
		if depth == 0 || len(found.steps) > 1 || found.fromOutside || in.class() != compute && in.class() != toUniform || in.opcode() == opCS2R {
			return false
		}
		for _, read := range in.reads() {
			if !c.unchanging(loop, s, read, depth-1) {
				return false
			}
		}
	}
	return true
}

// reads returns the first register of each operand of an arithmetic instruction.
func (in Instruction) reads() []Register {
	a, b, c := in.sources()
	operands := []source{a, b, c}
	switch in.operation() {
	case opS2R, opS2UR, opULDC, opELECT, opCS2R, opPLOP3:
		return nil
	case opMOV:
		operands = operands[1:2]
	case opLDC, opLDCU, opR2UR:
		operands = operands[:1]
	case opISETP, opSEL, opVIADD, opIADD, opIMNMX, opVIMNMX:
		operands = operands[:2]
	}
	var registers []Register
	for _, s := range operands {
		if s.kind == inRegister {
			registers = append(registers, s.register)
		}
	}
	return registers
}

// steers reports whether what an access reads decides a branch of the loop, and is all that the loop stores.
func (c *Code) steers(loop []step, access step) (decides bool) {
	read := c.instructions[access].writes()
	tainted, relayed := read, false
	for range 3 {
		for _, s := range loop {
			in := c.instructions[s]
			conditions := []Register{in.predicate(guardField), in.predicate(predicateIn)}
			switch in.class() {
			case branch, leave:
				if in.bit(hasUniformBit) && in.form() == 2 {
					conditions = append(conditions, Register{UniformPredicate, uint8(in.bits(firstSource, 3))})
				}
				decides = decides || slices.ContainsFunc(conditions, tainted.has)
			case store:
				if relayed = read.has(in.register(wideSource)); !relayed {
					return false
				}
			case load:
				if relayed && in.space() == wave.Local {
					tainted.merge(in.writes())
				}
			case compute, toUniform:
				if in.operation() == opPLOP3 {
					conditions = append(conditions, in.predicate(77), in.predicate(68))
				}
				if slices.ContainsFunc(append(conditions, in.reads()...), tainted.has) {
					tainted.merge(in.writes())
				}
			}
		}
	}
	return decides
}
