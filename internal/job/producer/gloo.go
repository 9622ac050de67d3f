package producer

import "gpudbg/internal/job/answer"

// gloo has the errors of gloo/transport/tcp.
func gloo() Producer {
	const peer = `\[(?P<peer>[^\]]+)\]:\d+`
	return Producer{"gloo", []Rule{
		{Anchors: []string{" operation to complete"}, Kind: CollectiveTimeout, Pattern: `Timed out waiting (?P<timeout>\d+ms) for (?:send|recv) operation to complete`,
			Title: "Timed out waiting in a collective of gloo"},
		{Anchors: []string{"gloo/transport/", "Connection closed by peer ["}, Kind: CommunicationError, Meaning: lostPeerMeaning,
			Pattern: `Connection closed by peer ` + peer + `|(?:Read error|writev) ` + peer + `: (?:Connection reset|Broken pipe)`,
			Title:   "Lost the connection to {peer}"},
		{Anchors: []string{"gloo/transport/"}, Kind: NetworkError, Action: answer.CheckNetwork,
			Pattern: `connect ` + peer + `: (?P<error>[\w ]+)|SO_ERROR: (?P<error>[\w ]+), remote=` + peer,
			Title:   "Network error: could not connect to {peer}: {error}", Meaning: "See that GLOO_SOCKET_IFNAME names an interface on which the hosts reach each other."},
		{Anchors: []string{"op.preamble.length <= op.nbytes"}, Kind: Mismatch, Action: answer.FixProgram,
			Pattern: `op\.preamble\.length <= op\.nbytes\. (?P<received>\d+) vs (?P<expected>\d+)`,
			Title:   "Collective mismatch: received {received} bytes, but expected {expected}", Meaning: "The ranks passed tensors of different sizes, or called different collectives."},
	}}
}
