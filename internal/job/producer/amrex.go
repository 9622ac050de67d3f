package producer

// amrex has the aborts of AMReX, which carry the rank and most often one of CUDA's or HIP's errors.
func amrex() Producer {
	anchors := []string{"amrex::Abort::", "amrex::Error::", "amrex::Assert::"}
	return Producer{"AMReX", []Rule{
		{Anchors: anchors, Use: Mark, Pattern: `amrex::(?:Abort|Error|Assert)::(?P<rank>\d+)::`},
		{Anchors: anchors, Kind: Exception, Use: Echo, Pattern: `amrex::\w+::\d+::(?P<error>.{1,200}?)\s*(?:!!!|$)`,
			Title: "AMReX aborted: {error}", Meaning: "The file Backtrace.RANK has the call stack."},
	}}
}
