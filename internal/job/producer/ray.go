package producer

import "gpudbg/internal/job/answer"

// ray has what Ray's driver says of its workers.
func ray() Producer {
	return Producer{"Ray", []Rule{
		{Anchors: []string{"A worker died or was killed"}, Kind: Exited,
			Pattern: `A worker died or was killed(?:.*Worker IP address: (?P<host>[\w.:-]+))?(?:.*Worker PID: (?P<pid>\d+))?`},
		{Anchors: []string{"the node running low on memory"}, Kind: OutOfMemory, Action: answer.FixProgram,
			Pattern: `killed due to the node running low on memory`, Then: []string{`^Memory on the node \(IP: (?P<host>[\w.:-]+)`}, Reach: 2,
			Title: "Out of memory on the host", Meaning: "The host's memory was nearly full, and Ray killed a worker."},
	}}
}
