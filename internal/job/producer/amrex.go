package producer

import "gpudbg/internal/job/answer"

// amrex has the aborts of AMReX, which carry the rank and most often one of CUDA's or HIP's errors.
func amrex() Producer {
	anchors := []string{"amrex::Abort::", "amrex::Error::", "amrex::Assert::"}
	return Producer{"AMReX", []Rule{
		{Anchors: anchors, Use: Mark, Pattern: `amrex::(?:Abort|Error|Assert)::(?P<rank>\d+)::`},
		{Anchors: []string{"Out of gpu memory. Free"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			Pattern: `Out of gpu memory\. Free: (?P<free>\d+) Asked: (?P<asked_for>\d+)`, Title: "Out of memory, asking for {asked_for} bytes"},
		{Anchors: []string{"' failed, file "}, Kind: Exception, Action: answer.FixProgram, Meaning: "The file Backtrace.RANK has the call stack.",
			Pattern: "(?P<rank>\\d+)::Assertion `(?P<assert>.*)' failed, " + `file "(?P<file>[^"]+)", line (?P<line>\d+)(?:, Msg: "?(?P<error>.*?)"? ?!!!)?`,
			Title:   "Assertion failed at {place}: {assert}"},
		{Anchors: anchors, Kind: Exception, Use: Echo, Pattern: `amrex::\w+::\d+::(?P<error>.{1,200}?)\s*(?:!!!|$)`,
			Title: "AMReX aborted: {error}", Meaning: "The file Backtrace.RANK has the call stack."},
	}}
}
