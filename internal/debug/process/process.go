// Package process is the seam between a debugging session and a vendor's control of a live
// process: breakpoints, runs and stops as values. It knows no driver.
package process

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/wave"
)

// ErrNotRunning is the answer to what needs a process while there is none.
var ErrNotRunning = errors.New("the program is not being run")

// Debugger runs one process after another, and keeps the breakpoints between them.
// It belongs to one goroutine at a time. The whole GPU side stops together.
type Debugger interface {
	// Launch starts a program. Its GPU work does not start before Continue.
	Launch(Program) error
	// Attach takes a running process, and stops its GPU work.
	Attach(procfs.PID) (Stop, error)
	// Detach takes back all changes and lets the process go on. A fault that it has had is passed on.
	Detach() error
	// Kill ends the process, and if it was launched, its process group.
	Kill() error
	// Close kills a program that was launched, and detaches from any other.
	Close() error

	// PID is 0 while there is no process.
	PID() procfs.PID
	// Table returns the stopped process's snapshot with its symbols, or nil.
	Table() *symbols.Table
	// Origin returns what is known of the process and its fault beyond the waves.
	Origin() coredump.Origin
	// Image returns the stopped process in the raw, and where to find its files.
	Image() (*coredump.Image, symbols.Options, error)
	// HostThreads reads the CPU's threads as they are now: they run on while the GPU is stopped.
	HostThreads() (*wave.HostThreads, error)
	// Write carries out an assignment. The wave may be nil for global memory.
	Write(*wave.Wave, []eval.Write) error
	SetPreciseMemory(on bool) error
	PreciseMemory() bool

	// Breakpoints lists the breakpoints and watchpoints. After changing one, call Update.
	Breakpoints() []*Breakpoint
	// Add numbers a breakpoint and sets it in the code that is loaded, and in all that is loaded later.
	Add(*Breakpoint) error
	Delete(*Breakpoint) error
	Update() error

	// Continue runs until a wave stops, the program ends, or the context does.
	// After a fault it passes that on, which as a rule ends the program.
	Continue(context.Context) (Stop, error)
	// Step moves one wave by a stride, count times.
	Step(ctx context.Context, id wave.ID, stride Stride, count int) (Stop, error)
	// Finish runs a wave until a frame of a lane's stack has returned.
	Finish(ctx context.Context, id wave.ID, lane, frame int) (Stop, error)
	// RunTo runs a wave until it reaches a destination, or the real function of that frame returns.
	RunTo(context.Context, wave.ID, Destination) (Stop, error)
}

// Program is what to launch. Env is nil for our own environment, and Dir empty for our own folder.
type Program struct {
	Argv, Env []string
	Dir       string
}

// Setenv sets a variable of the program's environment, or takes it out if the value is unknown.
func (p *Program) Setenv(name string, value wave.Optional[string]) {
	if p.Env == nil {
		p.Env = os.Environ()
	}
	p.Env = slices.DeleteFunc(p.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if value.Known {
		p.Env = append(p.Env, name+"="+value.Value)
	}
}

// Stride is how far one step goes.
type Stride struct {
	// Line steps to another source line, and not by one instruction. Over steps over calls.
	Line, Over bool
	// Onward steps over lines, and does not stop at one that a loop goes back to.
	Onward bool
	// Skip, if set, names the functions that a step by lines does not enter.
	Skip func(symbols.Place) bool
}

// Destination is where one wave is to run to.
type Destination struct {
	Location Location
	// Lane and Frame choose the frame whose return ends the run too.
	Lane, Frame int
	// AnyFrame counts an arrival in the functions that the frame calls.
	AnyFrame bool
}

// Options says where symbols are, and where a launched program reads and writes.
type Options struct {
	Symbols symbols.Options
	// Stdio replaces the standard input, output and error where it is not nil.
	Stdio [3]*os.File
	// Warn is told of what went wrong without stopping the work.
	Warn func(message string)
}

// Opener returns a vendor's debugger without a process. It fails where there is no driver to debug with.
type Opener func(Options) (Debugger, error)
