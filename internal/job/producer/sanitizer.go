package producer

import (
	"strings"

	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// sanitizer has the reports of compute-sanitizer and cuda-memcheck, other than the invalid accesses that gpulog reads.
func sanitizer() Producer {
	// Newer releases print "FUNCTION+0x10 in FILE:LINE", and older ones "0x10 in FILE:LINE:FUNCTION".
	const (
		site  = `(?:(?P<kernel>.+?)(?:\+0x[0-9a-f]+(?: in ` + fileLine + `)?| in ` + fileLine + `)|0x[0-9a-f]+ in (?:` + fileLine + `:)?(?P<kernel>.+?))(?: \[\d+ hazards?\])?$`
		first = `(?:0x[0-9a-f]+ in (?:` + fileLine + `:)?(?P<kernel>.+?)(?: \[\d+ hazards?\])?$|` + site + `)`
		other = `(?:.*[ /](?P<against>[^\s/:()]+:\d+)|.*(?P<against>0x[0-9a-f]+))`
		race  = "Two threads touched the same shared memory with no barrier between, and one of them wrote."
	)
	details := []string{`==== +at ` + first, `==== +by thread (?P<thread>` + threeAxes + `) in block (?P<block>` + threeAxes + `)`}
	return Producer{"compute-sanitizer", []Rule{
		{Anchors: []string{"Race reported between"}, Kind: Race, Action: answer.FixProgram, Meaning: race, Reach: 2,
			Pattern: `Race reported between (?P<access>\w+) access at ` + first,
			Then:    []string{`==== +and (?P<other_access>\w+) access at ` + other},
			Title:   "Data race[ in {kernel}]: {access}[ at {place}][ against {other_access} at {against}]"},
		{Anchors: []string{" hazard detected at "}, Kind: Race, Action: answer.FixProgram, Meaning: race, Reach: 2,
			Pattern: `Potential (?P<hazard>\w+) hazard detected at (?:__)?(?P<memory>[a-z]+)`,
			Then: []string{`==== +(?P<access>\w+) Thread (?P<thread>` + threeAxes + `)(?: \(block rank \d+\))? at ` +
				strings.ReplaceAll(first, fileLine, `(?P<places>`+fileLine+`)`)},
			Title: "Data race ({hazard})[ in {kernel}][ at {place}]"},
		{Anchors: []string{"==== Uninitialized __"}, Kind: Misuse, Action: answer.FixProgram, Then: details, Reach: 2,
			Pattern: `Uninitialized __(?P<memory>\w+)__ memory read of size (?P<bytes>\d+)`,
			Title:   "Read of uninitialized {memory} memory[ in {kernel}][ at {place}]", Meaning: "A kernel read memory that nothing had written."},
		{Anchors: []string{"==== Barrier error detected"}, Kind: Misuse, Action: answer.FixProgram, Then: details, Reach: 2,
			Pattern: `Barrier error detected\. (?P<error>.*?)\.?$`,
			Title:   "Barrier error[ in {kernel}][ at {place}]: {error}", Meaning: "Not all threads that a barrier names came to it."},
		{Anchors: []string{"==== Fatal UVM GPU fault"}, Kind: wave.MemoryViolation, Pattern: `Fatal UVM GPU fault (?:of type )?(?P<error>.*)`, Reach: 2,
			Then:  []string{`==== +during (?P<access>\w+) access to address (?P<address>0x[0-9a-f]+)`},
			Title: "Memory violation[: {access} of {address}]"},
		{Anchors: []string{"==== Warp illegal ", "==== Illegal instruction", "==== Illegal Instruction", "==== Misaligned shared", "==== Misaligned Shared",
			"==== Out-of-range shared", "==== Out-of-range Shared", "==== Stack overflow", "==== Hardware Stack", "==== Invalid Address Space", "==== Invalid PC"},
			Kind: ByWords, Then: details, Reach: 2, Pattern: `==== (?P<error>[A-Z][\w -]+)$`, Title: "{error}[ in {kernel}][ at {place}]"},
	}}
}
