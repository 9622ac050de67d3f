// Package live holds one running GPU process through AMD's driver: it attaches,
// takes the driver's events, suspends the queues, shows and edits the waves, and
// leaves the process as it found it.
//
// It knows the driver's rules and nothing of what to do about a fault, of dump
// files or of symbols. A Process belongs to one goroutine at a time.
package live

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/undo"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// ErrGone means that the process has exited, or has replaced itself by exec.
var ErrGone = procfs.ErrGone

// ErrNoRuntime means that the process has not started the ROCm runtime, or has shut it down.
var ErrNoRuntime = source.ErrNoGPU

// Options says how to attach.
type Options struct {
	// Fresh says that the process is stopped at its fork or exec, so it has no past to look into.
	Fresh bool
	// Rescue treats the process as left behind by a killed debugger, even without an undo record.
	Rescue bool
	// PreciseMemory makes waves wait for each access, where the GPUs can.
	PreciseMemory bool
	Math          MathTraps
	// RuntimeChanged is called from Poll when the runtime has started or shut down, while
	// its thread still waits: before it has a queue or a code object. It may be nil.
	RuntimeChanged func(p *Process, up bool)
	// Warn is told of what went wrong without stopping the work. It may be nil.
	Warn func(message string)
}

// Process is one address space of a process with GPU debugging on.
type Process struct {
	PID procfs.PID
	// Driver makes calls that need no bookkeeping here, such as those for watchpoints.
	Driver kfd.Target

	options Options
	memory  *procfs.Memory
	// gone is set on the tracer's thread, so that no call reaches the pid's next address space.
	gone atomic.Bool

	// events is the pipe that the driver writes to, and eventsIn its end.
	events   *os.File
	eventsIn int
	ready    chan struct{}
	// lastTrap is when the driver last told of a wave's trap.
	lastTrap time.Time

	runtime amdgpu.RuntimeInfo
	agents  []amdgpu.AgentEntry
	precise bool
	// trapsMath is true while new waves start with the arithmetic traps of the options.
	trapsMath bool
	// stranded says that a thread may be waiting for an earlier debugger's acknowledgement.
	stranded bool
	// faultPages holds the pages that the driver has named, by GPU.
	faultPages map[wave.AgentID]wave.Address

	record undo.Record
	// recorded says that the record is on disk; inherited, that it names another debugger's doings.
	recorded, inherited bool
	repairs             Repairs

	queues     queueList
	suspension *suspension
	waves      waveNumbers
}

// Attach turns GPU debugging on for a process that t traces. It is quick enough for a
// tracer's hook. Call [Process.Poll] whenever [Process.Ready] says so, and at last Detach.
func Attach(t *tracer.Tracer, device *kfd.Device, pid procfs.PID, options Options) (*Process, error) {
	p := &Process{PID: pid, options: options, ready: make(chan struct{}, 1), faultPages: map[wave.AgentID]wave.Address{}}
	p.Driver = kfd.Target{Device: device, PID: int(pid), OnTracer: func(call func() error) error {
		return t.Do(func() error { return p.whileThere(call) })
	}}
	var err error
	if p.record.Process, err = pid.Identity(); err != nil {
		return nil, err
	}
	if p.memory, err = pid.OpenMemory(); err != nil {
		return nil, err
	}
	if err = p.openEvents(); err == nil {
		err = p.enable()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.hint()
	return p, nil
}

func (p *Process) whileThere(call func() error) error {
	if p.gone.Load() {
		return ErrGone
	}
	err := call()
	if errors.Is(err, unix.ESRCH) || err != nil && !errors.Is(err, unix.EAGAIN) && !p.memory.Alive() {
		return ErrGone
	}
	return err
}

func (p *Process) enable() (err error) {
	if !p.options.Fresh {
		if err := p.lookIntoPast(); err != nil {
			return err
		}
	}
	// Subscribing later would leave a gap in which an llvm.debugtrap reaches the runtime, and kills.
	p.runtime, err = p.Driver.Enable(subscribed, p.eventsIn)
	if errors.Is(err, unix.EALREADY) && p.inherited {
		// The killed debugger is still being torn down, and our try has displaced it as the one to clean up.
		if err = p.Driver.Disable(); err == nil {
			p.runtime, err = p.Driver.Enable(subscribed, p.eventsIn)
		}
	}
	if err != nil {
		return enableRefusal(p.PID, err)
	}
	if p.runtime.State == amdgpu.RuntimeDown {
		err = p.listAgents()
	} else {
		p.waves.unclaimed = true
		err = p.runtimeStarted()
	}
	if err != nil {
		_ = errors.Join(p.drain(), p.Forward(), p.disable()) // The refusal is what the user needs to hear.
	}
	return err
}

func (p *Process) listAgents() (err error) {
	if p.agents, err = p.Driver.Agents(0); err != nil {
		return err
	}
	return checkAgents(p.agents)
}

// lookIntoPast finds what earlier debuggers have left in the process.
func (p *Process) lookIntoPast() error {
	if err := checkNoDebugAgent(p.PID); err != nil {
		return err
	}
	record, err := undo.Load(p.record.Process)
	switch {
	case err != nil && p.options.Rescue:
		return err
	case err != nil:
		p.warn("%v", err)
	case record != nil:
		p.record, p.recorded = *record, true
	}
	p.inherited = p.recorded || p.options.Rescue
	p.stranded = p.hasStrandedThread()
	return nil
}

func (p *Process) warn(format string, args ...any) {
	if p.options.Warn != nil {
		p.options.Warn(fmt.Sprintf(format, args...))
	}
}

// Alive reports whether the address space that was attached to still exists. Any goroutine may ask.
func (p *Process) Alive() bool { return !p.gone.Load() && p.memory.Alive() }

// MarkGone says that the process has exited or exec'd. Call it from the tracer's hook.
func (p *Process) MarkGone() {
	p.gone.Store(true)
	p.hint()
}

// RuntimeUp reports whether the ROCm runtime is running in the process.
func (p *Process) RuntimeUp() bool { return p.runtime.State == amdgpu.RuntimeUp }

// RDebug returns the address of the runtime's list of code objects, or 0 while it is down.
func (p *Process) RDebug() wave.Address { return p.runtime.RDebug }

// Agents lists the GPUs that the process may use.
func (p *Process) Agents() []amdgpu.AgentEntry { return p.agents }

// Close frees the Process after [Process.Detach]. Until then a [Process.Copy] can still read memory.
func (p *Process) Close() {
	p.gone.Store(true)
	p.endSuspension()
	if p.events != nil {
		_ = unix.Close(p.eventsIn)
		_ = p.events.Close()
	}
	_ = p.memory.Close()
}

// saveRecord must come before each change that the record names.
func (p *Process) saveRecord() (err error) {
	if p.record.Debugger, err = procfs.Self().Identity(); err != nil {
		return err
	}
	if err = p.record.Save(); err == nil {
		p.recorded = true
	}
	return err
}
