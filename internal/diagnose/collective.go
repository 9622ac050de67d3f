package diagnose

import (
	"fmt"
	"slices"

	"gpudbg/internal/base/lazy"
)

var collectiveKernel = lazy.Regexp(`^(void )?(nccl|rccl|msccl)\w*[Kk]ernel`)

// IsCollective reports whether a kernel is one of RCCL's or NCCL's.
func IsCollective(kernel Text) bool { return collectiveKernel.MatchString(string(kernel)) }

// ownCrowds leaves out the waves of RCCL and NCCL. What they wait for is written by another GPU, so no cause is to be found in them.
func ownCrowds(crowds []*crowd) []*crowd {
	return slices.DeleteFunc(slices.Clone(crowds), func(c *crowd) bool { return IsCollective(c.Kernel) && c.Activity != Stopped })
}

// explainCollective is for a GPU on which nothing else runs.
func (q *inquiry) explainCollective(crowds []*crowd) {
	v := q.verdict
	q.step = "Look for the rank that is not in this collective: take `gpudbg snapshot --job` on each host, and give all dumps to `gpucore triage`."
	if q.options.Stalled == 0 && !slices.ContainsFunc(crowds, func(c *crowd) bool { return c.Activity == Spinning }) {
		q.headline = fmt.Sprintf("No fault. %s is in a collective, where it may wait for a peer: %s.", kernelPhrase(v.Kernel), v.Hang.Summary)
		return
	}
	v.Cause = &Cause{Kind: AbsentPeer, Description: "it waits for a peer in a collective"}
	q.headline = fmt.Sprintf("%s waits for a peer in a collective, so the cause is not on this GPU: %s.", kernelPhrase(v.Kernel), v.Hang.Summary)
}
