package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// orphanQueue returns a queue with a fault whose wave has ended, or nil.
func orphanQueue(snapshot *wave.Snapshot) *wave.Queue {
	for _, queue := range snapshot.Queues {
		if queue.Orphan != nil {
			return queue
		}
	}
	return nil
}

// explainOrphan explains a fault that outlived its wave.
func (q *inquiry) explainOrphan(queue *wave.Queue) {
	v, stop := q.verdict, queue.Orphan
	v.Fault, v.VendorFault, v.StopReasons, v.FaultPC = stop.Fault, Text(stop.VendorFault), stop.Reasons.Names(), stop.Instruction
	q.setAgent(queue.Agent)
	v.Dispatch = &Dispatch{Queue: queue.ID}
	q.note("The %s that faulted had ended before the GPU stopped, so its %s, lanes and registers are gone.", q.terms.Wave, q.terms.Workgroup)
	if stop.Detail != "" {
		q.note("The driver adds: %s", stop.Detail)
	}
	for _, c := range q.survey(false) {
		v.Groups = append(v.Groups, c.Group)
	}
	pc, known := stop.Instruction.Get()
	if !known {
		return
	}
	q.note("The GPU recorded the guilty instruction.")
	v.CallStack = framesOf(unwind.Trace{Frames: q.inlineChain(pc, pc, machine.Stopped)})
	v.Place = userPlace(v.CallStack)
	kernel := q.table.KernelAt(pc)
	if kernel == nil {
		return
	}
	v.Kernel, v.KernelSymbol = Text(kernel.Name), Text(kernel.Symbol)
	launches := slices.DeleteFunc(slices.Clone(queue.Dispatches), func(d *wave.Dispatch) bool { return d.KernelEntry != wave.Known(kernel.Start) })
	if len(launches) == 1 {
		d := launches[0]
		v.Dispatch.Packet, v.Dispatch.Grid, v.Dispatch.WorkgroupSize = wave.Known(d.ID), wave.Known(d.Grid), wave.Known(d.WorkgroupSize)
		v.KernelArgs = q.launchOf(d).arguments
	}
}

// orphanSummary is the summary of a fault whose instruction is known, but not its wave.
func (q *inquiry) orphanSummary() string {
	v := q.verdict
	return fmt.Sprintf("%s in %s at %s, by a %s that has since ended.",
		faultTitles[v.Fault], kernelPhrase(v.Kernel), q.position(v.Place, v.FaultPC.Value), q.terms.Wave)
}
