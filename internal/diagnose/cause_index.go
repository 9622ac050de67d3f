package diagnose

import (
	"fmt"

	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// findWrappedIndex looks for 32-bit arithmetic whose wrapped result is the index of the faulting address.
// The low half of a 64-bit sum wraps too, but the address then has the whole of it.
func (q *inquiry) findWrappedIndex(wraps []finding.Wrap) *Cause {
	// A larger offset is no array's, so the arithmetic is a hash's or works on garbage.
	const largestArray = 1 << 40
	v := q.verdict
	atlas, addr := q.atlasFor(v.Wave.Queue.Agent), v.FaultAddress.Value
	for _, w := range wraps {
		whole := w.Exact() + w.Rest
		if whole > largestArray/w.Scale {
			continue
		}
		for _, wrapped := range []int64{int64(int32(whole)), int64(uint32(whole))} {
			if wrapped == whole || !q.isNearBase(addr-wave.Address(wrapped*w.Scale), w.Scale) {
				continue
			}
			meant := addr + wave.Address((whole-wrapped)*w.Scale)
			// A bad value from memory overflows too, and is then the better lead.
			if fits := atlas.region(meant).Kind == DeviceRegion; fits || v.Operand == nil || !v.Operand.Explains {
				return q.wrappedIndex(w, wrapped-w.Rest, fits)
			}
		}
	}
	return nil
}

// isNearBase reports whether what is left of an address without one term is its array's start, plus smaller terms.
func (q *inquiry) isNearBase(rest wave.Address, scale int64) bool {
	v := q.verdict
	if v.Origin == nil || !v.Origin.Traced {
		return q.atlasFor(v.Wave.Queue.Agent).region(rest).Kind == DeviceRegion
	}
	const halo, largestTerm = 1 << 20, 1 << 31
	others := (int64(rest-v.FaultAddress.Value) + v.Origin.Offset) / scale
	return -halo < others && others < largestTerm
}

func (q *inquiry) wrappedIndex(w finding.Wrap, wrapped int64, fits bool) *Cause {
	v := q.verdict
	pc := q.reader.NearestLine(v.Wave, w.PC)
	cause := &Cause{Kind: WrappedIndex, Place: q.placeAt(pc)}
	at := q.position(cause.Place, pc)
	switch {
	case !w.Multiplies && w.Optimised && cause.Line != 0:
		q.note("The compiler gives the sum that wrapped the line %s, but it regroups the additions that make up an index.", at)
		cause.Place, at = Place{}, "in the index"
	case w.Multiplies && w.Fused:
		cause.Place, at = Place{}, "at or before "+at
	default:
		at = "at " + at
	}
	if w.Exact() < 0 {
		cause.Description = fmt.Sprintf("an unsigned 32-bit index wrapped: the subtraction %s, %d - %d, went below zero and gave %d",
			at, max(w.Left, w.Right), -min(w.Left, w.Right), wrapped)
		q.step = fmt.Sprintf("Check the lower bound before subtracting %s. An unsigned index is never negative, so it becomes huge.", at)
		return cause
	}
	operation := fmt.Sprintf("addition %s, %d + %d", at, w.Left, w.Right)
	if w.Multiplies {
		operation = fmt.Sprintf("multiplication %s, %d * %d", at, w.Left, w.Right)
	}
	cause.Description = fmt.Sprintf("a 32-bit index overflowed: the %s, is %d and wrapped to %d", operation, w.Exact(), wrapped)
	q.step = fmt.Sprintf("Use a 64-bit index: cast an operand %s to int64_t before the arithmetic, not the result after it.", at)
	if base := v.FaultAddress.Value; !fits && v.Origin != nil && q.atlasFor(v.Wave.Queue.Agent).region(base-wave.Address(v.Origin.Offset)).Kind == DeviceRegion {
		q.step += fmt.Sprintf(" Check the operands too: even the true index is outside the block that `%s` points into.", v.Origin.Argument)
	}
	return cause
}
