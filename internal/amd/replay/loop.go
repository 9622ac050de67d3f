package replay

import (
	"maps"
	"slices"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// Loop is code that a wave repeats without getting anywhere.
type Loop struct {
	// Own lists its instructions in the function that it belongs to, sorted.
	Own []wave.Address
	// PC is the one of them that polls, or calls the function that does. Without a poll it is the first.
	PC wave.Address
	// Poll is nil for a loop that waits for nothing, but whose state repeats.
	Poll *Poll
	// Steps is how many instructions it took to find.
	Steps int

	// all has the instructions of the functions that it calls too.
	all map[*op]visit
}

// visit is when an instruction last ran, and how deep in calls.
type visit struct{ step, depth int }

// Holds reports whether the instruction at pc is part of the loop.
func (p *Program) Holds(l *Loop, pc wave.Address) bool {
	_, ok := l.all[p.at(pc)]
	return ok
}

// Steering lists the instructions that tell a loop's line. In a spin those are its tests, as others may bear a caller's line.
func (p *Program) Steering(l *Loop) []wave.Address {
	return slices.DeleteFunc(slices.Clone(l.Own), func(pc wave.Address) bool {
		o := p.at(pc)
		return l.Poll != nil && o.Flow != isa.Branch && !strings.Contains(o.Name, "_cmp")
	})
}

// loopSince makes a loop of the instructions that ran from some step on.
func loopSince(visits map[*op]visit, step int) (l *Loop, depth int) {
	maps.DeleteFunc(visits, func(_ *op, v visit) bool { return v.step < step })
	l, depth = &Loop{all: visits}, maxCalls
	for _, v := range visits {
		depth = min(depth, v.depth)
	}
	for o, v := range visits {
		if v.depth == depth {
			l.Own = append(l.Own, o.pc)
		}
	}
	slices.Sort(l.Own)
	l.PC = l.Own[0]
	return l, depth
}

// Endless runs a wave on alone. If it comes back to the very same state it can
// never end, and Endless returns that loop.
func (p *Program) Endless(subject *Subject) *Loop {
	r := p.runOn(subject)
	if r == nil {
		return nil
	}
	// A wave that hands over to another, and then waits for its turn again, only stands still while it runs alone.
	answered := false
	r.allow = func(a *interp.Access) bool {
		if lanes := a.Lanes &^ a.Private; lanes != 0 && a.Kind == wave.Read && !answered {
			answered = r.hasAnswered(a.Space(lanes.First()), lanes.First(), a.Address[lanes.First()], a.Size)
		}
		return true
	}
	var mark *interp.Wave
	var touched isa.RegSet
	visits := map[*op]visit{}
	// Moving the mark at each power of two finds a cycle of any length.
	for marked, nextMark := 0, 0; !answered && r.steps < QuickPoll; {
		switch {
		case mark != nil && r.state.PC == mark.PC && !r.changed && sameRegisters(r.state, mark, touched):
			loop, _ := loopSince(visits, marked)
			return loop
		case r.steps == nextMark:
			mark, touched, r.changed = r.state.Clone(), isa.RegSet{}, false
			marked, nextMark = r.steps, max(2*r.steps, 16)
		}
		at := visit{r.steps, r.depth}
		o, step := r.step()
		if !step.Outcome.Advanced() {
			break
		}
		visits[o], touched = at, touched.Union(o.writes)
	}
	return nil
}

// sameRegisters reports whether some registers are known, and equal in two states.
func sameRegisters(a, b *interp.Wave, regs isa.RegSet) bool {
	for r := range regs.All() {
		lanes := 1
		if r.IsVector() {
			lanes = a.Target.Lanes()
		}
		for lane := range lanes {
			x, xQuality := a.Get(r, lane)
			y, yQuality := b.Get(r, lane)
			if x != y || max(xQuality, yQuality) == interp.Unknown {
				return false
			}
		}
	}
	return true
}
