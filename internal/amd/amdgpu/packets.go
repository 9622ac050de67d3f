package amdgpu

import (
	"encoding/binary"
	"math"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/wave"
)

const (
	// PacketSize is the size of every AQL packet.
	PacketSize = 64
	// finishedShown is how many retired packets are looked at.
	finishedShown = 8
	// maxPendingPackets bounds the list of waiting packets, far above the runtime's largest ring.
	maxPendingPackets = 1 << 18
	// maxPackets bounds those of all queues. Past it, each queue still gets its first few, which are those that run.
	maxPackets, firstPackets = 1 << 19, 64

	signalValueOffset = 8
)

type packetType uint8

const (
	vendorPacket packetType = iota
	// invalidPacket is a slot not yet filled, or already retired. Retiring changes only the type.
	invalidPacket
	dispatchPacket
	barrierAndPacket
	barrierOrPacket packetType = 5
)

// The kinds of vendorPacket, in its byte 2.
const (
	barrierValueFormat     = 2
	extendedDispatchFormat = 3
)

type packet [PacketSize]byte

func (p *packet) kind() packetType { return packetType(p[0]) }

func (p *packet) u16(at int) uint32 { return uint32(binary.LittleEndian.Uint16(p[at:])) }

func (p *packet) u32(at int) uint32 { return binary.LittleEndian.Uint32(p[at:]) }

func (p *packet) address(at int) wave.Address {
	return wave.Address(binary.LittleEndian.Uint64(p[at:]))
}

// dispatch decodes a launch, or what is left of a retired one. It returns nil for any other packet.
func (p *packet) dispatch() *wave.Dispatch {
	d := &wave.Dispatch{
		WorkgroupSize:      wave.Dim3{p.u16(4), p.u16(6), p.u16(8)},
		Grid:               wave.Dim3{p.u32(12), p.u32(16), p.u32(20)},
		PrivateSegmentSize: p.u32(24), GroupSegmentSize: p.u32(28),
		KernelDescriptor: p.address(32), KernargAddress: p.address(40), CompletionSignal: p.address(56),
	}
	retired := p.kind() == invalidPacket
	switch {
	case p[2] == extendedDispatchFormat && (p.kind() == vendorPacket || retired && p[3] != 0):
		for axis, clusters := range [...]uint32{p.u32(12), p.u16(16), p.u16(18)} {
			d.Grid[axis] = uint32(min(uint64(clusters)*uint64(p[20+axis])*uint64(d.WorkgroupSize[axis]), math.MaxUint32))
		}
	case p.kind() != dispatchPacket && !retired:
		return nil
	}
	if retired && (d.KernelDescriptor == 0 || d.WorkgroupSize.Volume() == 0 || d.Grid.Volume() == 0) {
		return nil
	}
	return d
}

// signals returns those that a barrier packet waits for.
func (p *packet) signals() (handles []wave.Address, isBarrier bool) {
	count := 5
	switch {
	case p.kind() == vendorPacket && p[2] == barrierValueFormat:
		count = 1
	case p.kind() != barrierAndPacket && p.kind() != barrierOrPacket:
		return nil, false
	}
	for n := range count {
		if handle := p.address(8 + 8*n); handle != 0 {
			handles = append(handles, handle)
		}
	}
	return handles, true
}

func (q *queueState) slots() wave.PacketID { return wave.PacketID(q.entry.RingSize / PacketSize) }

// readPackets lists the queue's dispatches and barriers.
func (d *decoder) readPackets(q *queueState) {
	read, readErr := wave.ReadUint64(q.memory, q.entry.ReadIndexAddress)
	write, writeErr := wave.ReadUint64(q.memory, q.entry.WriteIndexAddress)
	if readErr != nil || writeErr != nil || q.slots() == 0 || write < read {
		d.lost(q, "have no readable packet indices, so their dispatches are unknown")
		return
	}
	first, end := wave.PacketID(read), wave.PacketID(write)
	q.ReadIndex, q.WriteIndex = wave.Known(first), wave.Known(end)
	// A writer takes its index first and then waits for room, so the ring can be overbooked.
	pending := min(end-first, q.slots())
	end = first + min(pending, maxPendingPackets)
	if room := wave.PacketID(max(maxPackets-d.packets, firstPackets)); end-first > room {
		d.lost(q, "have packets beyond the limit of "+terminal.Number(maxPackets)+", which are left out")
		end = first + room
	}
	d.packets += int(end - first)
	q.bySlot = make(map[uint32]*wave.Dispatch)

	unread := 0
	for id := first - min(first, finishedShown, q.slots()-pending); id < end; id++ {
		var p packet
		slot := uint32(id % q.slots())
		at := q.entry.Ring + wave.Address(slot)*PacketSize
		if _, err := q.memory.ReadAt(p[:], at); err != nil {
			if id >= first {
				unread++
			}
			continue
		}
		if dispatch := p.dispatch(); dispatch != nil {
			dispatch.Queue, dispatch.ID, dispatch.Packet, dispatch.State = q.Queue, id, at, wave.Finished
			dispatch.KernelEntry = d.kernelEntry(dispatch.KernelDescriptor)
			q.Dispatches = append(q.Dispatches, dispatch)
			if id >= first {
				q.bySlot[slot] = dispatch
				dispatch.State = pendingState(&p)
			}
		} else if handles, ok := p.signals(); ok && id >= first {
			q.Barriers = append(q.Barriers, readBarrier(q.memory, id, &p, handles))
		}
	}
	if unread > 0 {
		d.lost(q, "have packets that cannot be read, so some dispatches are unknown")
	}
}

// unpublished is the state of a slot that may still hold the last lap's packet.
// It is listed only if a wave turns out to belong to it.
const unpublished wave.DispatchState = ""

func pendingState(p *packet) wave.DispatchState {
	if p.kind() == invalidPacket {
		return unpublished
	}
	return wave.Waiting
}

func readBarrier(memory wave.Memory, id wave.PacketID, p *packet, handles []wave.Address) wave.Barrier {
	barrier := wave.Barrier{ID: id, Any: p.kind() == barrierOrPacket, CompletionSignal: p.address(56)}
	for _, handle := range handles {
		signal := wave.Signal{Handle: handle}
		// A value barrier compares with a number of its own, so the value alone would mislead.
		if value, err := wave.ReadUint64(memory, handle+signalValueOffset); err == nil && p.kind() != vendorPacket {
			signal.Value = wave.Known(int64(value))
		}
		barrier.Signals = append(barrier.Signals, signal)
	}
	return barrier
}

// settleDispatches decides how far those without waves have come, once the waves are known.
func (q *queueState) settleDispatches() {
	kept, laterRuns := q.Dispatches[:0], false
	for _, d := range slices.Backward(q.Dispatches) {
		switch {
		case d.State == wave.Running:
			laterRuns = true
		case d.State != wave.Waiting:
		case q.wavesUnaccounted:
			d.State = wave.InFlight
		case laterRuns: // packets start in order
			d.State = wave.Finished
		}
	}
	for _, d := range q.Dispatches {
		if d.State != unpublished {
			kept = append(kept, d)
		}
	}
	q.Dispatches = kept
}
