package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpudbg/wave"
)

// dispatchesPerQueue bounds the map: a training job can have thousands of launches waiting.
const dispatchesPerQueue = 16

// mapBuffers lists the memory that each unfinished dispatch was given.
func (q *inquiry) mapBuffers() {
	v := q.verdict
	users := map[wave.Address][]BufferUser{}
	for _, queue := range q.snapshot.Queues {
		atlas, listed := q.atlasFor(queue.Agent), 0
		for _, d := range queue.Dispatches {
			if d.State == wave.Finished {
				continue
			}
			if listed++; listed > dispatchesPerQueue && d.State != wave.Running {
				v.UnlistedDispatches++
				continue
			}
			entry := DispatchBuffers{GPU: queue.Agent.ID, Queue: queue.ID, Packet: d.ID, State: d.State, Kernel: Text(q.table.KernelName(d)), Buffers: []Buffer{}}
			for _, p := range q.launchOf(d).pointers {
				entry.Buffers = append(entry.Buffers, Buffer{p.name, p.value, atlas.region(p.value), p.guessed})
				if p.value >= nullLimit {
					users[p.value] = append(users[p.value], BufferUser{queue.ID, d.ID, entry.Kernel, p.name})
				}
			}
			v.Dispatches = append(v.Dispatches, entry)
		}
	}
	// Only equal pointers count as shared: one driver block holds many unrelated allocations.
	for _, address := range slices.Sorted(maps.Keys(users)) {
		list := users[address]
		if slices.ContainsFunc(list, func(u BufferUser) bool { return u.Queue != list[0].Queue }) {
			v.SharedBuffers = append(v.SharedBuffers, SharedBuffer{address, list})
		}
	}
}

// findBlockedQueues lists the queues that have come to a barrier packet and cannot pass it.
func (q *inquiry) findBlockedQueues() {
	for _, queue := range q.snapshot.Queues {
		if len(queue.Barriers) == 0 {
			continue
		}
		barrier := queue.Barriers[0]
		signal, blocked := awaitedSignal(barrier)
		if !blocked || slices.ContainsFunc(queue.Dispatches, func(d *wave.Dispatch) bool {
			return d.State != wave.Finished && d.ID < barrier.ID
		}) {
			continue
		}
		q.verdict.BlockedQueues = append(q.verdict.BlockedQueues, BlockedQueue{
			Queue: queue.ID, Packet: barrier.ID, Signal: signal.Handle, Value: signal.Value,
			Description: fmt.Sprintf("queue %d waits at packet %d for signal %v, %s", queue.ID, barrier.ID, signal.Handle, q.releaser(signal.Handle)),
		})
	}
}

// awaitedSignal returns a signal that holds a barrier up.
func awaitedSignal(barrier wave.Barrier) (awaited wave.Signal, blocked bool) {
	for _, signal := range barrier.Signals {
		switch value, known := signal.Value.Get(); {
		case known && value == 0 && barrier.Any:
			return wave.Signal{}, false
		case known && value != 0 && !blocked:
			awaited, blocked = signal, true
		}
	}
	return awaited, blocked
}

// releaser says which packet is to set a signal.
func (q *inquiry) releaser(signal wave.Address) string {
	for _, queue := range q.snapshot.Queues {
		for _, d := range queue.Dispatches {
			if d.State != wave.Finished && d.CompletionSignal == signal {
				name := cmp.Or(shortName(Text(q.table.KernelName(d))), "a kernel")
				return fmt.Sprintf("which %s on queue %d sets when it ends", name, queue.ID)
			}
		}
		for _, barrier := range queue.Barriers {
			if barrier.CompletionSignal == signal {
				return fmt.Sprintf("which queue %d sets when it passes packet %d", queue.ID, barrier.ID)
			}
		}
	}
	return "which no packet in this dump sets, so the host or a copy must"
}
