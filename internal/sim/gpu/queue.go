package gpu

import (
	"fmt"
	"math/rand/v2"
	"time"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/interp"
	"gpudbg/internal/amd/isa"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/sim/link"
	"gpudbg/wave"
)

// Wiring connects a queue to the rest of the machine.
type Wiring struct {
	Agent      *amdgpu.AgentEntry
	Entry      amdgpu.QueueEntry
	Memory     *Memory
	Settings   *Settings
	Interrupts Interrupts
	Random     *rand.Rand
}

// computeQueue runs a queue's packets, one dispatch at a time.
type computeQueue struct {
	Wiring
	*Family
	parking  wave.Address
	dispatch *dispatch
	// stalled is set by a bad packet, or a store that faults after its wave, which the queue never gets past.
	stalled bool
	engines []engine
	groups  []*workgroup
	// nextGroup is where the next turn starts, and nextEngine where the next workgroup goes.
	nextGroup, nextEngine int
	// running is the wave whose instruction is executing.
	running *hardwareWave
	saved   []savedXCC
}

// clockPeriod is the nanoseconds in a tick of the GPU's 100 MHz clock.
const clockPeriod = 10

// NewQueue returns a queue that is on the hardware.
func NewQueue(wiring Wiring, spec *link.Queue) (Queue, error) {
	if spec.Frozen {
		return newFrozenQueue(wiring, spec.Raise), nil
	}
	family, runs := FamilyOf(wiring.Agent.Arch())
	if !runs {
		return nil, fmt.Errorf("a %s runs no kernels", wiring.Agent.Arch())
	}
	q := &computeQueue{Wiring: wiring, Family: family, parking: spec.Parking}
	for index := range Engines(q.Agent) {
		for xcc := range int(q.Agent.XCCCount) {
			q.engines = append(q.engines, engine{xcc: xcc, index: index})
		}
	}
	return q, nil
}

// instructionsPerTurn bounds how long a debugger's call waits for the GPU.
const instructionsPerTurn = 1000

func (q *computeQueue) Run() (Activity, error) {
	activity, err := q.work()
	if flushErr := q.Memory.flush(); err == nil {
		err = flushErr
	}
	return activity, err
}

func (q *computeQueue) work() (Activity, error) {
	if q.dispatch == nil && !q.fetch() {
		return Idle, nil
	}
	if err := q.launchWorkgroups(); err != nil {
		return Idle, err
	}
	if q.Settings.Held {
		return Held, nil
	}
	if len(q.groups) == 0 && !q.stalled {
		return Busy, q.retire()
	}
	return q.runWaves()
}

// fetch starts the next packet, if there is one and it is sound.
func (q *computeQueue) fetch() bool {
	descriptorAt := q.Entry.ReadIndexAddress - link.ReadIndexOffset
	if q.stalled || get[uint64](q.Memory, q.Entry.WriteIndexAddress) == get[uint64](q.Memory, q.Entry.ReadIndexAddress) {
		return false
	}
	descriptor := get[link.QueueDescriptor](q.Memory, descriptorAt)
	d := &dispatch{Family: q.Family, id: descriptor.ReadIndex, scratch: descriptor.Scratch}
	d.slot = uint32(d.id % uint64(q.Entry.RingSize/link.PacketSize))
	d.packetAt = q.Entry.Ring + wave.Address(d.slot)*link.PacketSize
	d.packet = get[link.Packet](q.Memory, d.packetAt)
	if bad := q.prepare(d, descriptorAt); bad != 0 {
		q.stalled = true
		q.Interrupts.Exception(bad, nil)
		return false
	}
	q.dispatch = d
	return true
}

// prepare works out what every wave of a dispatch starts with, or what is wrong with its packet.
func (q *computeQueue) prepare(d *dispatch, descriptorAt wave.Address) kfd.Exceptions {
	p := &d.packet
	size := wave.Dim3{uint32(p.WorkgroupSize[0]), uint32(p.WorkgroupSize[1]), uint32(p.WorkgroupSize[2])}
	d.launch = interp.Launch{
		Packet: wave.Known(d.packetAt), Queue: wave.Known(descriptorAt), Kernarg: wave.Known(p.Kernarg),
		DispatchID: wave.Known(d.id), Grid: p.Grid, WorkgroupSize: size,
		PrivateSegmentSize: wave.Known(p.PrivateSegmentSize),
		ScratchBase:        wave.Known(d.scratch.Base), ScratchResource: wave.Known(d.scratch.Resource),
		LocalBase: wave.Known(q.Agent.LDSBase), PrivateBase: wave.Known(q.Agent.ScratchBase),
	}
	_, unreadable := q.Memory.ReadAt(d.launch.Descriptor[:], p.KernelDescriptor)
	switch {
	case p.Header&0xff != link.DispatchPacket:
		return kfd.PacketUnsupported
	case p.Dimensions&3 == 0 || p.Grid.Volume() == 0:
		return kfd.PacketBadDimensions
	case p.GroupSegmentSize > q.MostLDS:
		return kfd.PacketBadGroupSegment
	case unreadable != nil:
		return kfd.PacketBadCode
	case size.Volume() == 0 || size.Volume() > MaxWorkgroupSize:
		return kfd.PacketBadWorkgroupSize
	}
	d.readDescriptor()
	target, err := isa.Lookup(q.Agent.Arch(), d.lanes)
	if err != nil || d.accumulationOffset > d.vectors {
		return kfd.PacketBadRegisters
	}
	d.machine = interp.New(target, q.Memory, (*waveMemory)(q))
	d.machine.Matrices, d.machine.Raise = true, q.raise
	d.machine.Clock = func() uint64 { return uint64(time.Now().UnixNano() / clockPeriod) }
	const preloadable = 256
	kernargs := make([]byte, preloadable)
	n, _ := q.Memory.ReadAt(kernargs, p.Kernarg)
	d.launch.Kernargs = kernargs[:n]
	return 0
}

// retire ends a dispatch whose waves are all gone.
func (q *computeQueue) retire() error {
	d := q.dispatch
	q.dispatch = nil
	put(q.Memory, d.packetAt, uint8(link.InvalidPacket))
	put(q.Memory, q.Entry.ReadIndexAddress, d.id+1)
	if signal := d.packet.CompletionSignal; signal != 0 {
		value := signal + link.SignalValueOffset
		put(q.Memory, value, get[int64](q.Memory, value)-1)
		q.Interrupts.Signal()
	}
	return q.Memory.flush()
}
