package recorder

import (
	"cmp"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

// target is a kernel that a snapshot shows. What is unknown is empty.
type target struct {
	queue     *wave.Queue
	dispatch  *wave.Dispatch
	name      key
	arguments []byte
}

// targets lists the kernels that faulted, then those that run, and then those that wait.
func targets(table *symbols.Table) (list []target) {
	snapshot := table.Snapshot()
	add := func(queue *wave.Queue, d *wave.Dispatch, kernel *symbols.Kernel) {
		t := target{queue: queue, dispatch: d}
		if d != nil {
			t.arguments, _ = table.Kernargs(d) // The leading bytes still serve.
		}
		if kernel != nil {
			t.name = hashText(kernel.Symbol)
		}
		list = append(list, t)
	}
	seen := map[*wave.Dispatch]bool{nil: true}
	addDispatch := func(d *wave.Dispatch) {
		if len(list) < mostLaunches && !seen[d] {
			seen[d] = true
			add(d.Queue, d, table.KernelOf(d))
		}
	}
	for _, w := range snapshot.Waves {
		if w.Fault() != wave.NoFault {
			addDispatch(w.Dispatch)
		}
	}
	for _, queue := range snapshot.Queues {
		if orphan := queue.Orphan; orphan != nil && orphan.Instruction.Known && table.KernelAt(orphan.Instruction.Value) != nil {
			add(queue, nil, table.KernelAt(orphan.Instruction.Value))
		}
	}
	for _, state := range []wave.DispatchState{wave.Running, wave.InFlight, wave.Waiting} {
		for _, queue := range snapshot.Queues {
			for _, d := range queue.Dispatches {
				if d.State == state {
					addDispatch(d)
				}
			}
		}
	}
	return list
}

func shapeOf(d *wave.Dispatch) shape {
	s := shape{d.Workgroups, d.WorkgroupSize}
	for axis, size := range s.block {
		if d.Workgroups == (wave.Dim3{}) && size != 0 {
			s.grid[axis] = uint32((uint64(d.Grid[axis]) + uint64(size) - 1) / uint64(size))
		}
	}
	return s
}

// call is a launch, or a replay with the launch that was captured for it, if that is known.
type call struct {
	*event
	capture *event
}

// notWaitedFor returns the launches and replays that may not have finished, oldest first.
func (h *history) notWaitedFor() (pending []*event) {
	type scope struct{ device, stream handle }
	const wholeDevice = 0
	done := map[scope]tick{}
	for _, e := range h.events {
		if s := (scope{e.device, e.stream}); e.kind == streamDone || e.kind == deviceDone {
			if e.kind == deviceDone {
				s.stream = wholeDevice
			}
			done[s] = max(done[s], tick(e.detail))
		}
	}
	for i, e := range h.events {
		if (e.kind == launched || e.kind == replayed) && e.tick >= max(done[scope{e.device, e.stream}], done[scope{e.device, wholeDevice}]) {
			pending = append(pending, &h.events[i])
		}
	}
	return pending
}

// backwardOf returns the last backward pass that another thread began before an event.
func (h *history) backwardOf(e *event) *event {
	at, _ := slices.BinarySearchFunc(h.events, e.tick, func(other event, t tick) int { return cmp.Compare(other.tick, t) })
	for i, other := range slices.Backward(h.events[:at]) {
		if other.kind == backwardBegun && other.thread != e.thread {
			return &h.events[i]
		}
	}
	return nil
}

// graphs has the launches that were captured for each graph that can be replayed.
type graphs map[handle][]*event

func (h *history) indexGraphs() graphs {
	built, captured := graphs{}, graphs{}
	var open []*event
	for i, e := range h.graphEvents {
		switch e.kind {
		case launched:
			open = append(open, &h.graphEvents[i])
		case graphCaptured:
			from, _ := slices.BinarySearchFunc(open, tick(e.detail), func(other *event, t tick) int { return cmp.Compare(other.tick, t) })
			captured[handle(e.subject)], open = slices.Clone(open[from:]), open[:from]
		case graphBuilt:
			built[handle(e.subject)] = captured[handle(e.detail)]
		default:
		}
	}
	return built
}

// likeness says how much of a launch agrees with a target.
type likeness int

const (
	unlike likeness = iota
	// otherArguments is the same kernel and shape, which a graph that was updated may be.
	otherArguments
	alike
)

func (h *history) compare(e *event, t target) likeness {
	if t.dispatch != nil && e.shape != shapeOf(t.dispatch) {
		return unlike
	}
	k := h.kernelOf(e)
	if k.name != 0 && t.name != 0 && k.name != t.name {
		return unlike
	}
	if hash, known := k.hashArguments(t.arguments); known && e.detail != 0 && k.argumentCount > 0 && hash != key(e.detail) {
		return otherArguments
	}
	return alike
}

const byCounting = "The same launch was also made from elsewhere, and this one was told from it by counting."

// callsOf returns the calls from different places that may have launched a target.
func (j *joiner) callsOf(t target) (calls []call, doubt string) {
	if calls = j.candidates(t, alike); len(calls) == 0 {
		calls, doubt = j.candidates(t, otherArguments), "Its arguments are not those that were captured."
	}
	if len(calls) == 0 {
		for _, e := range j.pending {
			if e.kind == replayed && len(j.graphs[handle(e.subject)]) == 0 {
				calls, doubt = append(calls, call{event: e}), "What the graph holds was not recorded, but no other launch fits."
			}
		}
	}
	if len(calls) > 0 && calls[0].kind == launched && (t.name == 0 || j.kernelOf(calls[0].event).name == 0) {
		doubt = "The kernel's name is not known on both sides, so the launch was found by its shape."
	}
	several := len(j.distinct(calls)) > 1
	if i := slices.IndexFunc(calls, func(c call) bool { return t.dispatch != nil && c.gridID != 0 && c.gridID == t.dispatch.ID }); i >= 0 {
		if !several {
			return calls[i : i+1], ""
		}
		return calls[i : i+1], byCounting
	}
	if narrowed := narrow(calls, t); len(narrowed) > 0 {
		if calls = narrowed; several {
			doubt = byCounting
		}
	}
	return j.distinct(calls), doubt
}

func (j *joiner) candidates(t target, want likeness) (calls []call) {
	inGraph := map[handle][]*event{}
	for _, e := range j.pending {
		if e.kind == launched {
			if want == alike && j.compare(e, t) == alike {
				calls = append(calls, call{event: e})
			}
			continue
		}
		graph := handle(e.subject)
		if _, known := inGraph[graph]; !known {
			inGraph[graph] = slices.DeleteFunc(slices.Clone(j.graphs[graph]), func(captured *event) bool { return j.compare(captured, t) != want })
		}
		// Where a graph has the launch twice, the capture is not known.
		if captures := inGraph[graph]; len(captures) > 0 {
			c := call{e, captures[0]}
			if slices.ContainsFunc(captures, func(other *event) bool { return placeOf(other) != placeOf(c.capture) }) {
				c.capture = nil
			}
			calls = append(calls, c)
		}
	}
	return calls
}

// narrow tells equal launches apart by the numbers of the others, or by how many follow in the queue. It returns nil if it cannot.
func narrow(calls []call, t target) []call {
	d := t.dispatch
	if d == nil || len(calls) == 0 {
		return nil
	}
	if d.Packet == 0 {
		// A process's first launch has no number, and neither has a replay or a launch that has not returned.
		if unnumbered := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return c.gridID != 0 }); len(unnumbered) < len(calls) {
			return unnumbered
		}
		return nil
	}
	later := 0
	for _, other := range d.Queue.Dispatches {
		if other.ID > d.ID && other.KernelDescriptor == d.KernelDescriptor && shapeOf(other) == shapeOf(d) {
			later++
		}
	}
	if later >= len(calls) || slices.ContainsFunc(calls, func(c call) bool {
		return c.kind == replayed || c.stream != calls[0].stream || c.device != calls[0].device
	}) {
		return nil
	}
	return calls[len(calls)-1-later:][:1]
}

func placeOf(e *event) key { return cmp.Or(e.python, e.native) }

// distinct keeps the first call from each place. One line of Python has many keys, as the interpreter rewrites it.
func (j *joiner) distinct(calls []call) (kept []call) {
	seen := map[key]bool{}
	var stacks []wave.HostStack
	for _, c := range calls {
		if seen[placeOf(c.event)] || len(kept) > mostCalls {
			continue
		}
		seen[placeOf(c.event)] = true
		if stack := j.frames(placeOf(c.event)); !slices.ContainsFunc(stacks, func(other wave.HostStack) bool { return slices.Equal(stack, other) }) {
			kept, stacks = append(kept, c), append(stacks, stack)
		}
	}
	return kept
}
