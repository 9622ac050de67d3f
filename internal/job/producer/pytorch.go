package producer

import "gpudbg/internal/job/answer"

// pytorch has the messages of torch/csrc/distributed/c10d and of the caching allocator.
// The watchdog's timeouts are gpulog's own, as they join the GPU's errors.
func pytorch() Producer {
	const (
		// The id is a rank's own number for the group. Newer releases add the name that all ranks share.
		group    = `(?:\[PG (?:ID \d+ PG GUID )?(?P<group>\w+)[^\]]*\].*?)?`
		counters = `(?i:last enqueued (?:NCCL )?work): (?P<enqueued>\d+), last completed(?: NCCL)?(?: work)?: (?P<completed>-?\d+)`
		call     = `CollectiveFingerPrint\((?:SequenceNumber=(?P<SIDEnumber>\d+),? ?)?OpType=(?P<SIDEcall>\w+)` +
			`(?:, TensorShape=(?P<SIDEshape>\[[^\]]*\]))?(?:, TensorDtypes=(?P<SIDEtype>\w+))?`
		lateMeaning = "The others waited in a collective that these ranks did not reach."
		rankList    = `(?P<ranks>\d[\d, ]*)`
	)
	return Producer{"PyTorch", []Rule{
		{Anchors: []string{"mismatch between collectives"}, Kind: Mismatch, Action: answer.FixProgram, Meaning: MismatchMeaning,
			Pattern: `Rank (?P<rank>(?P<caller>\d+)) is running (?:inconsistent )?collective: (?:` + sided(call, "") + `)?` +
				`(?:.*?but Rank (?P<other_rank>\d+) is running collective: (?:` + sided(call, "other_") + `|(?P<other_call>[A-Z_]+)\b))?(?:.*following aspects:\s*(?P<difference>.*))?`,
			Then: []string{`but Rank (?P<other_rank>\d+) is running collective: ` + sided(call, "other_")}, Reach: 2,
			Title: "Collective mismatch: rank {caller} called[ {call}][ number {number}][ on {shape}][ of {type}]" +
				"[, but rank {other_rank} called {other_call}][ number {other_number}][ on {other_shape}][ of {other_type}]"},
		{Anchors: []string{"mismatch between collectives"}, Kind: Mismatch, Action: answer.FixProgram, Meaning: MismatchMeaning,
			Pattern: `Detected mismatch between collectives on ranks`, Title: "Collective mismatch between ranks",
			// Broken over lines, a fingerprint does not say whose it is.
			Then: []string{`CollectiveFingerPrint\(.*?OpType=(?P<calls>\w+)`}, Reach: 6},
		{Anchors: []string{"expects same model across all ranks", " of the same param in process"}, Kind: Mismatch, Action: answer.FixProgram,
			Pattern: `DDP expects same model across all ranks, but (?P<difference>Rank \d.*)|(?P<difference>params\[\d+\] in this process .* in process \d+)`,
			Title:   "Mismatch: the ranks' models differ", Meaning: "DistributedDataParallel needs the same parameters on every rank."},

		{Anchors: []string{"watchdog at work", "Timeout at NCCL work", "last enqueued NCCL work", "PG status: last enqueued"}, Kind: Progress,
			Pattern: group + `(?:at work(?: sequence id)?|Timeout at NCCL work): (?P<sequence>\d+)\W(?:.*?` + counters + `)?`,
			Title:   "Gave up on collective number {sequence}"},
		{Anchors: []string{"Some NCCL operations have failed", "Stack trace of the failed collective", "on this rank to signal dumping"}, Kind: Progress,
			Pattern: `(?P<gave_up>Some NCCL operations have|Stack trace of the failed|First PG on this rank)`, Title: "Gave up on a collective"},
		{Anchors: []string{"eceived a dump signal", "timeout signal from this local rank", "a global timeout from another rank", "a global dump signal from"},
			Kind: Progress, Title: "Told to dump by {timeout_on}",
			Pattern: group + `Received a (?:dump signal|timeout signal|global timeout|global dump signal).*? from +(?P<timeout_on>this local rank|another rank|rank -?\d+)(?:.*?` + counters + `)?`,
			Meaning: "A rank that times out tells all others to write their flight records."},
		{Anchors: []string{"dump signal from another rank"}, Kind: Progress, Use: Echo, Title: "Told to dump by {timeout_on}",
			Pattern: `Observed flight recorder dump signal from (?P<timeout_on>another rank)`,
			Meaning: "A rank that times out tells all others to write their flight records."},

		// TORCH_NCCL_DESYNC_DEBUG, and monitored_barrier.
		{Anchors: []string{"] Timeout at collective: "}, Kind: Progress, Title: "Gave up on {collective} number {sequence}",
			Pattern: `\[(?P<rank>\d+)\] Timeout at collective: (?P<collective>\w+), #(?P<sequence>\d+)`},
		{Anchors: []string{"but didn't join collective"}, Kind: LateRank, Action: answer.FixProgram, Meaning: lateMeaning,
			Pattern: `\[` + rankList + `\] finished collective #\d+, but didn't join collective #(?P<sequence>\d+)`,
			Then:    []string{`(?P<state>\[[\d, ]+\] (?:started|finished) \w+)$`}, Reach: 4,
			Title: "Timed out in collective number {sequence}, which {ranks} did not join"},
		{Anchors: []string{"but didn't finish collective"}, Kind: Stall, Reach: 4, Title: "Stuck in collective number {sequence}",
			Pattern: `\[(?P<joined>\d[\d, ]*)\] joined but didn't finish collective #(?P<sequence>\d+)`,
			Then:    []string{`^#(?P<snapshot_of>\d+) (?:started|finished) ranks`, `^\[(?P<started_by>[\d, ]+)\] started (?P<started>\w+)$`}},
		{Anchors: []string{"are the lagging ranks that caused"}, Kind: LateRank, Action: answer.FixProgram, Meaning: lateMeaning,
			Pattern: `ranks \[` + rankList + `\] are the lagging ranks`, Title: "Timed out waiting for {ranks}, which joined no collective"},
		{Anchors: []string{"failed to pass monitoredBarrier"}, Kind: LateRank, Action: answer.FixProgram, Meaning: lateMeaning,
			Pattern: `Ranks? ` + rankList + ` failed to pass monitoredBarrier`, Title: "Timed out in monitored_barrier, which {ranks} did not pass"},
		{Anchors: []string{"reached monitoredBarrier, but", "timed out in monitoredBarrier"}, Kind: Stall,
			Pattern: `Rank (?P<rank>\d+) (?:successfully reached|timed out in) monitoredBarrier`, Title: "Timed out waiting in monitored_barrier"},
		{Anchors: []string{"possible GIL induced hang"}, Kind: Stall, Pattern: `Could not acquire GIL within \d+`,
			Title: "Stuck with the GIL held", Meaning: "A thread of this process holds Python's lock, and may be why it did not go on."},

		// The store, through which ranks find each other.
		{Anchors: []string{"seconds waiting for clients", "initializing process group in store based barrier"}, Kind: Stall,
			Pattern: `Timed out after \d+ seconds waiting for clients\. (?P<joined>\d+/\d+)|Timed out initializing process group`,
			Title:   "Timed out at start-up[, with {joined} ranks joined]", Meaning: "Some ranks never started, or could not reach the first rank's host."},
		{Anchors: []string{"is setting up NCCL communicator"}, Kind: Stall, Pattern: `\[\d+\] is setting up NCCL communicator.*got error: (?P<error>.{0,80})`,
			Title: "Timed out or failed waiting for a group's first rank", Meaning: "That rank had died, or had not reached the group's first collective."},
		{Anchors: []string{"client socket has timed out after"}, Kind: NetworkError, Action: answer.CheckNetwork,
			Pattern: `client socket has timed out after \S+ while trying to connect to \((?P<peer>[^,]+), (?P<port>\d+)`,
			Title:   "Network error: could not reach the store at {peer}", Meaning: "MASTER_ADDR is wrong or blocked, or the first rank never started."},
		{Anchors: []string{"DistNetworkError: ", "DistStoreError: ", "RendezvousConnectionError: ", "RendezvousTimeoutError"}, Kind: CommunicationError, Use: Echo,
			Pattern: `^[\w.]*(?:Dist(?:Network|Store)|Rendezvous(?:Connection|Timeout))Error(?:: (?P<error>.{1,80}))?`,
			Title:   "Lost the store[: {error}]", Meaning: lostPeerMeaning},

		{Anchors: []string{"out of memory. Tried to allocate"}, Kind: OutOfMemory, Action: answer.FixProgram, Meaning: outOfMemoryMeaning,
			Pattern: `out of memory\. Tried to allocate (?P<asked_for>(?:more than )?[\d.]+ ?[A-Za-z]+)(?:\.? \(?GPU (?P<gpu>\d+))?` +
				`(?: has a total capaci?ty of (?P<capacity>` + amount + `) of which (?P<free>` + amount + `)|; (?P<capacity>` + amount + `) total.*?; (?P<free>` + amount + `) free)?` +
				`(?:.*?(?P<reserved_unused>` + amount + `) is reserved by PyTorch but)?`,
			Title: "Out of memory[ on GPU {gpu}], asking for {asked_for}"},
		{Anchors: []string{"DataLoader worker (pid"}, Kind: Exception,
			Pattern: `DataLoader worker \(pid(?:\(s\))? \d[\d, ]*\) (?P<how>is killed by signal: [\w ]+|exited unexpectedly)`,
			Title:   "A data loader's worker {how}", Meaning: "Most often the host's memory or /dev/shm was full."},
		{Anchors: []string{"is not compatible with the current PyTorch", "which is of cuda capability", "which is of compute capability", "supports CUDA capabilities"},
			Kind: InvalidISA, Use: Hint,
			Pattern: `(?:Warning:\s*)?(?P<device>[\w -]+) with CUDA capability (?P<architecture>sm_\w+) is not|supports CUDA capabilities (?P<built_for>[\w ]+)|` +
				`Found GPU\d+ (?P<device>.+) which is of (?:cuda|compute) capability (?:\(CC\) )?(?P<architecture>\d+\.\d+)`},
	}}
}
