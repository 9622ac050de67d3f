package cuda

import (
	"fmt"
	"slices"

	"gpudbg/wave"
)

// From Hopper on, the blocks of a cluster reach each other's shared memory. The byte
// above an address's 24 bits of offset is the rank of the block that it leads to.

// maxCluster is as many ranks as that byte has.
const maxCluster = 256

// rank returns the block's number in its cluster.
func (w *warp) rank() uint32 {
	at, size := w.Workgroup.Position.Value, w.clusterSize
	return (at[2]%size[2]*size[1]+at[1]%size[1])*size[0] + at[0]%size[0]
}

// sibling returns the position in the grid of the cluster's block of a rank.
func (w *warp) sibling(rank uint32) (position wave.Dim3) {
	for axis, at := range w.Workgroup.Position.Value {
		size := w.clusterSize[axis]
		position[axis], rank = at-at%size+rank%size, rank/size
	}
	return position
}

// resolve is [wave.Agent.Resolve] with the windows of the cluster's other blocks.
func (w *warp) resolve(space wave.Space, address wave.Address) (wave.Space, wave.Address) {
	if space != wave.Generic {
		return space, address
	}
	space, resolved := w.Queue.Agent.Resolve(address)
	if window := w.Queue.Agent.LocalAperture.Start; space == wave.Global && w.device.version >= 90 && window != 0 && address-window < maxCluster*windowSize {
		return wave.Local, address - window
	}
	return space, resolved
}

// judgeShared judges an address in the shared memory of the warp's block or cluster.
func (w *warp) judgeShared(address wave.Address) (judgement, string) {
	rank, blocks := uint32(address/windowSize), uint32(w.clusterSize.Volume())
	shared := wave.RangeOf(0, uint64(w.Workgroup.LocalSize))
	absent := w.exception == clusterBlockAbsent || w.exception == blockAbsent
	switch {
	case rank >= blocks && (absent || blocks > 1 && w.exception != misalignedAddress && shared.Contains(address%windowSize)):
		return guilty, fmt.Sprintf("in the shared memory of rank %d, but its cluster has only ranks 0 to %d", rank, blocks-1)
	case absent && rank == w.rank():
		return innocent, ""
	case absent:
		// A block that has yet to start at the fault can have started by the dump, so one that is there proves nothing.
		position := w.sibling(rank)
		if !w.dump.Snapshot.Incomplete && !slices.ContainsFunc(w.dump.Snapshot.Waves, func(other *wave.Wave) bool {
			return other.Dispatch == w.Dispatch && other.Workgroup.Position.Value == position
		}) {
			return guilty, fmt.Sprintf("in the shared memory of block %v, which has ended: a cluster.sync() must keep it until the others are done", position)
		}
	case shared.Size() == 0 || w.exception != outOfRangeAddress && w.exception != clusterOutOfRange:
	case blocks > 1 && rank < blocks && rank != w.rank():
		return guiltyIf(!shared.Contains(address % windowSize)), fmt.Sprintf("beyond the shared memory of block %v of its cluster, which ends at %v", w.sibling(rank), shared.End)
	case rank == w.rank():
		address %= windowSize
		fallthrough
	default:
		return judgeWithin(shared, address), "beyond the block's shared memory, which ends at " + shared.End.String()
	}
	return undecided, ""
}
