package wave

// ThreadID is Linux's number for a thread of the host.
type ThreadID int

// ThreadState is what Linux says that a thread does. A core file does not record it.
type ThreadState string

// The states.
const (
	ThreadRunning  ThreadState = "running"
	ThreadSleeping ThreadState = "sleeping"
	// ThreadBlocked is a sleep that no signal ends, as in a driver or on a file server.
	ThreadBlocked ThreadState = "blocked"
	ThreadStopped ThreadState = "stopped"
)

// HostThreads is what a process's CPU threads were doing. It holds names and lines, and no values.
type HostThreads struct {
	// Threads has the main thread first.
	Threads []HostThread `json:"threads"`
	// Stacks lists each once, as the threads of a pool share one.
	Stacks []HostStack `json:"stacks"`
	// Python is the interpreter's version, and Parent the parent's process id.
	Python   string        `json:"python,omitempty"`
	Parent   Optional[int] `json:"parent,omitzero"`
	Warnings []string      `json:"warnings,omitempty"`
}

// HostThread is one of them.
type HostThread struct {
	ID       ThreadID    `json:"id"`
	Name     string      `json:"name,omitempty"`
	State    ThreadState `json:"state,omitempty"`
	HoldsGIL bool        `json:"holds_gil,omitempty"`
	// Stack is an index into Stacks, and Truncated says why that lacks native frames.
	Stack     int    `json:"stack"`
	Truncated string `json:"truncated,omitempty"`
}

// StackOf returns a thread's frames.
func (h *HostThreads) StackOf(t HostThread) HostStack {
	if t.Stack < 0 || t.Stack >= len(h.Stacks) {
		return nil
	}
	return h.Stacks[t.Stack]
}
