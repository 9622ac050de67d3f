package sass

import (
	"slices"

	"gpudbg/wave"
)

// fork is a branch that every path to some instruction passes, and of whose two ways only one leads there.
type fork struct {
	branch, way step
}

// maxForks is how many of the branches before an instruction are tried.
const maxForks = 24

// forks returns those of an instruction, nearest first.
func (c *Code) forks(target step) []fork {
	if found, ok := c.controls.Load(target); ok {
		return found.([]fork)
	}
	g := c.graph()
	var found []fork
	tried := 0
	for _, s := range c.wayTo(target) {
		in := c.instructions[s]
		if in.class() != branch || len(g.next[s]) != 2 || in.bits(32, 2) != 0 && !in.bit(hasUniformBit) {
			continue
		}
		if tried++; tried > maxForks {
			break
		}
		leads := flood(g.previous, s, target)
		taken, passed := leads[g.next[s][0]], leads[s+1]
		if taken != passed && !slices.ContainsFunc(g.entries, func(entry step) bool { return leads[entry] }) {
			found = append(found, fork{s, map[bool]step{true: g.next[s][0], false: s + 1}[taken]})
		}
	}
	c.controls.Store(target, found)
	return found
}

// wayTo returns a shortest way from an entry to an instruction, backwards and without it.
func (c *Code) wayTo(target step) (way []step) {
	g := c.graph()
	towards := map[step]step{target: nowhere}
	for queue := []step{target}; len(queue) > 0; queue = queue[1:] {
		if _, entry := slices.BinarySearch(g.entries, queue[0]); entry {
			for s := queue[0]; s != target; s = towards[s] {
				way = append(way, s)
			}
			break
		}
		for _, previous := range g.previous[queue[0]] {
			if _, seen := towards[previous]; !seen {
				towards[previous], queue = queue[0], append(queue, previous)
			}
		}
	}
	slices.Reverse(way)
	return way
}

// takes works out whether the lane goes a fork's way, from a recovery at its branch.
func (r *Recovery) takes(f fork) value {
	in := r.code.instructions[f.branch]
	v := r.condition(r.at, guardField).and(r.condition(r.at, predicateIn))
	if in.bit(hasUniformBit) {
		// From Blackwell on, BRA.U has a uniform predicate. Other forms test masks of lanes.
		if in.version < blackwell || in.form() != 2 {
			return value{}
		}
		uniform := r.register(r.at, Register{UniformPredicate, uint8(in.bits(firstSource, 3))})
		v = v.and(value{uniform.n ^ in.bits(firstSource+3, 1), uniform.ok})
	}
	if f.way == f.branch+1 {
		v.n ^= 1
	}
	return v
}

// Avoids reports whether the lane's position and the constants always steer it away from the instruction at pc.
func (c *Code) Avoids(pc wave.Address, lane Lane) bool {
	target, ok := c.stepAt(pc)
	if !ok {
		return false
	}
	ran, sure := c.Derive(pc, lane).Ran()
	return sure && !ran || c.steersAway(target, lane)
}

// steersAway is Avoids by branches alone.
func (c *Code) steersAway(target step, lane Lane) bool {
	return !c.graph().open && slices.ContainsFunc(c.forks(target), func(f fork) bool {
		r := c.Derive(c.address(f.branch), lane)
		r.nested = true
		v := r.takes(f)
		return v.ok && v.n == 0
	})
}

// Came works out from the branches before it whether a lane that stopped at stop came to the instruction at pc.
func (c *Code) Came(pc, stop wave.Address, lane Lane) (came, ok bool) {
	target, found := c.stepAt(pc)
	last, alsoFound := c.stepAt(stop)
	if !found || !alsoFound || c.graph().open {
		return false, false
	}
	// next is where the lane must go from the fork before, and certain says that each fork so far sent it on.
	next, certain := target, true
	for _, f := range c.forks(target) {
		p := c.Passage(c.address(f.branch), stop)
		v := c.Derive(c.address(f.branch), lane).takes(f)
		if r := c.Recover(p, lane); !v.ok && p.Possible && !p.Looping && f.branch != last {
			v = r.takes(f)
			v.ok = v.ok && !r.Reloaded
		}
		if v.ok && v.n == 0 {
			return false, true
		}
		certain = certain && v.ok && !flood(c.graph().next, next, f.way)[last]
		if next = f.branch; certain && p.Forced && f.branch != last {
			return true, true
		}
	}
	return false, false
}
