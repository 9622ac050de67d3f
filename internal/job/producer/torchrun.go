package producer

// TorchrunName is the launcher under which the tasks of srun or mpirun are hosts, not ranks.
const TorchrunName = "torchrun"

// torchrun has the reports of torch.distributed.elastic, and of torch.multiprocessing.spawn.
func torchrun() Producer {
	const rank = `^rank\s*: (?P<rank>\d+) \(local_rank: (?P<local_rank>\d+)\)`
	failure := []string{`^host\s*: (?P<host>` + hostName + `)`, rank, `^exitcode\s*: (?P<status>-?\d+) \(pid: (?P<pid>\d+)`}
	return Producer{TorchrunName, []Rule{
		{Anchors: []string{"failed (exitcode: "}, Kind: Exited, Pattern: `failed \(exitcode: (?P<status>-?\d+)\) local_rank: (?P<local_rank>\d+) \(pid: (?P<pid>\d+)`},
		{Anchors: []string{"Root Cause (first observed failure)"}, Kind: Exited, Pattern: `Root Cause \((?P<order>first) observed`, Then: failure, Reach: 3, Needs: "status"},
		{Anchors: []string{"  host      : "}, Kind: Exited, Pattern: failure[0], Then: failure[1:], Reach: 2, Needs: "status"},
		{Anchors: []string{" (local_rank: "}, Kind: Exited, Pattern: rank, Then: failure[2:], Reach: 2, Needs: "status"},
		{Anchors: []string{" terminated with signal SIG", " terminated with exit code", " terminated with the following error"}, Kind: Exited,
			Pattern: `[Pp]rocess (?P<local_rank>\d+) terminated with (?:signal (?P<status>SIG\w+)|exit code (?P<status>\d+)|the following error)`},
		{Anchors: []string{" death signal, shutting down workers"}, Kind: Stopped, Pattern: `Received (?:Signals\.)?(?P<signal>\w+) death signal`,
			Title: "The launcher was told to stop by signal {signal}"},
	}}
}
