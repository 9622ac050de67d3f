package live

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/host/procfs"
	"gpudbg/wave"
)

// memoryView is the process's memory as it would be without our patches.
type memoryView struct {
	memory  *procfs.Memory
	patches []undo.Patch
	maps    func() *wave.MemoryMap
	// expired is nil for a view that stays good.
	expired *atomic.Bool
}

// Memory returns the memory of the running process, with the original bytes in place of
// the present patches. It does not expire, and any goroutine may read it.
func (p *Process) Memory() wave.Memory { return p.memoryUntil(nil) }

func (p *Process) memoryUntil(expired *atomic.Bool) *memoryView {
	return &memoryView{memory: p.memory, patches: p.record.Patches, expired: expired, maps: sync.OnceValue(func() *wave.MemoryMap {
		if memoryMap, err := p.PID.Map(); err == nil && p.memory.Alive() {
			return memoryMap
		}
		return &wave.MemoryMap{}
	})}
}

func (v *memoryView) Map() *wave.MemoryMap { return v.maps() }

func (v *memoryView) ReadAt(p []byte, addr wave.Address) (int, error) {
	n, err := v.memory.ReadAt(p, addr)
	// Asked afterwards, so that a read that overlaps the resume fails too.
	if v.expired != nil && v.expired.Load() {
		return 0, &wave.MemoryError{Address: addr, Err: wave.ErrExpired}
	}
	if v.isReserved(p[:n], addr) {
		return 0, &wave.MemoryError{Address: addr, Err: errReserved}
	}
	read := wave.RangeOf(addr, uint64(n))
	for _, patch := range v.patches {
		if both := read.Intersect(wave.RangeOf(patch.Address, uint64(len(patch.Original)))); both.Size() > 0 {
			copy(p[both.Start-addr:both.End-addr], patch.Original[both.Start-patch.Address:])
		}
	}
	return n, err
}

var errReserved = fmt.Errorf("%w: it is reserved address space, which only the GPU may be able to reach", wave.ErrNotSaved)

// isReserved reports whether some bytes are the zeros that /proc makes up for reserved space.
// Looking at them first spares most reads the map.
func (v *memoryView) isReserved(data []byte, addr wave.Address) bool {
	return len(data) > 0 && !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) && v.Map().KindAt(addr) == wave.ReservedMemory
}

// WriteMemory writes to the global address space, VRAM and saved waves included. Find a
// wave's register or local memory with its [amdgpu.Record]. Unlike a patch, it is for good.
func (p *Process) WriteMemory(data []byte, addr wave.Address) error {
	p.outdateSnapshot()
	return p.memory.WriteAt(data, addr)
}

func (p *Process) outdateSnapshot() {
	if p.suspension != nil {
		p.suspension.snapshot = nil
	}
}
