//go:build linux

package app

import (
	"fmt"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/sim/codeobject"
	"gpudbg/internal/sim/gpu"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

const (
	ringPackets = 64
	// debuggerMemory follows the save areas. Displaced instructions execute there.
	debuggerMemory = 32 << 10
	// dynamicStack is what a lane gets on top of a stack whose size the compiler cannot know.
	dynamicStack = 1024
)

type queue struct {
	id                       wave.QueueID
	ring, descriptor, signal wave.Address
	written                  uint64
}

func (p *program) createQueue() {
	q := &queue{ring: p.allocate(ringPackets*link.PacketSize, pinned), signal: p.allocate(64, pinned)}
	empty := make([]link.Packet, ringPackets)
	for i := range empty {
		empty[i].Header = link.InvalidPacket
	}
	p.writeBytes(q.ring, encode(empty))
	q.descriptor = p.store(encode(link.QueueDescriptor{
		Features: 1, Ring: q.ring, Packets: ringPackets, ReadIndexOffset: link.ReadIndexOffset,
		LocalApertureHigh: uint32(p.agent.LDSBase >> 32), PrivateApertureHigh: uint32(p.agent.ScratchBase >> 32),
	}), pinned)

	xccs := p.agent.XCCCount
	saveArea := p.allocate(uint64(xccs)*gpu.SaveAreaSize+debuggerMemory, pinned)
	for xcc := range xccs {
		header := link.SaveAreaHeader{DebuggerOffset: (xccs - xcc) * gpu.SaveAreaSize, DebuggerSize: debuggerMemory}
		p.writeBytes(saveArea+wave.Address(xcc)*gpu.SaveAreaSize, encode(header))
	}
	q.id = p.call(link.Request{CreateQueue: &link.Queue{Parking: p.parking, Entry: amdgpu.QueueEntry{
		Ring: q.ring, RingSize: ringPackets * link.PacketSize, Type: amdgpu.QueueAQL, GPUID: p.agent.GPUID,
		WriteIndexAddress: q.descriptor + link.WriteIndexOffset, ReadIndexAddress: q.descriptor + link.ReadIndexOffset,
		SaveArea: saveArea, SaveAreaSize: gpu.SaveAreaSize,
	}}}).Queue
	p.queue = q
	p.queueRing.Store(uint64(q.ring))
}

func (p *program) destroyQueue() { p.call(link.Request{DestroyQueue: &p.queue.id}) }

// Shape is the size of a launch, in work-items.
type Shape struct {
	Grid, Workgroup wave.Dim3
	// DynamicLDS is added to the kernel's own bytes of LDS.
	DynamicLDS uint32
}

func (s Shape) dimensions() uint16 {
	for axis := 2; axis > 0; axis-- {
		if s.Grid[axis] > 1 {
			return uint16(axis + 1)
		}
	}
	return 1
}

// kernel is a kernel that has been loaded.
type kernel struct {
	*codeobject.Kernel
	descriptor wave.Address
}

// launch runs a kernel and waits for it. values has the bytes of each of its arguments.
func (p *program) launch(k kernel, shape Shape, values ...[]byte) {
	if p.err != nil {
		return
	}
	q := p.queue
	packet := link.Packet{
		Dimensions: shape.dimensions(), Grid: shape.Grid, KernelDescriptor: k.descriptor, CompletionSignal: q.signal,
		PrivateSegmentSize: k.PrivateSegmentSize, GroupSegmentSize: k.GroupSegmentSize + shape.DynamicLDS,
	}
	for axis, size := range shape.Workgroup {
		packet.WorkgroupSize[axis] = uint16(size)
	}
	if k.DynamicStack {
		packet.PrivateSegmentSize += dynamicStack
	}
	// HIP keeps arguments in device memory on MI300, and in host memory before it.
	where := pinned
	if p.family.MI300 {
		where = onDevice
	}
	packet.Kernarg = p.store(p.kernargs(k, shape, values), where)
	p.provideScratch(packet.PrivateSegmentSize, k.Lanes, shape)

	const userSignal, barrierAndFences = 1, 0x1500
	p.writeBytes(q.signal, encode([]int64{userSignal, 1}))
	packet.Header = link.DispatchPacket | barrierAndFences
	p.writeBytes(q.ring+wave.Address(q.written%ringPackets*link.PacketSize), encode(packet))
	q.written++
	p.writeBytes(q.descriptor+link.WriteIndexOffset, encode(q.written))
	p.call(link.Request{Doorbell: true})
	if p.err == nil {
		p.check(<-p.signalled)
	}
	if value := load[int64](p, q.signal+link.SignalValueOffset, 1)[0]; value != 0 {
		p.check(fmt.Errorf("the kernel has finished, but its completion signal is %d", value))
	}
}

// kernargs lays out the kernel's arguments, and those that the runtime adds.
func (p *program) kernargs(k kernel, shape Shape, values [][]byte) []byte {
	hidden := map[string]uint64{
		"hidden_grid_dims": uint64(shape.dimensions()), "hidden_dynamic_lds_size": uint64(shape.DynamicLDS),
		"hidden_shared_base": uint64(p.agent.LDSBase >> 32), "hidden_private_base": uint64(p.agent.ScratchBase >> 32),
		"hidden_queue_ptr": uint64(p.queue.descriptor), "hidden_hostcall_buffer": noServices, "hidden_heap_v1": noServices,
	}
	for axis, name := range []string{"x", "y", "z"} {
		grid, size := uint64(shape.Grid[axis]), uint64(shape.Workgroup[axis])
		hidden["hidden_block_count_"+name], hidden["hidden_group_size_"+name], hidden["hidden_remainder_"+name] = grid/size, size, grid%size
	}
	segment := make([]byte, k.KernargSize)
	for _, arg := range k.Args {
		value := encode(hidden[arg.Kind])
		if !arg.Hidden() {
			value, values = values[0], values[1:]
		}
		copy(segment[arg.Offset:][:arg.Size], value)
	}
	return segment
}

// provideScratch gives the queue private memory for as many waves as the dispatch can have at once.
func (p *program) provideScratch(laneSize, waveLanes uint32, shape Shape) {
	// A wave's offset has 32 bits, and 1,024 waves can be resident.
	const largestLane = 1 << 32 / (1024 * 64)
	if laneSize == 0 {
		return
	}
	if laneSize >= largestLane {
		p.check(fmt.Errorf("the kernel needs %d bytes of scratch for each lane, and the simulator has at most %d", laneSize, largestLane-1))
	}
	groups := uint64(1)
	for axis, size := range shape.Workgroup {
		groups = min(groups*(roundUp(uint64(shape.Grid[axis]), uint64(size))/uint64(size)), 1<<20)
	}
	engines, xccs := uint64(gpu.Engines(p.agent)), uint64(p.agent.XCCCount)
	groupsPerEngine := roundUp(groups, engines*xccs) / (engines * xccs)
	slots := min(groupsPerEngine*roundUp(shape.Workgroup.Volume(), uint64(waveLanes))/uint64(waveLanes), gpu.SlotsPerEngine)
	unit, spread := p.family.ScratchUnits()
	waveSize := roundUp(laneSize*waveLanes, uint32(unit))

	scratch := link.Scratch{
		Tmpring:    uint32(slots)*uint32(spread) | waveSize/uint32(unit)<<link.TmpringSizeShift,
		SizePerXCC: slots * engines * uint64(waveSize), LaneSize: waveSize / waveLanes,
	}
	scratch.Base = p.allocate(scratch.SizePerXCC*xccs, onDevice)
	// The descriptor interleaves the 32-bit words of a wave's lanes.
	const swizzled, format = 1 << 31, 0x00ea4fac
	scratch.Resource = [4]uint32{uint32(scratch.Base), uint32(scratch.Base>>32) | swizzled, uint32(scratch.SizePerXCC), format}
	p.writeBytes(p.queue.descriptor+link.ScratchOffset, encode(scratch))
}
