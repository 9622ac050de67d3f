package producer

// vllm has the messages of vLLM's engine about its workers.
func vllm() Producer {
	const meaning = "The engine's workers did not answer: they hang, or are busy with something slow, such as compiling."
	return Producer{"vLLM", []Rule{
		{Anchors: []string{"broadcast block found in", "No available block found in"}, Kind: Stall, Meaning: meaning,
			Pattern: `No available (?:shared memory broadcast )?block found in (?P<seconds>\d+) second`, Title: "Stalled, waiting for vLLM's workers"},
		{Anchors: []string{"Application startup complete", "create kv cache, warmup model) took"}, Kind: Stall, Use: AllClear, Pattern: `complete|took`},
		{Anchors: []string{"RPC call to execute", "RPC call to sample", "RPC call to collective", "Engine iteration timed out", "Timed out waiting for object available"},
			Kind: Stall, Meaning: meaning, Title: "Timed out waiting for vLLM's workers[ in {call}]",
			Pattern: `RPC call to (?P<call>\w+) timed out|Engine iteration timed out|RayChannelTimeoutError`},
		{Anchors: []string{" died unexpectedly", " died, exit code: "}, Kind: Exited,
			Pattern: `Worker proc VllmWorker-(?P<worker>\d+) died unexpectedly(?: \(exit code: (?P<status>-?\d+))?|Worker VllmWorkerProcess pid (?P<pid>\d+) died, exit code: (?P<status>-?\d+)`},
		{Anchors: []string{"EngineDeadError: "}, Kind: CommunicationError, Use: Echo, Pattern: `^[\w.]*EngineDeadError: `, Title: "Lost vLLM's engine", Meaning: lostPeerMeaning},
	}}
}
