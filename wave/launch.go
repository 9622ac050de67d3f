package wave

// LaunchRecord is what a watcher saw the host do, as far as it bears on one snapshot. It holds no values.
type LaunchRecord struct {
	// Missing says why nothing was recorded.
	Missing  string   `json:"missing,omitempty"`
	Launches []Launch `json:"launches,omitempty"`
	// Pending has the first and last of the launches that the host had not yet waited
	// for, oldest first, and PendingCount counts them all.
	Pending      []LaunchCall `json:"pending,omitempty"`
	PendingCount int          `json:"pending_count,omitempty"`
	Stacks       []HostStack  `json:"stacks,omitempty"`
}

// StackID is a place in [LaunchRecord.Stacks], counted from 1. 0 is an unknown stack.
type StackID int

// Stack returns nil for an unknown stack.
func (r *LaunchRecord) Stack(id StackID) HostStack {
	if id < 1 || int(id) > len(r.Stacks) {
		return nil
	}
	return r.Stacks[id-1]
}

// Launch says where one of the snapshot's dispatches came from.
type Launch struct {
	Agent AgentID `json:"gpu"`
	Queue QueueID `json:"queue"`
	// Packet is unknown for the kernel of a queue's orphan, if that has no dispatch.
	Packet Optional[PacketID] `json:"packet,omitzero"`
	// Calls has the call that made it. If the record cannot tell, it has those that may have, oldest first.
	Calls []LaunchCall `json:"calls"`
	// Doubt says why a single call may not be the one.
	Doubt string `json:"doubt,omitempty"`
	// Buffers are those that its arguments or the faulting pages lay in, as they were at the launch.
	Buffers []Buffer `json:"buffers,omitempty"`
}

// LaunchCall is a call that launched a kernel, or replayed a graph.
type LaunchCall struct {
	// Kernel is a symbol, if known.
	Kernel string  `json:"kernel,omitempty"`
	Thread int     `json:"thread"`
	Stream Address `json:"stream"`
	Stack  StackID `json:"stack,omitempty"`
	// Replay says that the call replayed a graph, into which Capture had put the kernel.
	Replay  bool    `json:"replay,omitempty"`
	Capture StackID `json:"capture,omitempty"`
	// Backward is the call, on another thread, of the backward pass that this one is a part of.
	Backward StackID `json:"backward,omitempty"`
}

// BufferSource says who handed out a buffer.
type BufferSource string

// The sources of buffers.
const (
	DriverBuffer BufferSource = "driver"
	// PoolBuffer is a block of a framework's caching allocator. Its size is rounded up.
	PoolBuffer   BufferSource = "pool"
	PinnedBuffer BufferSource = "pinned"
)

// Buffer is one allocation.
type Buffer struct {
	Range
	Source    BufferSource `json:"source"`
	Allocated StackID      `json:"allocated,omitempty"`
	// Freed is known if it was freed before the launch, and Released if its memory had gone back to the driver too.
	Freed    Optional[StackID] `json:"freed,omitzero"`
	Released Optional[StackID] `json:"released,omitzero"`
}
