package cuda

import (
	"fmt"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

// mbarrier is a barrier in shared memory, whose phase ends once it has had all its arrivals
// and bytes. NVIDIA calls its 64 bits opaque. It keeps each count negated, and counts up to zero.
type mbarrier struct {
	expected, pending int
	// bytes are those still to come. It is negative if more came than were expected.
	bytes  int
	parity int
}

func decodeMbarrier(word uint64) (mbarrier, bool) {
	const countBits, expectedAt, bytesAt, pendingAt = 20, 1, 21, 43
	count := func(at int) int { return int(-(word >> at) & (1<<countBits - 1)) }
	b := mbarrier{
		expected: count(expectedAt), pending: count(pendingAt), parity: int(word >> 63),
		bytes: -int(int64(word>>bytesAt<<(63-countBits)) >> (63 - countBits)),
	}
	return b, b.expected != 0 && b.pending <= b.expected
}

// describeWait says what the mbarrier that a lane waits on still lacks, and where to look for the cause.
func (s *site) describeWait(lane wave.Lane, address wave.Address, word uint64) (meaning, advice string) {
	b, valid := decodeMbarrier(word)
	if !valid {
		return "an mbarrier that was never initialised, or has been overwritten",
			"Check that mbarrier.init runs before any thread uses it, and that no copy or store overlaps it."
	}
	state := s.stopped(lane)
	if parity, ok := s.code.Recover(s.code.Passage(s.pc, lane.PC), state).Parity(); ok && parity != b.parity {
		return "an mbarrier whose phase has just ended", ""
	}
	lacks := []string{fmt.Sprintf("%s of its %s", terminal.Number(b.expected-b.pending), terminal.Count(b.expected, "arrival"))}
	if expected, ok := s.code.ExpectedBytes(address, state); b.bytes != 0 && ok && b.expected == 1 && b.pending == 0 && int(expected) >= b.bytes {
		lacks = append(lacks, fmt.Sprintf("%s of its %s", terminal.Number(int(expected)-b.bytes), terminal.Count(int(expected), "byte")))
	}
	meaning = "an mbarrier that has had " + strings.Join(lacks, " and ")
	switch {
	case b.bytes > 0:
		meaning += fmt.Sprintf(": %s yet to come", terminal.Count(b.bytes, "byte"))
	case b.bytes < 0:
		meaning += fmt.Sprintf(": %s more than it expects", terminal.Count(-b.bytes, "byte"))
	}
	switch b.pending {
	case 0:
		advice = "Make the count that expect_tx is given equal the bytes that are copied in that phase. A last, shorter tile is the usual cause."
	case b.expected:
		advice = "Find why nothing arrives: a producer that has ended or waits itself, or a wait for the wrong phase."
	default:
		advice = "Make the count that mbarrier.init is given equal the threads that arrive in each phase."
	}
	return meaning, advice
}
