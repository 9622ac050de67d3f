package diagnose

import (
	"cmp"
	"slices"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

func compareFaults(a, b wave.Fault) int {
	switch {
	case a == b:
		return 0
	case a.Outranks(b):
		return -1
	}
	return 1
}

// faultedWaves lists the waves that faulted, the most telling first. The order
// does not depend on where the GPU happened to place them.
func faultedWaves(snapshot *wave.Snapshot) []*wave.Wave {
	var faulted []*wave.Wave
	for _, w := range snapshot.Waves {
		if w.Fault() != wave.NoFault {
			faulted = append(faulted, w)
		}
	}
	slices.SortStableFunc(faulted, func(a, b *wave.Wave) int { return cmp.Or(compareFaults(a.Fault(), b.Fault()), compareInGrid(a, b)) })
	return faulted
}

// compareInGrid orders waves by their place in the grid, those without one last.
func compareInGrid(a, b *wave.Wave) int {
	p, q := &a.Workgroup.Position, &b.Workgroup.Position
	switch {
	case p.Known && !q.Known:
		return -1
	case !p.Known && q.Known:
		return 1
	}
	for axis := 2; axis >= 0; axis-- {
		if p.Value[axis] != q.Value[axis] {
			return cmp.Compare(p.Value[axis], q.Value[axis])
		}
	}
	return cmp.Compare(a.Index.Value, b.Index.Value)
}

// blame fills in what the wave says of itself.
func (q *inquiry) blame(w *wave.Wave, lane int) {
	v := q.verdict
	v.Wave, v.Lane, v.WaveID = w, lane, wave.Known(w.ID)
	v.Workgroup, v.WaveInGroup = w.Workgroup.Position, w.Index
	v.StopPC, v.StopReasons = wave.Known(w.PC), w.Reasons().Names()
	if w.Stop != nil {
		v.VendorFault = Text(w.Stop.VendorFault)
		v.TrapID = wave.Optional[uint8]{Value: w.Stop.TrapID, Known: w.Stop.TrapID != 0}
	}
	q.setAgent(w.Queue.Agent)
	d, sure := q.dispatchOf(w)
	own := unwind.Kernel(q.table, w)
	q.setKernel(cmp.Or(own, q.table.KernelOf(d)))
	v.Dispatch = &Dispatch{Queue: w.Queue.ID}
	if q.dispatch = d; d == nil {
		return
	}
	q.setDispatch(d)
	switch {
	case sure:
	case own == nil:
		q.doubt(Likely, "The %s does not record its %s; the kernel and arguments are those of the oldest unfinished launch from its code object.",
			q.terms.Wave, q.terms.Dispatch)
	default:
		q.doubt(Likely, "The %s does not record its %s; the arguments are those of the oldest unfinished launch of its kernel.",
			q.terms.Wave, q.terms.Dispatch)
	}
}

func (q *inquiry) setKernel(kernel *symbols.Kernel) {
	if kernel != nil {
		q.verdict.Kernel, q.verdict.KernelSymbol = Text(kernel.Name), Text(kernel.Symbol)
	}
}

func (q *inquiry) setDispatch(d *wave.Dispatch) {
	v := q.verdict
	v.Dispatch.Packet, v.Dispatch.Grid, v.Dispatch.WorkgroupSize = wave.Known(d.ID), wave.Known(d.Grid), wave.Known(d.WorkgroupSize)
	q.dispatch, v.KernelArgs = d, q.launchOf(d).arguments
}

func (q *inquiry) setAgent(agent *wave.Agent) {
	q.agent, q.verdict.Arch = agent, Text(agent.Arch)
	q.verdict.GPU = &GPU{ID: agent.ID, Name: Text(agent.Name), PCI: Text(agent.PCI)}
}

// inference is what dispatchOf found for a wave that does not record its dispatch.
type inference struct {
	dispatch *wave.Dispatch
	sure     bool
}

// dispatchOf returns a wave's dispatch. For a wave that does not record it, that
// is the oldest unfinished launch of its kernel on its queue, and it is sure
// only if there is no other. In a stripped function, any kernel of the code object may be its own.
func (q *inquiry) dispatchOf(w *wave.Wave) (d *wave.Dispatch, sure bool) {
	if w.Dispatch != nil {
		return w.Dispatch, true
	}
	if known, ok := q.inferred[w]; ok {
		return known.dispatch, known.sure
	}
	defer func() { q.inferred[w] = inference{d, sure} }()
	kernel, object := unwind.Kernel(q.table, w), q.table.ObjectAt(w.SourcePC())
	fits := func(entry wave.Address) bool {
		if kernel != nil {
			return entry == kernel.Start
		}
		return object != nil && q.table.ObjectAt(entry) == object
	}
	for _, other := range w.Queue.Dispatches {
		if other.State == wave.Finished || !other.KernelEntry.Known || !fits(other.KernelEntry.Value) {
			continue
		}
		if d != nil {
			return d, false
		}
		d = other
	}
	return d, d != nil
}

// setLanes records the faulting lanes.
func (q *inquiry) setLanes(lanes wave.LaneMask) {
	v := q.verdict
	if lanes == 0 {
		return
	}
	// The wave's identity may have been inferred, so ask a copy that has it.
	w := *v.Wave
	w.Dispatch, w.Index, w.Workgroup = q.dispatch, v.WaveInGroup, &wave.Workgroup{Position: v.Workgroup}
	v.Lane = lanes.First()
	for number := range lanes.All() {
		lane := Lane{Number: number, WorkItem: w.WorkItem(number)}
		if item, ok := lane.WorkItem.Get(); ok {
			for axis := range item {
				item[axis] += v.Workgroup.Value[axis] * q.dispatch.WorkgroupSize[axis]
			}
			lane.Global = wave.Known(item)
		}
		v.FaultingLanes, v.Lanes = append(v.FaultingLanes, number), append(v.Lanes, lane)
	}
}
