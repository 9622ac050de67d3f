package producer

// DeepEPName is the producer whose kernels trap when they time out, which the API then reports as a failed launch.
const DeepEPName = "DeepEP"

// deepEP has the lines of DeepEP's csrc/kernels.
func deepEP() Producer {
	const meaning = "A kernel of DeepEP gave up waiting for its peers. A peer had stopped, came late, or could not be reached."
	return Producer{DeepEPName, []Rule{
		{Anchors: []string{"DeepEP error: "}, Kind: Stall, Meaning: "The CPU gave up waiting for the token counts of DeepEP's peers.",
			Pattern: `DeepEP error: (?:CPU recv timeout|timeout \(dispatch CPU\))`, Title: "DeepEP timed out in dispatch, on the CPU"},
		{Anchors: []string{"DeepEP timeout "}, Kind: Stall, Meaning: meaning, Title: "DeepEP timed out[ in {step}]",
			Pattern: `DeepEP timeout (?:for (?P<step>[\w ]+)|check failed)(?:.*?[ (]rank (?:= )?(?P<expert_rank>\d+))?(?:.*(?:src|dst)_rank (?P<waits_for>\d+))?`},
		{Anchors: []string{"DeepEP dispatch", "DeepEP combine", "DeepEP notify", "DeepEP hybrid", "DeepEP NVLink", "DeepEP Gin barrier", "DeepEP RDMA s", "DeepEP RDMA r", "DeepEP PP send", "DeepEP PP recv"},
			Kind: Stall, Meaning: meaning, Title: "DeepEP timed out in {step}",
			Pattern: `DeepEP (?P<step>[\w ()-]{1,60}?) timeout(?: \([\w ]+\))?,(?:.*? (?:RDMA|IB): (?P<node>\d+), (?i:nvl):? (?P<nvlink_rank>\d+)| rank: (?P<expert_rank>\d+))?`},
	}}
}
