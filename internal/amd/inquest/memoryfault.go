package inquest

import (
	"fmt"
	"slices"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// wavesExaminedByLog is how many are examined in search of the one whose page a log names.
const wavesExaminedByLog = 64

// examination is what one faulted wave shows.
type examination struct {
	finding.Fault
	*replay.Finding
	reader *reader
	// report is the runtime's or driver's of a page that the guilty access touched.
	report   finding.FaultPage
	reported bool
	// alone is true if no other wave has this fault.
	alone bool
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
func (r *reader) examine(faulted []*wave.Wave) []*examination {
	limit := finding.WavesExamined
	if len(r.Reports) > 0 {
		limit = wavesExaminedByLog
	}
	var all []*examination
	for i, w := range faulted[:min(len(faulted), limit)] {
		program := r.programOf(w)
		if program == nil {
			break
		}
		subject := r.subjectOf(w)
		subject.Returns, subject.Quick = r.Returns(w), i > 0
		e := &examination{Fault: finding.Fault{Wave: w}, reader: r, Finding: program.FindFault(subject)}
		if e.Guilty != nil {
			for lane := range e.Guilty.Culprits().All() {
				if !e.reported {
					e.report, e.reported = r.ReportOf(e.Guilty.Address[lane])
				}
			}
		}
		all = append(all, e)
		if e.reported || e.Proven() && len(r.Reports) == 0 {
			break
		}
	}
	slices.SortStableFunc(all, func(a, b *examination) int { return b.rank() - a.rank() })
	return all
}

// lateFault explains a memory fault that reached its wave some time after the access.
func (r *reader) lateFault(faulted []*wave.Wave) *finding.Fault {
	all := r.examine(faulted)
	if len(all) == 0 {
		f := &finding.Fault{Wave: faulted[0]}
		f.Doubt(finding.Guess, "The code of %s cannot be decoded, so the line is where the wave stopped, which may be past the guilty access.", f.Wave.Queue.Agent.Arch)
		return f
	}
	e := all[0]
	guilty := e.Guilty
	e.alone = len(faulted) == 1
	if guilty == nil && len(e.Suspects) == 1 && e.Doubts == replay.AllValid {
		guilty = e.Suspects[0]
	}
	if guilty == nil || e.Doubts.Has(replay.Rivals) {
		e.Candidates = candidates(e.Suspects)
	}
	if guilty != nil {
		e.PC, e.Instruction, e.Returns = wave.Known(guilty.PC), guilty.Instruction.String(), guilty.Returns
		e.Access = &finding.Access{Kind: guilty.Instruction.Access.Kind, Size: guilty.Size}
	}
	e.weigh(all, len(faulted))
	if guilty == nil {
		return &e.Fault
	}
	if !e.Doubts.Has(replay.Incoherent) {
		e.setCulprits(guilty)
	}
	e.LinePC = wave.Known(r.lineBearer(&e.Fault, guilty.PC))
	if culprits := guilty.Culprits(); r.LineAt(e.LinePC.Value).Line != 0 && guilty.Size > 4 && culprits != 0 && culprits&^guilty.Straddling == 0 {
		e.Doubt(finding.Likely, "Only the end of this access is out of bounds. If the compiler made it from several, that part may belong to a line nearby.")
	}
	return &e.Fault
}

func (e *examination) setCulprits(guilty *replay.Suspect) {
	first, addr, ok := guilty.First()
	a := e.Access
	if !ok {
		e.narrowDown(guilty)
		return
	}
	if e.straddlesBuffer() {
		a.Argument, a.Among = e.Origin, wave.RangeOf(addr, 1)
		for lane := range guilty.Culprits().All() {
			a.Among = wave.Range{Start: min(a.Among.Start, guilty.Address[lane]), End: max(a.Among.End, guilty.Address[lane]+wave.Address(guilty.Size))}
		}
		return
	}
	a.Space, a.Argument, a.Operand, a.Addresses = guilty.Space(first), e.Origin, e.Operand, map[int]wave.Address{}
	a.Wraps, a.Descriptor = e.Wraps, guilty.Descriptor
	// The wave makes a scalar access as one, on behalf of all its active lanes.
	if e.Lanes, a.Address = guilty.Culprits(), wave.Known(addr); guilty.Scalar {
		e.Lanes = guilty.Active
	}
	for lane := range e.Lanes.All() {
		if a.Addresses[lane] = guilty.Address[lane]; guilty.Scalar {
			a.Addresses[lane] = addr
		}
	}
	switch d := e.reader.Launch(e.Wave).Dispatch; {
	case a.Space == wave.Local:
		a.Outside = fmt.Sprintf("LDS, beyond the %s that the workgroup has", terminal.Size(e.Wave.Workgroup.LocalSize))
	case a.Space == wave.PrivateLane && d != nil:
		a.Outside = "scratch, beyond the lane's stack of " + terminal.Size(d.PrivateSegmentSize)
	}
}

// straddlesBuffer reports whether the lanes are in memory that may be a live buffer's, and in several pages, between which it may end.
func (e *examination) straddlesBuffer() bool {
	g := e.Guilty
	if g == nil || g.Culprits() != g.Plausible {
		return false
	}
	_, addr, _ := g.First()
	return e.reader.MemoryAt(e.Wave, addr) == wave.ReservedMemory && !g.Within(g.Plausible, finding.PageSize)
}

// narrowDown gives what is known of an access whose addresses are lost.
func (e *examination) narrowDown(guilty *replay.Suspect) {
	others := slices.ContainsFunc(e.Suspects, func(s *replay.Suspect) bool { return s.Active != guilty.Active })
	if guilty.Active.Count() == 1 && !others && !e.Doubts.Has(replay.OpenFlow|replay.Repeated) {
		e.Lanes = guilty.Active
		e.Note("Only %s was active.", finding.LaneList(e.Lanes))
	}
	if reports := e.reader.Reports; len(reports) == 1 && e.alone {
		e.Access.Among = wave.RangeOf(reports[0].Address&^(finding.PageSize-1), finding.PageSize)
	}
}

func candidates(suspects []*replay.Suspect) (list []finding.Candidate) {
	const most = 16
	for _, s := range suspects {
		if len(list) == most || slices.ContainsFunc(list, func(c finding.Candidate) bool { return c.PC == s.PC }) {
			continue
		}
		lane, addr, known := s.First()
		list = append(list, finding.Candidate{
			PC: s.PC, Instruction: s.Instruction.String(), Kind: s.Instruction.Access.Kind, Space: s.Space(lane),
			Address: wave.Optional[wave.Address]{Value: addr, Known: known}, Invalid: (s.Invalid &^ s.Vacant).Has(lane), Lost: s.Lost != 0,
		})
	}
	return list
}
