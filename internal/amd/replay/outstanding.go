package replay

import (
	"cmp"
	"slices"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// maxWalk bounds the states of one backward walk.
const maxWalk = 20000

// faultCounters are those that count accesses which can fault.
var faultCounters = []isa.Counter{isa.LoadCounter, isa.StoreCounter, isa.LGKMCounter, isa.KMCounter, isa.DSCounter, isa.SampleCounter}

// counterOf returns the counter whose fall shows that o's access to memory is over.
func counterOf(o *op) (isa.Counter, bool) {
	for _, c := range faultCounters {
		if o.Counters.Has(c) {
			return c, true
		}
	}
	return 0, false
}

// inOrder reports whether o completes after all that was issued before it on counter c.
func inOrder(o *op, c isa.Counter) bool {
	if c == isa.LGKMCounter || c == isa.KMCounter {
		return false
	}
	return o.Access == nil || o.Access.Addressing != isa.GenericAddress
}

// pending is an access that may not have completed when the wave stopped.
type pending struct {
	*op
	// distance is the fewest instructions from it to the stop.
	distance int
	// depth is how many of the wave's calls were made after it.
	depth int
	// since is all that may have been written after it last ran, its own result included.
	since isa.RegSet
	// repeats is true if an earlier run of it may be outstanding too.
	repeats bool
	// stackWritten is true if anything since may have written the lane's stack.
	stackWritten bool
}

// walk goes backwards from a stop over all that one counter may still be counting.
type walk struct {
	program *Program
	subject *Subject
	counter isa.Counter
	// forward and backward are the edges crossed; the stop is nil in them.
	forward, backward map[*op][]*op
	found             []*pending
	open              bool
}

// step is a point of a walk: just before op, with room for so many older accesses to be outstanding.
type step struct {
	op    *op
	room  int
	depth int
	// adjacent is true while only waits lie between here and the stop. Those prove
	// nothing, as a fault may stop a wave just after the wait that it ends.
	adjacent bool
}

const unlimited = 1 << 10

// outstanding lists the accesses that may not have completed at the stop, the
// oldest first. It is open if there may be others, in code that it could not follow.
func (p *Program) outstanding(s *Subject) (accesses []*pending, open bool) {
	f := p.functionAt(s.Wave.PC)
	if f == nil || f.opAt(s.Wave.PC) == nil {
		return nil, true
	}
	open = f.open
	for _, counter := range faultCounters {
		if f.ignores(counter) {
			continue
		}
		w := walk{program: p, subject: s, counter: counter, forward: map[*op][]*op{}, backward: map[*op][]*op{}}
		w.run(f.opAt(s.Wave.PC))
		accesses, open = append(accesses, w.found...), open || w.open
	}
	slices.SortStableFunc(accesses, func(a, b *pending) int { return cmp.Compare(b.distance, a.distance) })
	return accesses, open
}

// ignores reports whether a walk is sure to find nothing and to stay within f. With no wait to end it, that is the longest kind.
func (f *function) ignores(c isa.Counter) bool {
	return f.kernel && 2*len(f.ops) < maxWalk && !slices.ContainsFunc(f.ops, func(o *op) bool {
		return o.Flow == isa.Call || o.Counters.Has(c) || o.wait.Counters.Has(c)
	})
}

func (w *walk) run(stop *op) {
	start := step{op: stop, room: unlimited, adjacent: true}
	distances := map[step]int{start: 0}
	for work := []step{start}; len(work) > 0; work = work[1:] {
		at := work[0]
		// An unrolled epilogue has thousands of accesses without a wait. The nearest are found first.
		if len(distances) > maxWalk || len(w.found) > maxRecovered {
			w.open = true
			break
		}
		from := at.op
		if at == start {
			from = nil
		}
		for _, next := range w.before(at) {
			outstanding, goOn := w.cross(&next)
			if !outstanding {
				continue
			}
			if !slices.Contains(w.forward[next.op], from) {
				w.forward[next.op], w.backward[from] = append(w.forward[next.op], from), append(w.backward[from], next.op)
			}
			w.record(next, distances[at]+1)
			if _, seen := distances[next]; goOn && !seen {
				distances[next], work = distances[at]+1, append(work, next)
			}
		}
	}
	for _, access := range w.found {
		w.trace(access)
	}
}

// before returns the steps that can precede one, with the caller's at a function's entry.
func (w *walk) before(at step) []step {
	var steps []step
	for _, o := range at.op.before {
		if o.Flow == isa.Call {
			// A function waits for all but stores before it returns, and those count apart only from gfx10 on.
			w.open = w.open || w.counter == isa.StoreCounter && w.program.target.Generation() > isa.GFX9
			continue
		}
		steps = append(steps, step{o, at.room, at.depth, at.adjacent})
	}
	if !at.op.called {
		return steps
	}
	if at.depth < len(w.subject.Returns) {
		if call := w.program.previous(w.subject.Returns[at.depth]); call != nil {
			w.open = w.open || w.program.functionAt(call.pc).open
			return append(steps, step{call, at.room, at.depth + 1, at.adjacent})
		}
	}
	w.open = true
	return steps
}

// cross applies an instruction to a step. It reports whether anything issued
// by or before it can be outstanding, and whether anything before it can.
func (w *walk) cross(s *step) (outstanding, goOn bool) {
	o := s.op
	s.adjacent = s.adjacent && o.isWait()
	if w.subject.Precise {
		return true, s.adjacent
	}
	if limit, waits := o.wait.For(w.counter); waits && !s.adjacent {
		s.room = min(s.room, limit)
	}
	if s.room == 0 {
		return false, false
	}
	if s.room != unlimited && o.Counters.Has(w.counter) && inOrder(o, w.counter) {
		s.room--
	}
	return true, s.room > 0
}

func (w *walk) record(s step, distance int) {
	if c, ok := counterOf(s.op); !ok || c != w.counter || s.op.Access == nil {
		return
	}
	if !slices.ContainsFunc(w.found, func(p *pending) bool { return p.op == s.op }) {
		w.found = append(w.found, &pending{op: s.op, distance: distance, depth: s.depth})
	}
}

// trace works out what may have been written between an access and the stop.
func (w *walk) trace(access *pending) {
	after := reachable(access.op, func(o *op) []*op {
		access.repeats = access.repeats || slices.Contains(w.forward[o], access.op)
		return w.forward[o]
	})
	leading := reachable(nil, func(o *op) []*op {
		if o == access.op {
			return nil
		}
		return w.backward[o]
	})
	for o := range after {
		if o != nil && leading[o] {
			access.since = access.since.Union(o.writes)
			access.stackWritten = access.stackWritten || o != access.op && (o.Flow == isa.Call || o.Access != nil && o.Access.Kind != wave.Read && mayBePrivate(o.Access))
		}
	}
}

// returnsAt gives the return addresses that were live at a pending access.
func (s *Subject) returnsAt(access *pending) []wave.Address { return s.Returns[access.depth:] }

func mayBePrivate(a *isa.Access) bool {
	return a.Addressing != isa.GlobalAddress && a.Addressing != isa.LocalAddress && !a.IsScalar()
}
