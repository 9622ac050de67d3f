package producer

import "gpudbg/internal/job/answer"

// xla has the messages of xla/service/rendezvous.cc, of the coordination service, and of JAX's and TensorFlow's allocator.
func xla() Producer {
	const (
		// A rendezvous is named by its purpose, then its rank and devices.
		name    = "`(?P<rendezvous>(?P<step>[A-Za-z][A-Za-z _-]*?)(?: for rank \\d+| \\d+)?(?:[;:][^`]*)?)`"
		meaning = "Not all of XLA's devices or processes came to a rendezvous. One is stuck, slow, or runs another program."
	)
	return Producer{"XLA", []Rule{
		{Anchors: []string{"his thread has been waiting for"}, Kind: Stall, Meaning: meaning, Title: "XLA is stuck waiting in a rendezvous[: {step}]",
			Pattern: `his thread has been waiting for (?:` + name + ` for |.*?)(?:(?P<seconds>\d+)(?: seconds|s)|\d[\w.]*[hms])(?: for)? and may be stuck(?:\. Expected (?P<expected>\d+) threads)?`},
		{Anchors: []string{"Termination timeout "}, Kind: Stall, Meaning: meaning, Title: "XLA timed out in a rendezvous[: {step}]",
			Pattern: `Termination timeout (?:for ` + name + ` |.*?)of (?P<seconds>\d+) seconds exceeded(?:.*Expected (?P<expected>\d+) threads(?:.*only (?P<arrived>\d+))?)?`},
		{Anchors: []string{"Thread is unstuck", "was a false-positive"}, Kind: Stall, Use: AllClear, Pattern: `Thread is unstuck|above was a false-positive`},
		{Anchors: []string{"stopped sending heartbeats"}, Kind: LateRank, Pattern: `tasks are unhealthy \(stopped sending heartbeats\)(?:.*?/task:(?P<ranks>\d+))?`,
			Then: []string{`^/job:\w+/replica:\d+/task:(?P<ranks>\d+)`}, Reach: 2,
			Title: "Timed out waiting for the heartbeats[ of {ranks}]", Meaning: "Those processes died or hang. Their own output says why."},
		{Anchors: []string{"Barrier timed out"}, Kind: Stall, Pattern: `DEADLINE_EXCEEDED: Barrier timed out`, Title: "Timed out in a barrier of XLA's processes", Meaning: meaning},
		{Anchors: []string{"Out of memory while trying to allocate", "OOM when allocating tensor"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			// Autotuning tries what may not fit.
			Unless:  `utotun|algorithm_picker`,
			Pattern: `Out of memory while trying to allocate (?P<asked_for>` + amount + `)|OOM when allocating tensor with shape ?(?P<shape>\[[\d,]*\])(?:.*GPU:(?P<gpu>\d+))?`,
			Title:   "Out of memory[ on GPU {gpu}][, asking for {asked_for}][, for a tensor of {shape}]"},
	}}
}
