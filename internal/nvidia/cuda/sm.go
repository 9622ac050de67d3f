package cuda

import (
	"slices"
	"sync/atomic"

	"gpudbg/wave"
)

const (
	warpSize         = 32
	maxSMs           = 1 << 12
	maxBlocksPerSM   = 256
	maxWarpsPerBlock = 64
)

// instructionSize is that of every instruction from Volta on. Before that it is 8.
func (dev *device) instructionSize() wave.Address {
	if dev.version < 70 {
		return 8
	}
	return 16
}

// optionalPC reads an address and the flag that says whether it is valid.
func (r row) optionalPC(offset, validOffset int) wave.Optional[wave.Address] {
	if r.u32(validOffset) == 0 {
		return wave.Optional[wave.Address]{}
	}
	return wave.Known(r.address(offset))
}

// readSMs reads every block and warp of a device.
func (d *Dump) readSMs(dev *device) {
	if d.file.child(dev.at, smTable) == nil {
		d.Snapshot.Incomplete = true // As in a dump from WithoutWarps.
	}
	var orphan *wave.Stop
	buffer := make([]byte, warpSize*64)
	for at, sm := range d.table(dev.at, smTable, "SMs").rows(maxSMs) {
		first := len(d.Snapshot.Waves)
		for at, block := range d.table(at, blockTable, "blocks").rows(maxBlocksPerSM) {
			d.readBlock(dev, at, block, int(sm.u32(0)), buffer)
		}
		faultedFirst(d.Snapshot.Waves[first:])
		code := exception(sm.u32(8))
		if code == noException {
			continue
		}
		stop := code.stop(sm.optionalPC(16, 12))
		stop.Detail = d.file.text(sm.u64(40))
		if !share(stop, code, d.Snapshot.Waves[first:]) && orphan == nil {
			orphan = stop
		}
	}
	if orphan != nil {
		queue := d.queueAt(dev, orphan.Instruction)
		queue.Fault, queue.Orphan = orphan.Fault, orphan
	}
}

// faultedFirst moves to the front the block of an SM's first faulted slot. That
// warp is the one that the driver's message names and that cuda-gdb starts in.
func faultedFirst(waves []*wave.Wave) {
	var first *warp
	for _, w := range waves {
		if w := w.Source.(*warp); w.Stop != nil && (first == nil || w.slot < first.slot) {
			first = w
		}
	}
	if first == nil {
		return
	}
	start, count := slices.Index(waves, first.Workgroup.Waves[0]), len(first.Workgroup.Waves)
	copy(waves[count:], waves[:start])
	copy(waves, first.Workgroup.Waves)
}

// share gives an SM's account of an exception to its warps that have it, and reports whether any has a fault.
func share(stop *wave.Stop, code exception, waves []*wave.Wave) (faulted bool) {
	for _, w := range waves {
		if w.Source.(*warp).exception == code {
			w.Stop.Detail = stop.Detail
		}
		faulted = faulted || w.Fault() != wave.NoFault
	}
	return faulted
}

// queueAt returns the context whose kernel's module holds pc, or else the device's first.
func (d *Dump) queueAt(dev *device, pc wave.Optional[wave.Address]) *wave.Queue {
	for _, g := range d.grids {
		if queue := g.dispatch.Queue; queue.Agent == dev.agent && g.module != nil && pc.Known && g.module.codeAt(pc.Value) != nil {
			return queue
		}
	}
	for _, queue := range d.Snapshot.Queues {
		if queue.Agent == dev.agent {
			return queue
		}
	}
	return d.queueOf(dev, 0)
}

// block is what the warps of a block share.
type block struct {
	dump   *Dump
	device *device
	// grid is nil if the dump does not list it.
	grid *grid
	at   rowID
	// clusterSize is the blocks of its cluster along each axis: 1 where there are no clusters.
	clusterSize wave.Dim3
	// read is set once its registers or its shared or local memory have been asked for.
	read atomic.Bool
}

func (d *Dump) readBlock(dev *device, at rowID, entry row, sm int, buffer []byte) {
	b := &block{dump: d, device: dev, grid: dev.grids[entry.u64(0)], at: at, clusterSize: entry.dim3(40)}
	if b.clusterSize.Volume() == 0 && b.grid != nil {
		b.clusterSize = b.grid.clusterSize
	}
	if b.clusterSize.Volume()-1 >= maxCluster {
		b.clusterSize = wave.Dim3{1, 1, 1}
	}
	group := &wave.Workgroup{Position: wave.Known(entry.dim3(8)), Unit: sm}
	if shared := d.file.child(at, sharedMemory); shared != nil {
		group.LocalSize = d.sharedSize(shared.size)
	}
	var queue *wave.Queue
	var dispatch *wave.Dispatch
	if b.grid != nil {
		dispatch, queue = b.grid.dispatch, b.grid.dispatch.Queue
	} else {
		queue = d.queueAt(dev, wave.Optional[wave.Address]{})
		d.problems["a block belongs to a grid that the dump does not list"]++
	}

	rows := d.table(at, warpTable, "warps")
	warps := make([]warp, min(rows.len(), maxWarpsPerBlock))
	for at, entry := range rows.rows(len(warps)) {
		w := &warps[at.row]
		w.Wave = wave.Wave{Queue: queue, Dispatch: dispatch, Workgroup: group, LaneCount: warpSize, Source: w}
		w.block, w.at = b, at
		if entry.u32(12) == 0 {
			continue // all of its lanes have exited
		}
		lanes, err := d.file.tableInto(buffer, d.file.child(at, laneTable))
		if err != nil || lanes.len() == 0 {
			d.problems["a warp is left out, as its lanes cannot be read"]++
			d.Snapshot.Incomplete = true
			continue
		}
		w.decode(entry, lanes)
		group.LocalSize = max(group.LocalSize, d.sharedSize(uint64(entry.u32(40))))
		group.Waves = append(group.Waves, &w.Wave)
		d.Snapshot.Waves = append(d.Snapshot.Waves, &w.Wave)
	}
	if dispatch != nil && len(group.Waves) > 0 {
		dispatch.State = wave.Running
		dispatch.GroupSegmentSize = max(dispatch.GroupSegmentSize, group.LocalSize)
	}
}

// The fields of a lane's row.
const (
	lanePC        = 0
	laneNumber    = 16
	laneThread    = 20
	laneException = 32
	laneCallDepth = 36
)

// decode fills in the wave from the warp's row and those of its lanes.
func (w *warp) decode(entry row, lanes table) {
	w.slot = entry.u32(8)
	w.valid, w.Exec = wave.LaneMask(entry.u32(12)), wave.LaneMask(entry.u32(16))
	// The lane that speaks for the warp is the first with an exception, active if possible.
	var speaker row
	best := -1
	for _, lane := range lanes.rows(warpSize) {
		rank := 0
		if lane.u32(laneException) != 0 {
			rank += 2
		}
		if w.Exec.Has(int(lane.u32(laneNumber))) {
			rank++
		}
		if rank > best {
			speaker, best = lane, rank
		}
		w.called = w.called || lane.u32(laneCallDepth) != 0
		w.diverged = w.diverged || lane.u64(lanePC) != row(lanes.data).u64(lanePC)
	}
	w.PC, w.exception = speaker.address(lanePC), exception(speaker.u32(laneException))
	if w.Dispatch != nil {
		size, thread := w.Dispatch.WorkgroupSize, speaker.dim3(laneThread)
		flat := (uint64(thread[2])*uint64(size[1])+uint64(thread[1]))*uint64(size[0]) + uint64(thread[0])
		w.Index = wave.Optional[int]{Value: int(flat / warpSize % maxWarpsPerBlock), Known: flat < maxWarpsPerBlock*warpSize}
	}

	// A trap leaves the PC after itself, and an assertion after its call.
	previous := wave.Known(w.PC - w.device.instructionSize())
	switch errorPC := entry.optionalPC(0, 24); {
	case w.exception == failedAssertion && !errorPC.Known:
		w.Stop = w.exception.stop(previous)
	case w.exception != noException:
		w.Stop = w.exception.stop(errorPC)
	case entry.u32(20) != 0:
		w.Stop = &wave.Stop{Reasons: wave.StopTrap, Fault: wave.Trap, Instruction: previous}
	}
	w.Halted = w.Stop != nil
}

// maxSharedSize is four times the shared memory of the largest SM.
const maxSharedSize = 1 << 20

// sharedSize returns 0 for a claim that no GPU could make, as readers allocate that much.
func (d *Dump) sharedSize(claimed uint64) uint32 {
	if claimed > maxSharedSize {
		d.problems["the size of a block's shared memory is damaged"]++
		return 0
	}
	return uint32(claimed)
}
