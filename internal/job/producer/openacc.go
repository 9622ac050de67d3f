package producer

import "gpudbg/internal/job/answer"

// openACC has the messages of the offload runtimes of NVIDIA (once PGI), Cray, GCC and LLVM.
func openACC() Producer {
	const absent = "A kernel needs data that no data region had put on the GPU, or only a part of it."
	where := []string{`^File: (?P<file>\S+)`, `^Function: (?P<function>[^:\s]+)`, `^Line: (?P<line>\d+)`,
		// Pasting often breaks this one at its spaces.
		`^(?:name=(?P<array>\S+) )?(?:file:)?(?P<file>\S*/\S+|\S+\.\w+)?\s*(?P<function>\w+) line:(?P<line>\d+)$`, `^(?:name=(?P<array>\S+) )?(?:file:)?(?P<file>/\S+\.\w+)$`}
	return Producer{"OpenACC", []Rule{
		{Anchors: []string{" clause was not found on", "is partially present on "}, Kind: MissingData, Action: answer.FixProgram, Meaning: absent,
			Pattern: `FATAL ERROR: .*(?P<state>not found|partially present) on (?:the )?device[ \d]*(?::\s*name=(?P<array>\S+))?`, Then: where, Reach: 3,
			Title: "Data[ {array}] is not present on the GPU[, at {place}]"},
		{Anchors: []string{"find_in_present_table failed"}, Kind: MissingData, Action: answer.FixProgram, Meaning: absent,
			Pattern: `find_in_present_table failed for '(?P<array>[^']*)'(?:.* from ` + fileLine + `)?`, Title: "Data {array} is not present on the GPU[, at {place}]"},
		{Anchors: []string{"not found in present table", "overlaps present region", "present clause: !acc_is_present", "'present' map type modifier", "'present' motion modifier"},
			Kind: MissingData, Use: Echo, Action: answer.FixProgram, Meaning: absent, Title: "Data[ {array}] is not present on the GPU[, at {place}]",
			Pattern: `(?:CRAY_ACC_ERROR|libgomp|omptarget).*present(?:.* for '(?P<array>[^']*)')?(?:.* from ` + fileLine + `)?`},
		{Anchors: []string{" bytes of device memory"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning, Then: where, Skip: `call to cuMemAlloc`, Reach: 6,
			Pattern: `Out of memory allocating (?P<asked_for>\d+ bytes) of device memory`, Title: "Out of memory, asking for {asked_for}"},
		{Anchors: []string{"Rebuild this file with -"}, Kind: InvalidISA, Action: answer.FixProgram, Meaning: otherCodeMeaning, Title: noCodeTitle, Then: where, Reach: 3,
			Pattern: `Rebuild this file with -(?:gpu=|ta=tesla:)(?P<architecture>cc\d+) to use`},
		{Anchors: []string{" returned error ", "CRAY_ACC_ERROR - "}, Kind: ByWords, Then: where, Reach: 3,
			// The second of two libraries that end finds the context gone, and all is well.
			Unless: `CONTEXT_IS_DESTROYED|_DEINITIALIZED`,
			Pattern: `call to (?P<call>cu[A-Z]\w+) returned error (?P<code>\d+)(?: \(\w+\))?(?:: (?P<error>[^(]+))?|` +
				`CRAY_ACC_ERROR - +(?P<call>(?:cu|hip)\w+) (?:returned|failed with) (?:\w+: '(?P<error>[^']+)'|(?P<error>\w+))(?:.* from ` + fileLine + `)?`,
			Title: "OpenACC failed[ in {function}][ at {place}][: {error}][ (error {code})]"},
		{Anchors: []string{"CRAY_ACC_ERROR - "}, Kind: Exception, Use: Echo, Unless: `CONTEXT_IS_DESTROYED|_DEINITIALIZED`,
			Pattern: `^ACC: .*CRAY_ACC_ERROR - +(?P<error>.+)`, Title: "Cray's offload runtime failed: {error}", Meaning: "CRAY_ACC_DEBUG=1 prints each launch and copy before it."},
	}}
}
