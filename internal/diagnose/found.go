package diagnose

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// explainFound explains a fault whose wave's source can read its own code.
func (q *inquiry) explainFound(faulted []*wave.Wave) {
	v := q.verdict
	// The source lists first the wave that its vendor's own messages and debugger name.
	faulted = slices.DeleteFunc(slices.Clone(faulted), func(w *wave.Wave) bool { return w.Fault() != v.Fault })
	slices.SortFunc(faulted, func(a, b *wave.Wave) int { return cmp.Compare(a.ID, b.ID) })
	w, access := faulted[0], (*finding.Access)(nil)
	if isMemoryFault(v.Fault) || v.Fault == wave.StackOverflow {
		w, access = bestAccess(faulted)
	}
	q.blame(w, firstLane(w.Exec))
	switch v.FaultPC = w.Stop.Instruction; {
	case !v.FaultPC.Known:
		q.doubt(Guess, "The GPU did not record the guilty instruction, so the line is where the %s stopped, which may be past it.", q.terms.Wave)
	case v.Fault == wave.Abort || v.Fault == wave.Trap:
		if q.setLanes(w.Source.(finding.Finder).Trapped(), nil); v.FaultingLanes == nil {
			q.doubt(Guess, "The %s reports a trap, but the code and registers do not confirm where.", q.terms.Wave)
		} else {
			q.note("The %s stopped right after the instruction, with the lanes that ran it still active.", q.terms.Wave)
		}
	default:
		q.note("The GPU recorded the guilty instruction.")
	}
	if len(faulted) > 1 {
		q.note("%s have this fault, and this is one of them.", terminal.Count(len(faulted), q.terms.Wave))
	}
	if w.Stop.Detail != "" {
		q.note("The driver adds: %s", w.Stop.Detail)
	}
	if access != nil {
		q.setFoundAccess(access)
	}
	q.locate()
	if v.Fault == wave.IllegalInstruction && v.FaultPC.Known && q.table.ObjectAt(v.FaultPC.Value) == nil {
		q.explainWildJump()
	}
	if assertion := w.Source.(finding.Finder).Assertion(); assertion != nil {
		q.setFoundAssertion(assertion)
	}
}

// explainWildJump blames the call that led to an address with no code.
func (q *inquiry) explainWildJump() {
	v := q.verdict
	q.setLanes(v.Wave.Exec, nil)
	q.doubt(Likely, "No loaded code is at %v: the %s jumped there, through a bad function pointer or return address.", v.FaultPC, q.terms.Wave)
	if len(v.CallStack) > 1 {
		v.Place = userPlace(v.CallStack[1:])
	}
}

// bestAccess returns the first of the faulted waves whose lanes are proven, or else the first.
func bestAccess(faulted []*wave.Wave) (best *wave.Wave, bestFound *finding.Access) {
	for _, w := range faulted[:min(len(faulted), wavesExamined)] {
		// All must tell of one bug, or the place would depend on what happens to be provable.
		if best != nil && (w.SourcePC() != best.SourcePC() || w.Workgroup != best.Workgroup) {
			break
		}
		access := w.Source.(finding.Finder).Access()
		if access != nil && access.Lanes != 0 {
			return w, access
		}
		if best == nil {
			best, bestFound = w, access
		}
	}
	return best, bestFound
}

func (q *inquiry) setFoundAccess(a *finding.Access) {
	v := q.verdict
	v.Instruction, v.Access = Text(a.Instruction), Access(a.Kind)
	v.AccessSize = wave.Optional[int]{Value: a.Size, Known: a.Size != 0}
	v.Evidence = append(v.Evidence, a.Evidence...)
	for _, doubt := range a.Doubts {
		q.doubt(Likely, "%s", doubt)
	}
	q.setLanes(a.Lanes, nil)
	for i, lane := range v.Lanes {
		address, known := a.Addresses[lane.Number]
		v.Lanes[i].Address = wave.Optional[wave.Address]{Value: address, Known: known}
	}
	if len(v.Lanes) == 0 || !v.Lanes[0].Address.Known {
		return
	}
	space, address := a.Space, v.Lanes[0].Address.Value
	if space == wave.Generic {
		space, _ = v.Wave.Queue.Agent.Resolve(address)
	}
	switch space {
	case wave.Local:
		v.FaultMemory = &Region{Kind: LocalRegion, Description: q.terms.Local}
	case wave.PrivateLane:
		v.FaultMemory = &Region{Kind: PrivateRegion, Description: q.terms.Private}
	default:
		region := q.atlasFor(v.Wave.Queue.Agent).region(address)
		if region.Kind == UnknownRegion && a.Unreachable {
			region = Region{Kind: UnmappedRegion, Description: "memory that the GPU cannot reach"}
		}
		q.setAddressIn(region, address, wave.Optional[int]{Value: int(a.Argument.Value), Known: a.Argument.Known && q.hasPointerAt(int(a.Argument.Value))})
		return
	}
	if v.FaultAddress = wave.Known(address); a.Reason != "" {
		v.FaultMemory.Description = "an address " + a.Reason
	}
}

// hasPointerAt reports whether the blamed dispatch has a pointer, or an untyped null, at that offset among its arguments.
func (q *inquiry) hasPointerAt(offset int) bool {
	if q.dispatch == nil {
		return false
	}
	l := q.launchOf(q.dispatch)
	return slices.Contains(l.zeros, offset) || slices.ContainsFunc(l.pointers, func(p pointer) bool { return p.offset == offset })
}

func (q *inquiry) setFoundAssertion(a *finding.Assertion) {
	q.setAssertion(assertParts{expression: a.Expression, file: a.File, line: Line(a.Line)})
	if len(a.Alternatives) > 0 {
		q.note("Without global memory the dump gives only its length, which fits each of: `%s`.", strings.Join(a.Alternatives, "`, `"))
	}
}

var foundActivities = map[finding.State]Activity{finding.Running: Running, finding.AtBarrier: AtBarrier, finding.Spinning: Spinning}

// findPolls records what the first waves of a spinning site read, if their source can tell.
func (q *inquiry) findPolls(s *site, samples int) {
	for _, w := range s.samples[:min(len(s.samples), samples)] {
		finder, ok := w.Source.(finding.Finder)
		if !ok {
			return
		}
		activity := finder.Activity()
		access, lane := activity.Poll(), firstLane(activity.Lanes)
		address, known := access.Addresses[lane]
		if !known {
			continue
		}
		poll := Poll{Space: access.Space, Address: address}
		if poll.Space == wave.Generic {
			poll.Space, poll.Address = w.Queue.Agent.Resolve(address)
		}
		var value [8]byte
		if size := access.Size; size > 0 && size <= len(value) {
			_, err := w.ReadAt(value[:size], poll.Space, lane, poll.Address)
			poll.Value = wave.Optional[uint64]{Value: binary.LittleEndian.Uint64(value[:]), Known: err == nil}
		}
		if poll.Space == wave.Global && w.Dispatch != nil {
			poll.Origin = q.atlasFor(w.Queue.Agent).holder(q.launchOf(w.Dispatch).pointers, poll.Address)
		}
		s.polls = append(s.polls, poll)
	}
}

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
	v.CallStack = framesOf(unwind.Trace{Frames: q.inlineChain(pc, pc, unwind.Stopped)})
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
