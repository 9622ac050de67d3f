package amdgpu

import (
	"errors"
	"fmt"

	"gpudbg/wave"
)

// Offsets in the runtime's queue descriptor, amd_queue_t.
const (
	descriptorRing        = 8
	descriptorReadIndex   = 128
	descriptorTmpring     = 140
	descriptorScratchBase = 160
	// DescriptorSize covers all that AMD's debuggers read.
	DescriptorSize = 256
)

// scratchSlots is the field of the tmpring word that counts the waves' places.
var scratchSlots = bitsOf(11, 0)

// Descriptor returns the address of the queue's amd_queue_t.
func (q *QueueEntry) Descriptor() wave.Address { return q.ReadIndexAddress - descriptorReadIndex }

// RingOf returns the ring that the queue's descriptor in memory names.
func (q *QueueEntry) RingOf(memory wave.Memory) (wave.Address, error) {
	ring, err := wave.ReadUint64(memory, q.Descriptor()+descriptorRing)
	return wave.Address(ring), err
}

// Scratch returns the wave's private memory in the global space: empty if it has none.
func (r *Record) Scratch() (wave.Range, error) {
	l, q := r.layout(), r.area.queue
	if l.hasScratch.of(r.word) == 0 {
		return wave.Range{}, nil
	}
	tmpring, err := wave.ReadUint32(q.memory, q.Descriptor+descriptorTmpring)
	if err != nil {
		return wave.Range{}, err
	}
	base, err := wave.ReadUint64(q.memory, q.Descriptor+descriptorScratchBase)
	if err != nil {
		return wave.Range{}, err
	}
	engines, slots := uint64(q.agent.entry.engines()), uint64(scratchSlots.of(tmpring))
	if l.slotsArePerWhole {
		slots /= engines
	}
	size := uint64(l.scratchUnits.of(tmpring)) * uint64(l.scratchUnit)
	engine := uint64(r.area.xcc)*engines + uint64(l.engine.of(r.word))
	start := base + (engine*slots+uint64(l.scratchSlot.of(r.word)))*size

	// The register is what the wave really uses. It differs when the dispatch runs
	// in the queue's second scratch area, whose size only the packet tells.
	if at := r.scratchRegisterAddress(); l.scratchRegister && at != 0 {
		actual, err := wave.ReadUint64(q.memory, at)
		if err != nil {
			return wave.Range{}, err
		}
		if d := r.wave.Dispatch; actual != start && d != nil {
			size = max(size, uint64(d.PrivateSegmentSize)*uint64(r.shape.lanes))
		}
		start = actual
	}
	return wave.RangeOf(wave.Address(start), size), nil
}

// Locate returns where a byte of an address space lies in global memory, and how
// many bytes from there on are contiguous. The generic space is resolved by the agent.
func (r *Record) Locate(space wave.Space, lane int, addr wave.Address) (wave.Range, error) {
	if space == wave.Generic {
		space, addr = r.area.queue.Agent.Resolve(addr)
	}
	region, err := r.region(space)
	if err != nil {
		return wave.Range{}, err
	}
	return r.locateIn(region, space, lane, addr)
}

func (r *Record) region(space wave.Space) (wave.Range, error) {
	switch space {
	case wave.Global:
		return wave.Range{End: ^wave.Address(0)}, nil
	case wave.Local:
		if r.leader == nil {
			return wave.Range{}, wave.ErrNotSaved
		}
		return r.LDS(), nil
	case wave.PrivateLane, wave.PrivateWave:
		return r.Scratch()
	}
	return wave.Range{}, fmt.Errorf("no address space is called %q", space)
}

func (r *Record) locateIn(region wave.Range, space wave.Space, lane int, addr wave.Address) (wave.Range, error) {
	if space != wave.PrivateLane {
		if uint64(addr) >= region.Size() {
			return wave.Range{}, wave.ErrUnmapped
		}
		return wave.Range{Start: region.Start + addr, End: region.End}, nil
	}
	// Lanes interleave word by word.
	lanes, inWord := wave.Address(r.shape.lanes), addr%4
	if r.layout().flatScratchIsGlobal && addr >= 1<<32 {
		const laneShift = 52
		global := addr%(1<<laneShift)/4*4*lanes + addr>>laneShift%lanes*4
		return wave.Range{Start: global + inWord, End: global + 4}, nil
	}
	if lane < 0 || lane >= int(lanes) {
		return wave.Range{}, fmt.Errorf("the wave has no lane %d", lane)
	}
	if uint64(addr) >= region.Size()/uint64(lanes) {
		return wave.Range{}, wave.ErrUnmapped
	}
	word := region.Start + (addr-inWord)*lanes + 4*wave.Address(lane)
	return wave.Range{Start: word + inWord, End: word + 4}, nil
}

// ReadAt implements wave.Source.
func (r *Record) ReadAt(p []byte, space wave.Space, lane int, addr wave.Address) (int, error) {
	if space == wave.Global {
		return r.memory().ReadAt(p, addr)
	}
	region, err := r.region(space)
	done := 0
	for err == nil && done < len(p) {
		var piece wave.Range
		if piece, err = r.locateIn(region, space, lane, addr+wave.Address(done)); err == nil {
			var n int
			n, err = r.memory().ReadAt(p[done:][:min(uint64(len(p)-done), piece.Size())], piece.Start)
			done += n
		}
	}
	if err == nil {
		return done, nil
	}
	// The error should name the caller's address, not where that is saved.
	if inner, ok := errors.AsType[*wave.MemoryError](err); ok {
		err = inner.Err
	}
	if errors.Is(err, wave.ErrUnmapped) && uint64(addr)+uint64(done) < r.spaceSize(region, space) {
		err = wave.ErrNotSaved
	}
	return done, &wave.MemoryError{Address: addr + wave.Address(done), Err: err}
}

func (r *Record) spaceSize(region wave.Range, space wave.Space) uint64 {
	if space == wave.PrivateLane {
		return region.Size() / uint64(r.shape.lanes)
	}
	return region.Size()
}
