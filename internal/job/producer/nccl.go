package producer

import (
	"gpudbg/internal/job/answer"
	"gpudbg/wave"
)

// nccl has the warnings of NCCL's src/transport and src/misc, which RCCL and the network plug-ins share.
// PyTorch repeats the last one without its prefix.
func nccl() Producer {
	const (
		// What NCCL tries again, or meets as a job ends in good order, it prints as INFO.
		goesOn      = `NCCL INFO|retrying`
		peer        = `(?P<peer>[\w.:%-]+?)(?:<\d+>)?`
		completions = " Completion 12 is retries exceeded, 4 a protection error on this host, and 5 only follows another."
		unanswered  = "A host could not be reached. Check NCCL_SOCKET_IFNAME, the firewall and the links."
	)
	network := func(title, meaning, pattern string, anchors ...string) Rule {
		return Rule{Anchors: anchors, Pattern: pattern, Unless: goesOn, Kind: NetworkError, Action: answer.CheckNetwork, Title: title, Meaning: meaning}
	}
	return Producer{"NCCL", []Rule{
		network("Network error on InfiniBand or RoCE[ with peer {peer}]", fabricMeaning+completions,
			`Got completion (?:from peer `+peer+` )?with (?:status=|error )(?P<completion>\w+(?:\(\d+\))?)(?:.*?vendor[ _]err[ =](?P<vendor_error>\d+))?(?:.* hca (?P<adapter>\w+))?`,
			"Got completion from peer", "Got completion with error"),
		network("Network error on InfiniBand or RoCE: {event}", fabricMeaning,
			`NET/\w+ ?: (?:(?P<adapter>\w+:\d+) )?(?:Got async (?:error )?event ?|async fatal event[^:]*): (?P<event>port error|[\w ]*(?:fatal|catastrophic|error)[\w ]*)`,
			"Got async event", "Got async error event", "async fatal event"),
		network("Network error on InfiniBand or RoCE: {call} failed[: {error}]", "The adapter refused. Check its port, NCCL_IB_HCA, NCCL_IB_GID_INDEX and ulimit -l.",
			`Call to (?P<call>ibv_(?:modify|reg|create)\w+) failed(?: with (?:error |\d+ )(?P<error>[A-Za-z ]*[a-z]))?`, "Call to ibv_modify", "Call to ibv_reg_", "Call to ibv_create"),
		{Anchors: []string{"Got CQE with error"}, Kind: NetworkError, Use: Echo, Action: answer.CheckNetwork, Meaning: fabricMeaning, Unless: goesOn,
			Pattern: `NET/IB: .*Got CQE with error`, Title: "Network error on InfiniBand or RoCE"},
		{Anchors: []string{"non-fatal async event: port error"}, Kind: NetworkError, Use: Hint, Pattern: `(?P<port_down>\w+:\d+) Got non-fatal async event`},
		network("Network error on the fabric (libfabric)[: {error}]", fabricMeaning,
			`NET/OFI .*completed with error(?:.*?Error: (?:-?\d+ \()?(?P<error>[^.)]+))?`, " completed with error"),
		network("Network error on InfiniBand or RoCE", fabricMeaning, `communicator encountered a fatal error \(detected in`, "communicator encountered a fatal error"),
		{Anchors: []string{"closed by remote peer", "Call to recv from", "Call to recv failed", "socketProgress"}, Kind: CommunicationError, Meaning: lostPeerMeaning, Unless: goesOn,
			Pattern: `Connection closed by remote peer(?: ` + peer + `(?:\s|$))?|Call to (?:recv|send)(?: (?:from|to) ` + peer + `)? failed : (?:Connection reset|Broken pipe)`,
			Title:   "Lost the network connection[ to {peer}]"},
		network("Network error: could not reach {peer}: {error}", unanswered,
			`(?:[Cc]onnect to|Call to recv from) `+peer+` (?:failed :|returned) (?:\d+\()?(?P<error>[A-Z][\w ]*?)(?:$|[,.)])`,
			"StartConnect: ", "PollConnect: ", "FinalizeConnect", "WARN Connect to ", "Net : Connect to ", "Call to recv from", "exceeded error retry count"),
		// The plug-in warns of much that it then does without, so only the line that PyTorch repeats counts.
		network("Network error on the fabric (libfabric): {error}", fabricMeaning, `^NET/OFI (?P<error>[^.]+)`,
			"NET/OFI Unable to", "NET/OFI Failed to", "NET/OFI Could", "NET/OFI Error"),
		network("Network error: could not connect[: {error}]", unanswered,
			`Call to connect failed : (?P<error>.+)|connect returned (?P<error>[A-Z][\w ]*), exceeded error retry count|socket\w+Connect: exceeded (?:retries|timeouts)|(?P<error>no socket interface found)`,
			"Call to connect failed", "exceeded error retry count", "Connect: exceeded ", "no socket interface found"),

		{Anchors: []string{"essage truncated : receiv", " collective mismatch error"}, Kind: Mismatch, Action: answer.FixProgram,
			Pattern: `NET/\w+ : .*(?:message truncated : receiving (?P<received>\d+) bytes instead of (?P<expected>\d+)|collective mismatch error)`,
			Title:   "Collective mismatch[: received {received} bytes, but expected {expected}]", Meaning: "The ranks passed different sizes, or have different NCCL settings."},
		{Anchors: []string{"Mismatched collective detected"}, Kind: Mismatch, Action: answer.FixProgram, Meaning: MismatchMeaning,
			Pattern: `Mismatched collective detected(?:.* around rank (?P<near_rank>\d+))?`, Title: "Collective mismatch[ at or near rank {near_rank}]"},
		{Anchors: []string{"Duplicate GPU detected"}, Kind: Misuse, Action: answer.FixProgram, Pattern: `Duplicate GPU detected : (?P<sharing>rank \d+ and rank \d+)`,
			Title: "Two ranks use one GPU", Meaning: "Call set_device with the local rank, and start no more ranks than there are GPUs."},
		{Anchors: []string{" shared memory segment "}, Kind: OutOfMemory, Action: answer.FixProgram, Pattern: `Error while creating shared memory segment \S+ \(size (?P<asked_for>\d+)`,
			Title: "Out of memory in /dev/shm", Meaning: "Give the container more shared memory, as with --shm-size."},
		{Anchors: []string{"unhandled cuda error"}, Kind: wave.UnknownFault, Use: Echo, Pattern: `NCCL.*unhandled cuda error`,
			Then: []string{`^(?:Failed to CUDA (?:calloc|host alloc)(?: async)? (?P<asked_for>\d+ bytes)|Cuda failure (?:\d+ )?'(?P<error>(?:invalid|unknown|operation|peer|named|system)[^']*))`}, Reach: 6,
			Title: "A CUDA call of NCCL's failed[: {error}][, asking for {asked_for}]", Meaning: "Most often the GPU was out of memory, or a kernel had failed before. NCCL_DEBUG=WARN prints the error."},
		{Anchors: []string{"remote process exited or there was a network", "NCCL error in: ", "NCCL communicator was aborted", "NCCL error: unhandled ", "NCCL error: in", "ncclSystemError: "},
			Kind: CommunicationError, Use: Echo, Unless: `unhandled cuda error`,
			Pattern: `(?P<error>remote process exited or there was a network error|communicator was aborted|unhandled system error|internal error|invalid usage|^ncclSystemError)`,
			Title:   "NCCL failed: {error}", Meaning: "The first error is elsewhere: on a peer, or in a line that NCCL_DEBUG=WARN prints."},
	}}
}
