package replay

import (
	"encoding/binary"
	"math"
	"strings"

	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// released runs a spinning wave on as if its poll gave some values. It returns the run once it has left the
// loop, or nil if it stays, and whether any lane stopped polling. If set, see is told of all other accesses.
func (p *Program) released(subject *Subject, loop *Loop, values perLane, see func(*onward, *interp.Access)) (left *onward, freed bool) {
	// A way round the loop that was not taken before is only a few instructions long.
	const outside = 12
	r, poll := p.runOn(subject), loop.Poll
	if r == nil {
		return nil, false
	}
	var polling wave.LaneMask
	polls, strayed := 0, 0
	r.careless = true
	r.allow = func(a *interp.Access) bool {
		// A wave that was saved inside a callee does not know its call yet.
		if at := r.siteOf(p.at(a.PC)); at.op == poll.site.op && (at.call == nil || at == poll.site) && a.Lanes&poll.Lanes != 0 {
			freed = freed || polls > 0 && poll.Lanes&^a.Lanes != 0
			polling, polls, strayed = poll.Lanes, polls+1, 0
		} else if polling = 0; see != nil {
			see(r, a)
		}
		return true
	}
	r.substitute = func(lane int, data []byte, quality interp.Quality) interp.Quality {
		if !polling.Has(lane) {
			return quality
		}
		copy(data, binary.LittleEndian.AppendUint64(nil, values[lane]))
		return interp.Exact
	}
	for polls <= slowRounds && r.steps < (slowRounds+1)*max(poll.round, QuickPoll) {
		o := p.at(r.state.PC)
		if _, within := loop.all[o]; !within && o != nil && polls > 0 {
			if strayed++; strayed == outside || o.Flow == isa.End || o.Flow == isa.Barrier {
				return r, true
			}
		}
		if _, step := r.step(); !step.Outcome.Advanced() {
			break
		}
	}
	return nil, freed
}

// release returns values that would end a wave's spin, and whether they come from a bound that the loop compares with.
func (p *Program) release(subject *Subject, loop *Loop) (values perLane, bound, found bool) {
	var tries []perLane
	for _, bound := range loop.Poll.bounds {
		tries = append(tries, bound, bound.plus(1))
	}
	held, bounds := loop.Poll.Value.Value, len(tries)
	for _, value := range []uint64{0, 1, held + 1, ^held} {
		tries = append(tries, perLane{}.plus(value))
	}
	for i, values := range tries {
		if left, _ := p.released(subject, loop, values, nil); left != nil {
			return values, i < bounds, true
		}
	}
	return perLane{}, false, false
}

// frees reports whether a value in the polled memory would let some lane out of a spin.
func (p *Program) frees(subject *Subject, loop *Loop, value uint64) bool {
	_, freed := p.released(subject, loop, perLane{}.plus(value), nil)
	return freed
}

// Awaited returns the number that a polled count has to rise to, if the loop waits for one.
func (p *Program) Awaited(subject *Subject, loop *Loop) wave.Optional[uint64] {
	poll := loop.Poll
	if poll.Lock || !poll.Value.Known {
		return wave.Optional[uint64]{}
	}
	values, bound, _ := p.release(subject, loop)
	value, held := values[poll.Lanes.First()], poll.Value.Value
	rises := bound && value > max(held, 1) && value <= math.MaxInt32 && !p.frees(subject, loop, value-1) && (held == 0 || !p.frees(subject, loop, held-1))
	if !rises {
		return wave.Optional[uint64]{}
	}
	return wave.Known(value)
}

// Ahead says what a spinning wave would do if its loop ended.
func (p *Program) Ahead(subject *Subject, loop *Loop) finding.Ahead {
	poll := loop.Poll
	ahead := finding.Ahead{Spinning: poll.Lanes}
	release, _, found := p.release(subject, loop)
	if !found {
		return ahead
	}
	touched := poll.Lanes
	var writer, lane int
	var pending wave.LaneMask
	var write wave.Address
	counts := false
	see := func(r *onward, a *interp.Access) {
		for l := range (a.Lanes &^ touched &^ a.UnknownAddress).All() {
			if i := poll.laneAt(a.Address[l]); i >= 0 && a.Space(l) == poll.Space {
				// Only a lane's first touch counts: one that takes the lock first does not hold it now.
				if touched |= 1 << l; a.Kind != wave.Read {
					pending, writer, lane, write = pending|1<<l, l, i, r.lastAccess
					counts = a.Kind == wave.Atomic && strings.Contains(p.at(a.PC).Name, "_add")
				}
			}
		}
	}
	r, _ := p.released(subject, loop, release, see)
	if r == nil {
		return ahead
	}
	for limit := r.steps + QuickPoll; r.steps < limit; {
		if pending != 0 {
			var data [8]byte
			known := r.peek(poll.Space, writer, poll.addresses[lane], data[:min(poll.Size, 8)]) == interp.Exact
			written := binary.LittleEndian.Uint64(data[:])
			// Here all lanes were let go at once, so each has added its one to a ticket lock's count.
			if counts && poll.Value.Known && written == poll.Value.Value+uint64((poll.Lanes|pending).Count()) && !p.frees(subject, loop, written) {
				written = poll.Value.Value + uint64(pending.Count())
			}
			if known && p.frees(subject, loop, written) {
				ahead.Parked, ahead.Write = pending, wave.Known(write)
				return ahead
			}
			pending = 0
		}
		if o, step := r.step(); !step.Outcome.Advanced() {
			if ahead.Ends = step.Outcome == interp.Ended; step.Outcome == interp.AtBarrier {
				ahead.Barrier = wave.Known(o.pc)
			}
			break
		}
	}
	return ahead
}

// WouldWrite says whether a wave at a barrier would go on to write some memory, if every barrier were open.
func (p *Program) WouldWrite(subject *Subject, space wave.Space, word wave.Range) (ahead finding.Ahead) {
	r := p.runOn(subject)
	if r == nil {
		return ahead
	}
	writes := false
	r.careless = true
	r.allow = func(a *interp.Access) bool {
		writes = a.Kind != wave.Read && lanesAt(a, space, word) != 0
		return true
	}
	for r.steps < briefSteps/4 {
		_, step := r.step()
		switch {
		case writes:
			ahead.Write = wave.Known(r.lastAccess)
			return ahead
		case step.Outcome == interp.AtBarrier:
			step.Skip(r.state)
		case !step.Outcome.Advanced():
			ahead.Ends = step.Outcome == interp.Ended
			return ahead
		}
	}
	return ahead
}

// lanesAt returns the lanes of an access that touch some memory.
func lanesAt(a *interp.Access, space wave.Space, word wave.Range) (lanes wave.LaneMask) {
	for lane := range (a.Lanes &^ a.UnknownAddress).All() {
		if a.Space(lane) == space && wave.RangeOf(a.Address[lane], uint64(a.Size)).Intersect(word).Size() > 0 {
			lanes |= 1 << lane
		}
	}
	return lanes
}

// Arrival runs one wave of a dispatch from the kernel's entry, and says how it comes to a loop that others spin in.
func (p *Program) Arrival(subject *Subject, loop *Loop, identity finding.Identity) (arrival finding.Arrival) {
	s, poll := p.newSearch(subject, briefSteps), loop.Poll
	var current *run
	last := s.explore(identity, func(r *run) bool {
		if r != current {
			current, arrival = r, finding.Arrival{}
		}
		o := p.at(r.state.PC)
		if o == nil || o.Flow == isa.End {
			arrival.Ends = o != nil && len(r.choices) == 0
			r.satisfied = arrival.Ends
			return true
		}
		a := interp.AccessOf(r.state, o.pc, o.Instruction)
		if a == nil || a.Lanes&^(a.Maybe|a.UnknownAddress|a.Private|a.Local) == 0 {
			return false
		}
		if o == poll.site.op && (poll.site.call == nil || len(r.returns) > 0 && r.returns[len(r.returns)-1] == poll.site.call.end()) {
			arrival.Spins, r.satisfied = true, true
			return true
		}
		lane := a.Lanes.First()
		if a.Kind == wave.Atomic && (strings.Contains(o.Name, "_add") || strings.Contains(o.Name, "_inc")) {
			step, known := valueOf(r.state, o.Access.Data, lane)
			if strings.Contains(o.Name, "_inc") {
				step, known = 1, true
			}
			if known && step != 0 {
				arrival.Counter, arrival.Step = wave.Known(a.Address[lane]), uint64(step)*uint64(a.Lanes.Count())
			}
		}
		return false
	})
	if !last.satisfied && !arrival.Counter.Known {
		return finding.Arrival{}
	}
	return arrival
}
