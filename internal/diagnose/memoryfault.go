package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/wave"
)

// How many faulted waves are examined in search of one that proves the fault.
// A log names the page of just one of them, which makes more worth trying.
const (
	wavesExamined      = 4
	wavesExaminedByLog = 64
)

// examination is what one faulted wave shows.
type examination struct {
	wave *wave.Wave
	*replay.Finding
	// report is the runtime's or driver's of a page that the guilty access touched.
	report   FaultPage
	reported bool
}

// rank orders examinations by how much they prove.
func (e *examination) rank() int {
	if e.Guilty == nil || e.Doubts.Has(replay.Incoherent) {
		return 0
	}
	rank := 1
	for weight, holds := range []bool{
		e.Guilty.Culprits() != 0, !e.Doubts.Has(replay.Rivals), e.Guilty.Decided(), e.reported, e.Proven(),
	} {
		if holds {
			rank += 1 << weight
		}
	}
	return rank
}

// examine looks at the faulted waves until one proves its fault, and returns all that it looked at, the best first.
func (q *inquiry) examine(faulted []*wave.Wave) []*examination {
	limit := wavesExamined
	if len(q.options.FaultPages) > 0 {
		limit = wavesExaminedByLog
	}
	var all []*examination
	for i, w := range faulted[:min(len(faulted), limit)] {
		program := q.programOf(w)
		if program == nil || w.Fault() != faulted[0].Fault() {
			break
		}
		subject := q.subjectOf(w)
		subject.Returns, subject.Quick = q.returnsOf(w), i > 0
		e := &examination{wave: w, Finding: program.FindFault(subject)}
		if e.Guilty != nil {
			for lane := range e.Guilty.Culprits().All() {
				if !e.reported {
					e.report, e.reported = reportOf(q.options.FaultPages, e.Guilty.Address[lane])
				}
			}
		}
		all = append(all, e)
		if e.reported || e.Proven() && len(q.options.FaultPages) == 0 {
			break
		}
	}
	slices.SortStableFunc(all, func(a, b *examination) int { return b.rank() - a.rank() })
	return all
}

// returnsOf lists the return addresses of the calls that a wave is in, innermost first.
func (q *inquiry) returnsOf(w *wave.Wave) []wave.Address {
	if f := q.table.FunctionAt(w.SourcePC()); f != nil && f.IsKernel {
		return nil
	}
	return returnsIn(unwind.Stack(q.table, w, -1))
}

// explainLateFault explains a memory fault that reached its wave some time after the access.
func (q *inquiry) explainLateFault(faulted []*wave.Wave) {
	v := q.verdict
	all := q.examine(faulted)
	if len(all) == 0 {
		q.blame(faulted[0], firstLane(faulted[0].Exec))
		q.locate()
		q.doubt(Guess, "The code of %s cannot be decoded, so the line is where the %s stopped, which may be past the guilty access.",
			v.Arch, q.terms.Wave)
		return
	}
	e := all[0]
	q.blame(e.wave, firstLane(e.wave.Exec))
	guilty := e.Guilty
	if guilty == nil && len(e.Suspects) == 1 && e.Doubts == replay.AllValid {
		guilty = e.Suspects[0]
	}
	if guilty != nil {
		v.FaultPC, v.Instruction = wave.Known(guilty.PC), Text(guilty.Instruction.String())
		v.Access, v.AccessSize = Access(guilty.Instruction.Access.Kind), wave.Known(guilty.Size)
	}
	q.weigh(e, all)
	if guilty != nil && !e.Doubts.Has(replay.Incoherent) {
		q.setCulprits(e, guilty)
	}
	if guilty == nil {
		q.locate()
	} else {
		q.locateAt(wave.Known(q.lineBearer(guilty.PC)), guilty.Returns)
	}
	q.noteMissingLine()
	if guilty != nil && v.Line != 0 && guilty.Size > 4 && guilty.Culprits() != 0 && guilty.Culprits()&^guilty.Straddling == 0 {
		q.doubt(Likely, "Only the end of this access is out of bounds. If the compiler made it from several, that part may belong to a line nearby.")
	}
	if guilty == nil || e.Doubts.Has(replay.Rivals) {
		q.listCandidates(e.Suspects)
	}
}

// noteMissingLine explains a guilty instruction that has no line in code that has them, and names the nearest one before it.
func (q *inquiry) noteMissingLine() {
	v := q.verdict
	pc, known := v.FaultPC.Get()
	if v.Line != 0 || !known || !q.hasLines(pc) {
		return
	}
	text := "The instruction has no line of its own, as happens when the compiler merges several into one."
	if program := q.programOf(v.Wave); program != nil {
		if before := q.placeAt(q.nearestLine(program, pc)); before.Line != 0 {
			q.lineBefore = before.Position()
			text += " The code before it is from " + q.lineBefore + "."
		}
	}
	q.note("%s", text)
}

// lineBearer returns the instruction whose line best serves for the access at pc.
// The compiler gives all accesses of a clause the line of the first.
func (q *inquiry) lineBearer(pc wave.Address) wave.Address {
	clause, ok := q.programOf(q.verdict.Wave).ClauseOf(pc)
	line := q.placeAt(pc)
	if line.Line == 0 {
		return q.standIn(pc)
	}
	if !ok || line != q.placeAt(clause.First) {
		return pc
	}
	if address := q.placeAt(clause.Address); address.Line != 0 && address != line {
		q.doubt(Likely, "The compiler grouped this access with an earlier one at %s, and kept no line for it. The line is where its address was computed.", line.Position())
		return clause.Address
	}
	q.doubt(Likely, "The compiler grouped this access with an earlier one and gave both one line, so it may belong to a line nearby.")
	return pc
}

// standIn returns an instruction whose line most likely is that of an access without one, or else pc.
func (q *inquiry) standIn(pc wave.Address) wave.Address {
	if !q.hasLines(pc) {
		return pc
	}
	program := q.programOf(q.verdict.Wave)
	lineless := func(at wave.Address) bool { return q.placeAt(at).Line == 0 }
	if before := q.nearestLine(program, pc); before != pc && program.LoopsWithin(pc, lineless) {
		q.doubt(Likely, "The access is in a loop that the compiler wrote, as it does for memset and memcpy. The line is that of the code before it.")
		return before
	}
	for user := range program.Users(pc) {
		if !lineless(user) {
			q.doubt(Likely, "The compiler kept no line for this access, as when it moves one out of a loop. The line is where the value is first used.")
			return user
		}
	}
	return pc
}

func (q *inquiry) setCulprits(e *examination, guilty *replay.Suspect) {
	v := q.verdict
	lane, addr, ok := guilty.First()
	if !ok {
		return
	}
	if guilty.Scalar {
		// The wave makes such an access as one, on behalf of all its active lanes.
		q.setLanes(guilty.Active, slices.Repeat([]wave.Address{addr}, e.wave.LaneCount))
	} else {
		q.setLanes(guilty.Culprits(), guilty.Address[:])
	}
	switch {
	case guilty.Local.Has(lane):
		v.FaultAddress = wave.Known(addr)
		v.FaultMemory = &Region{Kind: LocalRegion, Description: fmt.Sprintf("%s, beyond the %s that the %s has",
			q.terms.Local, terminal.Size(e.wave.Workgroup.LocalSize), q.terms.Workgroup)}
	case guilty.Private.Has(lane):
		v.FaultAddress = wave.Known(addr)
		v.FaultMemory = &Region{Kind: PrivateRegion, Description: q.terms.Private}
		if q.dispatch != nil {
			v.FaultMemory.Description += fmt.Sprintf(", beyond the lane's stack of %s", terminal.Size(q.dispatch.PrivateSegmentSize))
		}
	default:
		if e.Origin.Known || !q.setAddressByVariable(addr, e.Operand) {
			q.setAddress(addr, e.Origin)
		}
	}
	if e.Operand != nil {
		q.setOperand(e.Operand)
	}
}

func (q *inquiry) listCandidates(suspects []*replay.Suspect) {
	const most = 16
	atlas := q.atlasFor(q.verdict.Wave.Queue.Agent)
	for _, s := range suspects {
		if len(q.verdict.Candidates) == most || slices.ContainsFunc(q.verdict.Candidates, func(c Candidate) bool { return c.PC == s.PC }) {
			continue
		}
		c := Candidate{
			Place: q.placeAt(s.PC), PC: s.PC, Instruction: Text(s.Instruction.String()), Access: Access(s.Instruction.Access.Kind),
			Reason: "its addresses seem valid",
		}
		lane, addr, known := s.First()
		switch {
		case known && (s.Local | s.Private).Has(lane):
			c.Address, c.Reason = wave.Known(addr), fmt.Sprintf("offset %v may be out of range", addr)
		case known && s.Invalid.Has(lane):
			c.Address, c.Reason = wave.Known(addr), fmt.Sprintf("%v is invalid: %s", addr, atlas.region(addr).Description)
		case known:
			c.Address, c.Reason = wave.Known(addr), fmt.Sprintf("%v may or may not be valid: %s", addr, atlas.region(addr).Description)
		case s.Lost != 0:
			c.Reason = "its addresses are lost"
		}
		q.verdict.Candidates = append(q.verdict.Candidates, c)
	}
}
