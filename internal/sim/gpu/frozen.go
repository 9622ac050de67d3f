package gpu

import (
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// frozenQueue presents a dump's save area, of any GPU family. Its waves never
// execute, and the headers that lead to them are there only while it is suspended.
type frozenQueue struct {
	Wiring
	raise   kfd.Exceptions
	headers map[wave.Address]link.SavedRanges
}

func newFrozenQueue(wiring Wiring, raise kfd.Exceptions) *frozenQueue {
	q := &frozenQueue{Wiring: wiring, raise: raise, headers: map[wave.Address]link.SavedRanges{}}
	// A dump may lack some save areas, which leaves nothing to hide.
	_ = q.Restore()
	return q
}

func (q *frozenQueue) Run() (Activity, error) {
	if q.raise == 0 {
		return Idle, nil
	}
	if q.Settings.Held {
		return Held, nil
	}
	q.Interrupts.Exception(q.raise, nil)
	q.raise = 0
	return Idle, nil
}

func (q *frozenQueue) Save() error {
	for addr, header := range q.headers {
		put(q.Memory, addr, header)
	}
	clear(q.headers)
	return q.Memory.flush()
}

func (q *frozenQueue) Restore() error {
	if q.Entry.Type != amdgpu.QueueAQL {
		return nil
	}
	for xcc := range min(int(q.Agent.XCCCount), maxXCCs) {
		header := get[link.SavedRanges](q.Memory, q.saveArea(xcc))
		if q.Memory.flush() == nil {
			q.headers[q.saveArea(xcc)] = header
			q.Memory.poison(q.saveArea(xcc), savedRangesSize)
		}
	}
	return q.Memory.flush()
}
