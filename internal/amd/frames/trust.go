package frames

import (
	"slices"
	"strings"

	"gpudbg/internal/amd/isa"
	"gpudbg/wave"
)

// mayMislead reports whether the code has a shape in which LLVM 22 is known to say
// that a variable is in a register over a span, while something else is.
func (a *activation) mayMislead(reg isa.Reg, span wave.Range) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.analyse() == nil || span.Start < a.routine.start {
		return true
	}
	r := a.routine
	start, end := int((span.Start-r.start)/4), int(min((span.End-r.start)/4, wave.Address(len(r.decoded))))
	return start >= end || r.mayBeReordered(reg, start) || r.mayBeCounter(reg, start, end)
}

// mayBeReordered is about the scheduler, which moves the note that starts a span along with the
// instruction before it. Unless that uses the register, the note may have passed a write of it.
func (r *routine) mayBeReordered(reg isa.Reg, start int) bool {
	first, last := start, start
	for first > 0 && !r.leaders[first] && !r.endsBlock(first-1) {
		first--
	}
	for last < len(r.decoded) && !r.endsBlock(last) && (last == start || !r.leaders[last]) {
		last++
	}
	before := r.instructionsIn(first, start)
	writes := func(in *isa.Instruction) bool { return in.Writes().Has(reg) }
	uses := func(in *isa.Instruction) bool { return in.Reads().Has(reg) || writes(in) }
	if len(before) == 0 || uses(before[len(before)-1]) {
		return false
	}
	// With one value of the register in the whole block, there is no other to take it for.
	if i := slices.IndexFunc(before, uses); i >= 0 && !before[i].Reads().Has(reg) {
		before = before[i+1:]
	}
	return slices.ContainsFunc(before, writes) || slices.ContainsFunc(r.instructionsIn(start, last), writes)
}

// endsBlock reports whether an instruction that may jump starts at a word.
func (r *routine) endsBlock(word int) bool {
	in := r.decoded[word]
	return in != nil && (in.Flow == isa.Branch || in.Flow == isa.Jump || in.Flow == isa.IndirectJump || in.Flow == isa.Call || in.Flow == isa.End)
}

func (r *routine) instructionsIn(first, end int) []*isa.Instruction {
	return slices.DeleteFunc(slices.Clone(r.decoded[first:end]), func(in *isa.Instruction) bool { return in == nil })
}

// mayBeCounter is about strength reduction, which gives a loop a counter of its own. It
// then points every variable that rises evenly at that counter, and drops the formula.
func (r *routine) mayBeCounter(reg isa.Reg, start, end int) bool {
	for start > 0 && (r.decoded[start] == nil || !r.decoded[start].Writes().Has(reg)) {
		start-- // the span may follow the loop
	}
	for word := start; word < len(r.decoded); word++ {
		if r.decoded[word] == nil {
			continue
		}
		target, jumps := r.decoded[word].BranchTarget(r.start + wave.Address(4*word))
		head := int((target - r.start) / 4)
		if jumps && target >= r.start && head <= word && head < end && risesEvenly(r.instructionsIn(head, word), reg, map[isa.Reg]bool{}) {
			return true
		}
	}
	return false
}

// risesEvenly reports whether a loop writes a register, and only with sums of such registers and of what it leaves alone.
func risesEvenly(loop []*isa.Instruction, reg isa.Reg, assumed map[isa.Reg]bool) bool {
	writers := func(reg isa.Reg) []*isa.Instruction {
		return slices.DeleteFunc(slices.Clone(loop), func(in *isa.Instruction) bool { return !in.Writes().Has(reg) })
	}
	own := writers(reg)
	assumed[reg] = true
	for _, in := range own {
		if in.Second != nil && in.Second.Writes().Has(reg) {
			in = in.Second
		}
		if !isSum(in) {
			return false
		}
		for _, operand := range in.Src {
			for source := range operand.Regs().All() {
				isCarry := reg.IsVector() && !source.IsVector() && len(in.Dst) > 1
				if !assumed[source] && !isCarry && len(writers(source)) > 0 && !risesEvenly(loop, source, assumed) {
					return false
				}
			}
		}
	}
	return len(own) > 0
}

// isSum is true of a copy, and of an addition or subtraction of integers.
func isSum(in *isa.Instruction) bool {
	has := func(part string) bool { return strings.Contains(in.Name, part) }
	return in.Access == nil && !has("_f") && !has("_bf") && (has("_add") || has("_sub") || has("_mov"))
}
