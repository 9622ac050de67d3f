// Package source is what the listener asks of a GPU's driver: tell me when this process
// faults, how far its queues have come, and what it looks like now. Each vendor answers
// in a package of its own.
package source

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// ErrNoGPU means that a process has not started to use a driver's GPUs, or has stopped.
var ErrNoGPU = errors.New("no GPU runtime is running in it")

// Options says what the listener will want.
type Options struct {
	Level shrink.Level
	// Dir has room for large temporary files. If it is empty, the system's folder is used.
	Dir string
	// Hangs says that progress will be watched.
	Hangs bool
	// PreciseMemory makes waves wait for each access, where the GPUs can.
	PreciseMemory bool
	// TrapMath has the arithmetic errors that are to count as faults, in the kernels that match Kernels if that is not nil.
	TrapMath wave.StopReasons
	Kernels  *regexp.Regexp
}

// Warn is told of what went wrong without stopping the work.
type Warn func(message string)

// Driver is one vendor's driver, open.
type Driver interface {
	// Environment returns the environment in which to launch a job that would have had the given one.
	Environment(given []string, warn Warn) ([]string, error)
	// Attach is called on the tracer's thread, so it must be quick. A fresh process is stopped at its fork or exec.
	Attach(t *tracer.Tracer, pid procfs.PID, fresh bool, warn Warn) (Process, error)
	// Visit attaches to a running process that nobody traces.
	Visit(pid procfs.PID, warn Warn) (Process, error)
	// Users lists the processes that use the driver's GPUs, as far as that is known.
	Users() []procfs.PID
	Close()
}

// Process is one address space, as one driver sees it. Any goroutine may call the
// first two methods, and one at a time the others.
type Process interface {
	// Alive reports whether the address space still exists.
	Alive() bool
	// MarkGone says that the process has exited or exec'd.
	MarkGone()

	// Ready receives when Poll may have something to do.
	Ready() <-chan struct{}
	// Poll takes the driver's events without waiting. It fails with [procfs.ErrGone] in the end.
	Poll() (faulted bool, err error)
	// AwaitFault returns the process once all of the fault that Poll told of has arrived, and
	// a few words that name the fault. PassFault must follow, also after an error.
	AwaitFault() (moment *Moment, event string, err error)
	// PassFault lets the fault take the course that it would have taken unwatched.
	PassFault() error

	UsesGPU() bool
	// Progress reads how far the queues with work have come, which does not disturb them.
	Progress() ([]Progress, error)
	// Capture returns the process as it is now. It may stand still until Resume or Detach.
	Capture(level shrink.Level) (*Moment, error)
	Resume() error

	// Detach leaves the process as it would be unwatched. A Moment that is not held can be read until Close.
	Detach() error
	Close()
}

// Ender is a Process whose Capture lacks the waves, as its driver shows them only by ending its GPU work.
type Ender interface {
	// CaptureAndEnd returns a held Moment. It refuses, and does no harm, if none could come of it.
	// Otherwise it calls asked, once there is no way back.
	CaptureAndEnd(ctx context.Context, asked func()) (*Moment, error)
}

// Insider is the recorder's library, which sees what NVIDIA's driver does inside a process.
type Insider interface {
	Guarding() bool
	Dumped() bool
	Failure() (code int, profiled bool)
	Aborted() bool
	Refusal() (command, status uint32)
	AwaitsGPU() bool
	FaultPages() []wave.Address
	ReadPage(page wave.Address) []byte
	TellOfAssertion()
	EndLoan()
}

// Guarded is a Driver whose jobs need the recorder's library even if nothing is to be recorded.
type Guarded interface{ NeedsInsider() }

// Informed is a Process that has a use for an Insider. It is told of one before the process runs.
type Informed interface{ Inform(Insider) }

// Sampler is a Process whose waves can be looked at again and again.
type Sampler interface {
	// Sample takes the options and gives the profile as JSON, in which they travel to and
	// from a listener. between runs a call between two events, and resumes the process after it.
	Sample(ctx context.Context, options json.RawMessage, files symbols.Options, between func(call func() error) error) (json.RawMessage, error)
}

// Moment is a process at one moment, from which a dump can be made.
type Moment struct {
	*coredump.Dump
	// Held says that it can be read only until the process is let go on.
	Held bool
	// MayHide says that the driver may tell the program that all went well.
	MayHide bool
}

// QueueSerial tells apart the queues that have had the same id.
type QueueSerial uint64

// Progress is how far a queue that has work has come.
type Progress struct {
	Serial QueueSerial
	// Position changes when it gets on.
	Position uint64
	// Place completes "no progress on …".
	Place string
}
