package producer

import "gpudbg/internal/job/answer"

// fabrics has the errors of the transports under MPI and NVSHMEM.
func fabrics() Producer {
	return Producer{"UCX, libfabric or NVSHMEM", []Rule{
		{Anchors: []string{"retry count exceeded on "}, Kind: NetworkError, Action: answer.CheckNetwork, Meaning: fabricMeaning,
			Pattern: `(?:\[(?P<host>` + hostName + `):(?P<pid>\d+) *:[^\]]*\].*)?Transport retry count exceeded on (?P<adapter>\w+:\d+)`,
			Title:   "Network error on InfiniBand or RoCE: no answer on {adapter}"},
		{Anchors: []string{"OFI poll failed"}, Kind: CommunicationError, Meaning: lostPeerMeaning,
			Pattern: `OFI poll failed \(.* - (?P<error>PTLTE_NOT_FOUND|CANCELED)\)`, Title: "Lost a peer on the fabric (libfabric): {error}"},
		{Anchors: []string{"OFI poll failed"}, Kind: NetworkError, Action: answer.CheckNetwork, Meaning: fabricMeaning,
			Pattern: `OFI poll failed \(.*: ?(?P<error>[^:()]+)\)`, Title: "Network error on the fabric (libfabric): {error}"},
		{Anchors: []string{"ibv_poll_cq failed, status"}, Kind: NetworkError, Action: answer.CheckNetwork, Meaning: fabricMeaning,
			Pattern: `ibv_poll_cq failed, status: (?P<completion>\d+)`, Title: "Network error on InfiniBand or RoCE"},
	}}
}
