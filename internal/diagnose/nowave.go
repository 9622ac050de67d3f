package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// unshownReports lists the faults of queues and GPUs that no faulted wave accounts for, the gravest first.
func (q *inquiry) unshownReports(faulted []*wave.Wave) []wave.Report {
	reports := slices.DeleteFunc(slices.Clone(q.snapshot.Reports), func(r wave.Report) bool {
		return slices.ContainsFunc(faulted, func(w *wave.Wave) bool { return accountsFor(w, r) })
	})
	slices.SortStableFunc(reports, func(a, b wave.Report) int { return compareFaults(a.Fault, b.Fault) })
	return reports
}

func accountsFor(w *wave.Wave, r wave.Report) bool {
	switch {
	case r.Agent == nil:
		return true
	case r.Agent != w.Queue.Agent || r.Fault == wave.QueueError || r.Fault == wave.HardwareError:
		return false
	case finding.IsMemoryFault(r.Fault):
		// A wave that runs into an unmapped address takes that for an illegal instruction too.
		return finding.IsMemoryFault(w.Fault()) || w.Fault() == wave.IllegalInstruction || w.Fault() == wave.StackOverflow
	}
	return r.Queue == w.Queue
}

// isForcing reports whether a report is a trap that only served to force a dump.
// A wave that traps is halted and saved, so if all waves are here, none did.
func (q *inquiry) isForcing(r wave.Report) bool {
	return (r.Fault == wave.Trap || r.Fault == wave.Abort) && len(q.snapshot.Waves) > 0 && !q.snapshot.Incomplete
}

func (q *inquiry) listReports() {
	for _, r := range q.snapshot.Reports {
		if r.Agent == nil {
			continue
		}
		report := Report{GPU: r.Agent.ID, Fault: r.Fault, VendorFault: Text(r.VendorFault)}
		if r.Queue != nil {
			report.Queue = wave.Known(r.Queue.ID)
		}
		q.verdict.Reports = append(q.verdict.Reports, report)
	}
}

// doubtOthers mentions the reports that the verdict is not about.
func (q *inquiry) doubtOthers(reports []wave.Report) {
	const told = 3
	for _, r := range reports[:min(len(reports), told)] {
		switch {
		case r.Agent == nil || r.Fault == q.verdict.Fault && q.verdict.Wave == nil:
		case r.Refusal != nil:
			q.doubt(Likely, "Queue %d also refused a packet, which %s.", r.Queue.ID, r.Refusal.Flaw)
		default:
			q.doubt(Likely, "GPU %d also reported %s, which no %s shows and which may have come first.", r.Agent.ID, r.Problem, q.terms.Wave)
		}
	}
}

// explainReport explains a fault of a queue or a GPU. The waves that remain are bystanders.
func (q *inquiry) explainReport(r wave.Report) {
	v := q.verdict
	v.Fault, v.VendorFault = r.Fault, Text(r.VendorFault)
	if agent := cmp.Or(r.Agent, q.onlyAgent()); agent != nil {
		q.setAgent(agent)
	}
	if r.Queue != nil {
		v.Dispatch = &Dispatch{Queue: r.Queue.ID}
	}
	crowds := q.survey(v.FaultedWaves == 0)
	q.setGroups(crowds, nil)
	switch {
	case r.Refusal != nil:
		q.explainRefusal(r)
	case r.Fault == wave.HardwareError, r.Fault == wave.QueueError:
		q.headline = fmt.Sprintf("%s: GPU %d reported %s.", faultTitles[r.Fault], r.Agent.ID, r.Problem)
		if q.step = "Read the kernel's log on this machine with `dmesg | gpucore log -`: it says what failed, and whether the GPU was reset."; v.FaultedWaves > 0 {
			q.doubt(Likely, "Some %ss stopped with faults of their own, which such an error causes too.", q.terms.Wave)
		}
	default:
		q.explainLostWave(r, crowds)
	}
}

func (q *inquiry) onlyAgent() *wave.Agent {
	if len(q.snapshot.Agents) == 1 {
		return q.snapshot.Agents[0]
	}
	return nil
}

func (q *inquiry) explainRefusal(r wave.Report) {
	v, refusal := q.verdict, r.Refusal
	what := "a packet"
	if v.Dispatch.Packet = refusal.Packet; refusal.Packet.Known {
		what = fmt.Sprint("packet ", refusal.Packet)
	}
	if d := refusal.Dispatch; d != nil {
		q.setKernel(q.table.KernelOf(d))
		q.setDispatch(d)
		what += ", a launch of " + kernelPhrase(v.Kernel)
	}
	q.headline = fmt.Sprintf("Queue %d refused %s: it %s.", r.Queue.ID, what, refusal.Flaw)
	q.step = "Check the launch's grid, workgroup size and dynamic shared memory against the GPU's limits. No kernel code ran for it."
	if refusal.Shown {
		q.note("The driver recorded the error, and the packet's own fields show it.")
	} else {
		q.doubt(Likely, "The driver recorded the error, but not for which packet. None shows it, so this is the first that had not started.")
	}
}

// explainLostWave explains a fault whose wave has ended, or is not in the dump.
func (q *inquiry) explainLostWave(r wave.Report, crowds []*crowd) {
	v := q.verdict
	if r.Agent == nil && len(q.options.FaultPages) > 0 {
		v.Fault = wave.MemoryViolation
	}
	if v.Fault == wave.UnknownFault && q.snapshot.Incomplete {
		q.explainNoWaves()
		return
	}
	if v.Fault == wave.MemoryViolation {
		q.setReportedPage()
	}
	q.findSuspects(r, crowds)
	switch {
	case v.Fault == wave.UnknownFault && r.Agent == nil:
		q.headline = fmt.Sprintf("The cause is unknown: the runtime dumps only for a fault, but no %s shows one.", q.terms.Wave)
	case v.Fault == wave.MemoryViolation:
		q.headline = fmt.Sprintf("Page fault%s, which no %s shows.", q.pagePhrase(), q.terms.Wave)
	default:
		q.headline = fmt.Sprintf("%s: the GPU reported %s, which no %s shows.", faultTitles[v.Fault], r.Problem, q.terms.Wave)
	}
	q.headline += q.suspectsPhrase()
	switch {
	case q.snapshot.Incomplete:
		q.doubt(Likely, "The %s that caused it is not in these files.", q.terms.Wave)
	case v.Fault == wave.MemoryViolation || v.Fault == wave.UnknownFault:
		q.doubt(Likely, "No %s in the dump has a fault. One can end before its last store faults, and a copy has none. So a kernel can only be suspected.", q.terms.Wave)
		q.step = q.lostWaveStep()
	default:
		q.doubt(Likely, "No %s in the dump has this fault, so a kernel can only be suspected.", q.terms.Wave)
	}
}

// explainNoWaves explains a snapshot with no wave and no report.
func (q *inquiry) explainNoWaves() {
	v := q.verdict
	if agents := q.snapshot.Agents; len(agents) > 0 {
		q.setAgent(agents[0])
	}
	v.Fault = wave.NoFault
	if q.doubtUnseenFault() {
		v.Fault = wave.UnknownFault
		return
	}
	q.weigh(q.reader.Idle())
}

// doubtUnseenFault handles signs of a fault in a snapshot that records none.
func (q *inquiry) doubtUnseenFault() bool {
	switch pages := q.options.FaultPages; {
	case len(pages) > 0:
		q.doubt(Guess, "Nothing here shows the fault that %s reported at page %v. It may be another process's, or its %s may have ended before the dump was taken.",
			pages[0].Source, pages[0].Address, q.terms.Wave)
	case q.snapshot.Incomplete:
		q.doubt(Guess, "There may be %ss that these files do not hold, and one of those may have faulted.", q.terms.Wave)
	default:
		return false
	}
	return true
}

// orphanQueue returns a queue with a fault whose instruction outlived its wave, or nil.
func orphanQueue(snapshot *wave.Snapshot) *wave.Queue {
	for _, queue := range snapshot.Queues {
		if queue.Orphan != nil {
			return queue
		}
	}
	return nil
}

func (q *inquiry) orphanSummary() string {
	v := q.verdict
	text := fmt.Sprintf("%s in %s at %s, by a %s that %s", faultTitles[v.Fault], q.kernelAndOperator(), q.position(v.Place, v.FaultPC.Value), q.terms.Wave, q.orphanFate)
	if v.FaultMemory != nil {
		text += fmt.Sprintf(": it %s %s", cmp.Or(accessVerbs[v.Access], "touched"), v.FaultMemory.Description)
	}
	return text + "."
}

// explainOrphan explains such a fault.
func (q *inquiry) explainOrphan(queue *wave.Queue) {
	v, stop := q.verdict, queue.Orphan
	v.Fault, v.VendorFault, v.StopReasons, v.FaultPC = stop.Fault, Text(stop.VendorFault), stop.Reasons.Names(), stop.Instruction
	q.setAgent(queue.Agent)
	v.Dispatch = &Dispatch{Queue: queue.ID}
	fate := "has since ended"
	if q.snapshot.Incomplete {
		fate = "is not in this dump"
		q.note("The %s that faulted is not in this dump, so its %s, lanes and registers are unknown.", q.terms.Wave, q.terms.Workgroup)
	} else {
		q.note("The %s that faulted had ended before the GPU stopped, so its %s, lanes and registers are gone.", q.terms.Wave, q.terms.Workgroup)
	}
	if stop.Detail != "" {
		q.note("The driver adds: %s", stop.Detail)
	}
	q.setGroups(q.survey(false), nil)
	pc, known := stop.Instruction.Get()
	if !known {
		q.headline = fmt.Sprintf("%s on queue %d, but the %s that caused it is not in these files.", faultTitles[v.Fault], queue.ID, q.terms.Wave)
		return
	}
	q.note("The GPU recorded the guilty instruction.")
	v.CallStack = framesOf(unwind.Trace{Frames: q.inlineChain(pc, pc, machine.Stopped)})
	v.Place = userPlace(v.CallStack)
	if kernel := q.table.KernelAt(pc); kernel != nil {
		q.setKernel(kernel)
		launches := slices.DeleteFunc(slices.Clone(queue.Dispatches), func(d *wave.Dispatch) bool { return d.KernelEntry != wave.Known(kernel.Start) })
		if len(launches) == 1 {
			q.setDispatch(launches[0])
		}
	}
	if reader, ok := q.reader.(finding.OrphanReader); ok && q.dispatch != nil && finding.IsMemoryFault(v.Fault) {
		if instruction, access := reader.AccessAt(q.dispatch, pc); access != nil {
			v.Instruction, v.Access, q.traced = Text(instruction), access.Kind, q.pointerOf(access)
		}
	}
	q.orphanFate = fate
}
