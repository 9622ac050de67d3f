package wave

// QueueID is the driver's number for a queue. 0 is a real queue.
type QueueID uint32

// PacketID counts the packets of a queue from its creation. It is not the slot in the ring.
type PacketID uint64

// QueueType says what a queue's packets are for.
type QueueType string

// The types of queue. Only compute queues have waves.
const (
	ComputeQueue QueueType = "compute"
	CopyQueue    QueueType = "copy"
	OtherQueue   QueueType = "other"
)

// Queue is a stream of work for one agent. A CUDA context counts as one queue.
type Queue struct {
	ID    QueueID
	Agent *Agent
	Type  QueueType
	// Ring holds the packets, and Descriptor is the runtime's record of the queue.
	// The memory map says whether each is in host or device memory.
	Ring       Range
	Descriptor Address
	// ReadIndex is the oldest packet not yet retired; WriteIndex is the next to be written.
	ReadIndex, WriteIndex Optional[PacketID]
	// Dispatches holds the last few that finished and all that have not, oldest first.
	Dispatches []*Dispatch
	// Barriers holds the barrier packets not yet retired, oldest first.
	Barriers []Barrier
	// Fault is what the driver or runtime recorded against the queue, if anything.
	Fault Fault
	// Orphan is a fault whose wave had ended by the time that the GPU stopped, or nil.
	Orphan *Stop
}

// DispatchState says how far a dispatch has come.
type DispatchState string

// The states of a dispatch.
const (
	// Finished means that the queue has retired the packet.
	Finished DispatchState = "finished"
	// Running means that a wave belongs to it.
	Running DispatchState = "running"
	// Waiting means that it is not retired and has no wave.
	Waiting DispatchState = "waiting"
	// InFlight means that it is not retired, and whether it has waves is unknown.
	InFlight DispatchState = "in_flight"
	// Refused means that the queue stopped at it, and never started it.
	Refused DispatchState = "refused"
)

// Dispatch is one launch of a kernel.
type Dispatch struct {
	Queue *Queue
	ID    PacketID
	State DispatchState
	// Grid and WorkgroupSize count work-items.
	Grid, WorkgroupSize Dim3
	// Workgroups is set where a launch counts whole workgroups. Grid is then cut
	// off at the largest uint32.
	Workgroups Dim3
	// KernelDescriptor tells the GPU how to start the kernel; 0 where there is none.
	KernelDescriptor Address
	KernelEntry      Optional[Address]
	// Packet is where the launch packet lies; 0 where there is none.
	Packet Address
	// KernargAddress is where the arguments lie in global memory. A source that
	// keeps them elsewhere gives their bytes in Kernargs.
	KernargAddress Address
	Kernargs       []byte
	// GroupSegmentSize is the Local bytes of a workgroup; PrivateSegmentSize those of a lane's stack.
	GroupSegmentSize, PrivateSegmentSize uint32
	CompletionSignal                     Address
}

// Barrier is a packet that holds up its queue until signals reach zero.
type Barrier struct {
	ID PacketID
	// Any is true if one signal is enough; otherwise all are needed.
	Any              bool
	Signals          []Signal
	CompletionSignal Address
}

// Signal is a counter through which queues and the host wait for each other.
type Signal struct {
	Handle Address
	Value  Optional[int64]
}
