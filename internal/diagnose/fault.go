package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// explainFault explains the fault of the first of some waves, or of one like it that proves more.
func (q *inquiry) explainFault(faulted []*wave.Wave) {
	v := q.verdict
	v.Fault = faulted[0].Fault()
	f := q.reader.Fault(slices.DeleteFunc(faulted, func(w *wave.Wave) bool { return w.Fault() != v.Fault }))
	q.blame(f.Wave, f.Wave.Exec.First())
	if f.Identity != nil {
		v.Workgroup, v.WaveInGroup = wave.Known(f.Identity.Workgroup), wave.Known(f.Identity.Index)
	}
	v.FaultPC, v.Instruction = f.PC, Text(f.Instruction)
	q.weigh(f.Evidence)
	q.setLanes(f.Lanes)
	if f.Access != nil {
		q.setAccess(f.Access)
	}
	q.locateAt(cmp.Or(f.LinePC, f.PC), f.Returns)
	if f.Jump.Known {
		q.setJump(f)
	}
	if f.Assertion != nil {
		q.setAssertion(f.Assertion)
	}
	if f.Arithmetic != nil {
		q.mathError, v.Arithmetic = f.Arithmetic.Reason, Text(f.Arithmetic.Operation)
	}
	q.noteMissingLine()
	q.findFaultCause(f)
	q.listCandidates(f.Candidates)
	q.describeBystanders(f.OnlyTraps && v.FaultedWaves < v.WaveCount)
}

// findFaultCause looks for the bug behind an address in global memory.
func (q *inquiry) findFaultCause(f *finding.Fault) {
	v := q.verdict
	if f.Access == nil || !f.PC.Known || !v.FaultAddress.Known || v.FaultMemory.Kind == LocalRegion || v.FaultMemory.Kind == PrivateRegion || v.Fault == wave.MisalignedAddress {
		return
	}
	if v.Cause = q.findWrappedIndex(f.Access.Wraps); v.Cause == nil && (v.Origin == nil || !v.Origin.Traced) {
		v.Cause = q.findBadPointer(f.PC.Value)
	}
}

// setJump explains a fault in fetching an instruction. The call that led there is blamed.
func (q *inquiry) setJump(f *finding.Fault) {
	v := q.verdict
	if f.Jump != f.PC {
		region := q.atlasFor(v.Wave.Queue.Agent).faultedRegion(f.Jump.Value)
		v.FaultAddress, v.FaultMemory = f.Jump, &region
	} else if len(v.CallStack) > 1 {
		v.Place = userPlace(v.CallStack[1:])
	}
}

func (q *inquiry) setAccess(a *finding.Access) {
	v := q.verdict
	v.Access, v.AccessSize = a.Kind, wave.Optional[int]{Value: a.Size, Known: a.Size != 0}
	for i, lane := range v.Lanes {
		address, known := a.Addresses[lane.Number]
		v.Lanes[i].Address = wave.Optional[wave.Address]{Value: address, Known: known}
	}
	address, known := a.Address.Get()
	if len(v.Lanes) > 0 && v.Lanes[0].Address.Known {
		address, known = v.Lanes[0].Address.Get()
	}
	if !known {
		q.inLocal = a.Space == wave.Local
		q.describeThrough(a)
		return
	}
	space := a.Space
	if space == wave.Generic {
		space, _ = v.Wave.Queue.Agent.Resolve(address)
	}
	switch v.FaultAddress = wave.Known(address); {
	case space == wave.Local:
		v.FaultMemory = &Region{Kind: LocalRegion, Description: cmp.Or(a.Outside, q.terms.Local)}
	case space == wave.PrivateLane:
		v.FaultMemory = &Region{Kind: PrivateRegion, Description: cmp.Or(a.Outside, q.terms.Private)}
	case a.Argument.Known || !q.setAddressByVariable(address, a.Operand):
		region := q.atlasFor(v.Wave.Queue.Agent).faultedRegion(address)
		if region.Kind == UnknownRegion && a.Unreachable {
			region = Region{Kind: UnmappedRegion, Description: "memory that the GPU cannot reach"}
		}
		q.setAddress(region, address, q.pointerOf(a))
		if q.dangling = a.Dangling && v.Origin != nil; q.dangling {
			v.FaultMemory.Description = "unmapped memory, perhaps freed, that argument `" + v.Origin.Argument + "` points into"
		}
	}
	if a.Descriptor != nil {
		q.setDescriptor(a.Descriptor)
	}
	if a.Operand != nil {
		q.setOperand(a.Operand)
	}
}

// pointerOf returns the offset of the pointer among the blamed dispatch's arguments that an access went through.
func (q *inquiry) pointerOf(a *finding.Access) wave.Optional[int] {
	if !a.Argument.Known || q.dispatch == nil || !q.launchOf(q.dispatch).provePointer(a.Argument.Value, q.atlasFor(q.dispatch.Queue.Agent)) {
		return wave.Optional[int]{}
	}
	return a.Argument
}

// describeThrough says which argument an access with an unknown address went through.
func (q *inquiry) describeThrough(a *finding.Access) {
	traced := q.pointerOf(a)
	if !traced.Known {
		q.setAmong(a.Among)
		return
	}
	p, _ := q.launchOf(q.dispatch).pointerAt(traced)
	q.traced, q.through = traced, "argument `"+p.name+"`"
	switch kind := q.atlasFor(q.dispatch.Queue.Agent).region(p.value).Kind; {
	case kind == NullRegion:
		q.through += ", which is null"
	case kind == HostRegion:
		q.through += ", which points to host memory"
	case kind == ReservedRegion:
		q.through, q.step = q.through+", which "+freedOrShort, reservedStep("`"+p.name+"`")+q.logStep()
	case a.Dangling:
		q.through += ", which points to unmapped memory, perhaps freed"
	}
}

// setAmong says what is known of an address that is only known to lie in some range.
func (q *inquiry) setAmong(among wave.Range) {
	if among.Size() == 0 {
		return
	}
	region := q.atlasFor(q.verdict.Wave.Queue.Agent).faultedRegion(among.Start)
	if region.Kind == NullRegion {
		region.Description = "null, or just past it"
	} else {
		region.Description += fmt.Sprintf(" between %v and %v", among.Start, among.End)
	}
	q.verdict.FaultMemory = &region
}

func (q *inquiry) setAssertion(a *finding.Assertion) {
	v := q.verdict
	v.AssertAt = &Place{Function: v.Function, File: Text(a.File), Line: cmp.Or(Line(a.Line), v.Line)}
	if v.Line == 0 && a.Line != 0 && a.File != "" {
		v.File, v.Line = v.AssertAt.File, v.AssertAt.Line
	}
	if v.AssertMessage = Text(a.Expression); v.AssertMessage == "" {
		q.note("The %s is in the code of a failed assert, but its text could not be found.", q.terms.Wave)
	}
	q.assertValues, q.assertDecisive = a.Values, a.Decisive
	q.weigh(a.Evidence)
}

// noteMissingLine explains a guilty instruction that has no line in code that has them, and names the nearest one before it.
func (q *inquiry) noteMissingLine() {
	v := q.verdict
	pc, known := v.FaultPC.Get()
	if v.Line != 0 || !known || !q.facts.HasLines(pc) {
		return
	}
	text := "The instruction has no line of its own, as happens when the compiler merges several into one."
	if before := q.placeAt(q.reader.NearestLine(v.Wave, pc)); before.Line != 0 {
		q.lineBefore = before.Position()
		text += " The code before it is from " + q.lineBefore + "."
	}
	q.note("%s", text)
}

func (q *inquiry) listCandidates(candidates []finding.Candidate) {
	atlas := q.atlasFor(q.verdict.Wave.Queue.Agent)
	for _, found := range candidates {
		c := Candidate{
			Place: q.placeAt(found.PC), PC: found.PC, Instruction: Text(found.Instruction), Access: found.Kind,
			Address: found.Address, Reason: "its addresses seem valid",
		}
		switch addr, known := found.Address.Get(); {
		case known && found.Space != wave.Global:
			c.Reason = fmt.Sprintf("offset %v may be out of range", addr)
		case known && found.Invalid:
			c.Reason = fmt.Sprintf("%v is invalid: %s", addr, atlas.region(addr).Description)
		case known:
			c.Reason = fmt.Sprintf("%v may or may not be valid: %s", addr, atlas.region(addr).Description)
		case found.Lost:
			c.Reason = "its addresses are lost"
		}
		q.verdict.Candidates = append(q.verdict.Candidates, c)
	}
}
