package inquest

import (
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// NearestLine implements [finding.Reader].
func (r *reader) NearestLine(w *wave.Wave, pc wave.Address) wave.Address {
	const farthest = 32
	program := r.programOf(w)
	at, found := pc, program != nil && r.HasLines(pc)
	for range farthest {
		if !found || r.Table.FunctionAt(at) != r.Table.FunctionAt(pc) {
			break
		}
		if r.LineAt(at).Line != 0 {
			return at
		}
		at, found = program.Previous(at)
	}
	return pc
}

// lineBearer returns the instruction whose line best serves for the access at pc.
// The compiler gives all accesses of a clause the line of the first.
func (r *reader) lineBearer(f *finding.Fault, pc wave.Address) wave.Address {
	clause, ok := r.programOf(f.Wave).ClauseOf(pc)
	line := r.LineAt(pc)
	if line.Line == 0 {
		return r.standIn(f, pc)
	}
	if !ok || line != r.LineAt(clause.First) {
		return pc
	}
	if address := r.LineAt(clause.Address); address.Line != 0 && address != line {
		f.Doubt(finding.Likely, "The compiler grouped this access with an earlier one at %s, and kept no line for it. The line is where its address was computed.", line.Position())
		return clause.Address
	}
	f.Doubt(finding.Likely, "The compiler grouped this access with an earlier one and gave both one line, so it may belong to a line nearby.")
	return pc
}

// standIn returns an instruction whose line most likely is that of an access without one, or else pc.
func (r *reader) standIn(f *finding.Fault, pc wave.Address) wave.Address {
	if !r.HasLines(pc) {
		return pc
	}
	program := r.programOf(f.Wave)
	lineless := func(at wave.Address) bool { return r.LineAt(at).Line == 0 }
	if before := r.NearestLine(f.Wave, pc); before != pc && program.LoopsWithin(pc, lineless) {
		f.Doubt(finding.Likely, "The access is in a loop that the compiler wrote, as it does for memset and memcpy. The line is that of the code before it.")
		return before
	}
	for user := range program.Users(pc) {
		if !lineless(user) {
			f.Doubt(finding.Likely, "The compiler kept no line for this access, as when it moves one out of a loop. The line is where the value is first used.")
			return user
		}
	}
	return pc
}
