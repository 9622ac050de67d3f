// Package link is the private protocol between "gpusim app" and the simulated
// driver. It stands in for the driver's many memory, queue and event ioctls,
// which no debugger sees. The runtime handshake, which one does, is the real ioctl.
package link

import (
	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/wave"
)

// Ioctl carries a [Request]. The real driver has no such number.
const Ioctl kfd.Request = 0xC0184BF0

// DeviceName starts the name of the file that stands in for /dev/kfd.
const DeviceName = "gpusim-kfd-"

// Args is the argument of [Ioctl]: where the request lies as JSON, and where the
// reply goes. The ioctl returns the reply's length.
type Args struct {
	Request, Reply         uint64
	RequestSize, ReplySize uint32
}

// Request has one field set.
type Request struct {
	Start        *Start        `json:",omitempty"`
	Map          *Mapping      `json:",omitempty"`
	Unmap        *wave.Range   `json:",omitempty"`
	CreateQueue  *Queue        `json:",omitempty"`
	DestroyQueue *wave.QueueID `json:",omitempty"`
	// Doorbell says that there are new packets.
	Doorbell bool `json:",omitempty"`
	// Continued reports a SIGCONT. The signal before it would have ended a sleep in the real driver.
	Continued bool `json:",omitempty"`
}

// Reply answers a Request.
type Reply struct {
	Agents []amdgpu.AgentEntry `json:",omitempty"`
	Queue  wave.QueueID
}

// Start is a program's first request. The reply lists its GPUs.
type Start struct {
	// EventFD is a pipe to which the driver writes each [Event] as a line of JSON.
	EventFD int
	// Agents, if any, replace the machine's GPUs for this process.
	Agents []amdgpu.AgentEntry
	// Hold keeps waves from executing until a debugger has attached and settled.
	Hold bool
}

// Mapping is memory that the GPUs can reach.
type Mapping struct {
	wave.Range
	// GPU is the owner of device memory, and 0 for host memory.
	GPU wave.AgentID
}

// Queue describes a new queue.
type Queue struct {
	Entry amdgpu.QueueEntry
	// Parking is the trap handler's loop, at which it points stopped waves.
	Parking wave.Address
	// Frozen is true for a queue from a dump. It keeps its id, and its waves never execute.
	Frozen bool
	// Raise is what a frozen queue's waves report, once.
	Raise kfd.Exceptions
}

// Event is news for the runtime. One with nothing set means that a signal has changed.
type Event struct {
	QueueError *QueueError      `json:",omitempty"`
	PageFault  *kfd.MemoryFault `json:",omitempty"`
	// Held says that waves are resident and wait for a debugger.
	Held bool `json:",omitempty"`
	// Failure is why the simulator cannot go on.
	Failure string `json:",omitempty"`
}

// QueueError is a queue's exceptions, as they reach the runtime.
type QueueError struct {
	Queue      wave.QueueID
	Exceptions kfd.Exceptions
}
