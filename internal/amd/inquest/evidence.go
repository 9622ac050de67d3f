package inquest

import (
	"fmt"

	"gpudbg/internal/amd/replay"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// weigh turns what a faulted wave shows into evidence and a confidence. all holds the waves that were examined, of those that faulted.
func (e *examination) weigh(all []*examination, faulted int) {
	switch {
	case e.Guilty == nil:
		e.weighNoSuspect()
		return
	case e.Doubts.Has(replay.Incoherent):
		e.Doubt(finding.Guess, "The saved registers contradict the code that must have set them, so no address is taken from them. "+
			"The instruction is one that could still have been outstanding.")
		return
	}
	e.weighInstruction()
	e.weighAddress()
	e.weighLanes()
	e.weighIdentity()
	e.weighReports(len(all) < faulted)
	if e.Proven() {
		return
	}
	same := 0
	for _, other := range all[1:] {
		if other.Guilty != nil && other.Guilty.PC == e.Guilty.PC && other.Guilty.Culprits() != 0 {
			same++
		}
	}
	if same > 0 {
		e.Note("%s led to the same instruction.", terminal.Count(same, "other faulted wave"))
	}
}

func (e *examination) weighNoSuspect() {
	const causes = "The page may be read-only, belong to another GPU, or have been mapped again since."
	switch {
	case len(e.Suspects) == 0 && e.Doubts.Has(replay.OpenFlow):
		e.Doubt(finding.Guess, "The code before the stop is missing or cannot be followed, so the line is only where the wave stopped.")
	case len(e.Suspects) == 0:
		e.Doubt(finding.Guess, "No memory access can have been outstanding where the wave stopped, so the line is only where that was.")
	case e.PC.Known:
		e.Doubt(finding.Likely, "This is the only access that can have been outstanding, but its addresses seem valid. "+causes)
	default:
		e.Doubt(finding.Guess, "Every access that can have been outstanding seems valid, so the line is only where the wave stopped. "+causes)
	}
}

func (e *examination) weighInstruction() {
	switch {
	case e.Doubts.Has(replay.Rivals) && e.Guilty.Invalid != 0 && e.Guilty.Invalid == e.Guilty.Vacant:
		e.Doubt(finding.Likely, "This is the first access that seems invalid, but reserved address space may be mapped for the GPU alone, and another was outstanding.")
	case e.Doubts.Has(replay.Rivals) && e.Guilty.Invalid != 0:
		e.Doubt(finding.Likely, "This access is invalid, but another that was outstanding may have faulted first.")
	case e.Doubts.Has(replay.Rivals):
		e.Doubt(finding.Guess, "%d accesses were outstanding, and none is provably invalid; this is the most suspect.", len(e.Suspects))
	case e.Doubts.Has(replay.OpenFlow):
		e.Doubt(finding.Likely, "This access was outstanding at the stop. Others may have been, in code that cannot be followed.")
	case e.reader.PreciseMemory:
		e.Note("In precise memory mode a wave stops right after the guilty access.")
	case len(e.Suspects) > 1:
		e.Note("Of the accesses outstanding at the stop, this is the first that is invalid.")
	case e.Outstanding > 1 && e.Basis == replay.Replayed:
		e.Note("In a replay, no other access that is outstanding at the stop is invalid.")
	case e.Outstanding == 2:
		e.Note("The one other access that can have been outstanding at the stop is valid.")
	case e.Outstanding > 2:
		e.Note("The %d other accesses that can have been outstanding at the stop are valid.", e.Outstanding-1)
	default:
		e.Note("No other access can have been outstanding at the stop.")
	}
	if e.Doubts.Has(replay.Late) {
		e.Doubt(finding.Likely, "The wave stopped only after it had waited for this access, which is later than faults usually arrive.")
	}
}

var endings = map[replay.Ending]string{
	replay.Reached:       "a replay needs data that the dump does not hold",
	replay.NoLaunch:      "the wave cannot be replayed, as its dispatch or kernel descriptor is missing",
	replay.NoIdentity:    "the wave cannot be replayed, as its workgroup is unknown",
	replay.UnknownBranch: "a replay meets a branch on a value that the dump does not hold",
	replay.OutOfSteps:    "the wave had run for too long to be replayed",
	replay.Strayed:       "a replay does not lead to the saved registers, perhaps because memory has changed",
}

func (e *examination) weighAddress() {
	r := e.Replay
	agreement := fmt.Sprintf("%s from the kernel's entry", terminal.Count(r.Steps, "instruction"))
	switch {
	case e.Guilty.Culprits() == 0 && e.Looping:
		e.Doubt(finding.Likely, "The registers hold only the addresses of the loop's last round, which are valid, and %s.", endings[r.Ending])
		return
	case e.Guilty.Culprits() == 0:
		e.Doubt(finding.Likely, "The registers that held the address have been overwritten, and %s.", endings[r.Ending])
		return
	case e.Basis == replay.Replayed && e.Doubts.Has(replay.Changed):
		e.Doubt(finding.Likely, "The address comes from a replay of %s. It matches %s but not %v, so memory has changed since.",
			agreement, terminal.Count(r.Agreement.Equal, "saved register"), r.Agreement.FirstDifferent)
	case e.Basis == replay.Replayed:
		e.Note("The address comes from a replay of %s, which matches all %s that it computes.",
			agreement, terminal.Count(r.Agreement.Equal, "saved register"))
	default:
		text := "The address is still in the saved registers"
		if e.Basis == replay.Recomputed {
			text = "The address follows from values that are still in the saved registers"
		}
		if r.Confirms {
			text += ", and a replay of " + agreement + " agrees"
		}
		e.Note("%s.", text)
	}
	// A reported page does not vouch for a counter or cursor that other waves have moved on a little.
	if input := r.Input; e.Doubts.Has(replay.Unwitnessed) && (!e.reported || input.Rewritable) {
		memory := "memory"
		if input.Space == wave.Local {
			memory = "LDS"
		}
		e.Doubt(finding.Likely, "The address rests on %s that was read at %s. No register is left to show that it has not changed since.",
			memory, e.reader.Position(input.PC))
	}
	for _, d := range plainDoubts {
		if e.Doubts.Has(d.doubt) && (d.doubt != replay.Uncorroborated || !e.reported) {
			e.Doubt(d.limit, "%s", d.sentence)
		}
	}
}

var plainDoubts = []struct {
	doubt    replay.Doubts
	limit    finding.Confidence
	sentence string
}{
	{replay.Repeated, finding.Likely, "The access is in a loop, and an earlier round may have faulted first."},
	{replay.Skippable, finding.Likely, "The wave may have branched around this access, and faulted on one that only seems valid."},
	{replay.Uncorroborated, finding.Likely, "Nothing else in the saved registers confirms the address."},
	{replay.Guessed, finding.Likely, "The replay had to guess at a branch on a value that the dump does not hold."},
	{replay.Rounded, finding.Likely, "The address depends on a result that the hardware only approximates."},
	{replay.Survived, finding.Likely, "An earlier access seems invalid too and did not fault. The memory may have been freed while the kernel ran."},
	{replay.ReplayedLanes, finding.Likely, "The exec mask has changed since the access. The lanes come from a replay, which trusts the dump's memory."},
	{replay.Unplaced, finding.Likely, "Not every other place in the grid could be ruled out for this wave."},
}

func (e *examination) weighLanes() {
	g := e.Guilty
	lane, addr, ok := g.First()
	if !ok {
		return
	}
	switch {
	case g.Culprits()&g.Maybe != 0:
		e.Doubt(finding.Guess, "The exec mask has changed since the access, so some of these lanes may have taken no part in it.")
	case e.reader.MemoryAt(e.Wave, addr) == wave.ReservedMemory && g.Invalid == 0:
		const reserved = "The argument points into reserved address space, where a freed buffer looks like a live one from hipMemMap."
		if e.straddlesBuffer() {
			e.Doubt(finding.Likely, reserved+" If it is live, it may end between the lanes, so which of them faulted is not known.")
		} else {
			e.Doubt(finding.Likely, reserved)
		}
	case g.Decided() && g.Vacant != 0 && (g.Vacant != g.Invalid || !g.Within(g.Vacant, finding.PageSize)):
		e.Doubt(finding.Likely, "The lanes reach several pages. Reserved address space may be mapped for the GPU alone, so not all of them need have faulted.")
	case g.Decided():
	case (g.Private | g.Local).Has(lane):
		e.Doubt(finding.Likely, "The offset is out of range, which does not always fault.")
	case g.Invalid != 0:
		e.Doubt(finding.Likely, "Whether %s faulted too cannot be told from the dump.", finding.LaneList(g.Undecided|g.Plausible|g.Lost))
	case e.reader.MemoryAt(e.Wave, addr) == wave.HostMemory:
		e.Doubt(finding.Likely, "The GPU reaches host memory only if it is pinned or managed, which a dump does not show.")
	default:
		e.Doubt(finding.Likely, "The dump does not show whether the GPU could reach this address.")
	}
	// The hardware raises one exception for addresses that no page table covers, and another for the rest.
	const lowestWild, lowestUncovered = 1 << 47, 1 << 48
	fits := (g.Private | g.Local).Has(lane) || e.Wave.Fault() == wave.MisalignedAddress
	for lane := range g.Culprits().All() {
		addr := g.Address[lane]
		fits = fits || e.Wave.Fault() == wave.ApertureViolation && addr >= lowestWild ||
			e.Wave.Fault() == wave.MemoryViolation && addr < lowestUncovered
	}
	if !fits {
		limit := finding.Likely
		if e.Doubts.Has(replay.Uncorroborated) {
			limit = finding.Guess
		}
		e.Doubt(limit, "Such an address usually raises another exception than the one that the wave reports.")
	}
}

// weighIdentity gives a wave the place in the grid that only its registers show.
func (e *examination) weighIdentity() {
	found := e.Replay.Inference
	if found == nil || found.Fitting != 1 || !e.Replay.Confirms {
		return
	}
	e.Note("This GPU did not record the wave's place. Of %s tried, only wave %d of workgroup %v fits the saved registers.",
		terminal.Count(found.Tried, "place"), found.Index, found.Workgroup)
	if found.Exhaustive || e.Confidence() != finding.Certain {
		e.Identity = &found.Identity
	} else {
		e.Note("Not every other place could be ruled out, so the workgroup is left unknown.")
	}
}

func (e *examination) weighReports(unexamined bool) {
	reports := e.reader.Reports
	switch {
	case len(reports) == 0:
	case e.reported:
		e.Note("The address is in page %v, which %s reported.", e.report.Address&^(finding.PageSize-1), e.report.Source)
	case unexamined || e.Guilty.Culprits() == 0:
		e.Note("The page that %s reported is %v.", reports[0].Source, reports[0].Address)
	default:
		e.Doubt(finding.Likely, "The page that %s reported, %v, is another. Is the log from this run?", reports[0].Source, reports[0].Address)
	}
}
