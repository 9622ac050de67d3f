// Package control runs one live GPU process under a debugger's orders: breakpoints,
// watchpoints, steps and changes of state. It prints nothing and parses no commands.
//
// The whole GPU side stops together: between two runs the queues stay suspended.
// The program's host threads run on, until they wait for the GPU.
package control

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// Debugger keeps breakpoints from one process to the next. It belongs to one goroutine at a time.
type Debugger struct {
	options     process.Options
	device      *kfd.Device
	precise     bool
	breakpoints []*breakpoint
	lastNumber  process.Number
	// debuggee is nil while there is no process.
	*debuggee
}

// debuggee is what lasts as long as a process does.
type debuggee struct {
	pid      procfs.PID
	launched bool
	tracer   *tracer.Tracer
	host     *host
	// hadRuntime is true once the ROCm runtime has been seen in it.
	hadRuntime bool
	// space is what an exec starts afresh.
	*space
}

type space struct {
	process *live.Process
	// table is that of the present suspension, or nil.
	table *symbols.Table
	// code has the symbols of the code objects as last listed, and objects those that have been searched.
	code    *symbols.Table
	objects map[objectKey]bool
	planted map[wave.Address]bool
	waves   map[wave.ID]*waveState
	// slots holds the copies of instructions that waves are executing.
	slots map[slotKey]wave.Range
	// faultShown is true once the exceptions that are owed have been reported.
	faultShown bool
	// passed has the exceptions that the user has passed on.
	passed kfd.Exceptions
	// ranPrecisely says that precise memory was on when the waves last ran.
	ranPrecisely bool
}

// New is a [process.Opener].
func New(options process.Options) (process.Debugger, error) {
	device, err := kfd.Open()
	if err != nil {
		return nil, err
	}
	if options.Symbols.Cache == nil {
		options.Symbols.Cache = symbols.NewCache(0)
	}
	return &Debugger{options: options, device: device}, nil
}

// PID implements [process.Debugger].
func (d *Debugger) PID() procfs.PID {
	if d.debuggee == nil {
		return 0
	}
	return d.pid
}

// Table implements [process.Debugger].
func (d *Debugger) Table() *symbols.Table {
	if d.debuggee == nil {
		return nil
	}
	return d.table
}

// Origin implements [process.Debugger].
func (d *Debugger) Origin() coredump.Origin {
	if d.debuggee == nil {
		return coredump.Origin{}
	}
	origin := d.process.Origin()
	origin.PreciseMemory = origin.PreciseMemory && d.ranPrecisely
	return origin
}

// Image implements [process.Debugger].
func (d *Debugger) Image() (*coredump.Image, symbols.Options, error) {
	if d.Table() == nil {
		return nil, symbols.Options{}, process.ErrNotRunning
	}
	image, err := d.process.Image()
	if err == nil {
		image.Origin.PreciseMemory = d.Origin().PreciseMemory
	}
	return image, d.symbolOptions(), err
}

// HostThreads implements [process.Debugger].
func (d *Debugger) HostThreads() (*wave.HostThreads, error) {
	if d.debuggee == nil {
		return nil, process.ErrNotRunning
	}
	return stacks.Read(d.pid, d.tracer)
}

func (d *Debugger) symbolOptions() symbols.Options {
	return source.SymbolsFor(d.pid, d.options.Symbols)
}

func (d *Debugger) begin(launched bool) {
	h := newHost(func(t *tracer.Tracer, pid procfs.PID, fresh bool) (*live.Process, error) {
		return live.Attach(t, d.device, pid, live.Options{Fresh: fresh, Warn: d.options.Warn, RuntimeChanged: d.runtimeChanged})
	})
	d.debuggee = &debuggee{launched: launched, tracer: h.tracer, host: h}
}

func (d *Debugger) enter(p *live.Process) error {
	if d.space != nil {
		_ = d.process.Detach() // its address space has gone, which leaves only the undo record
		d.process.Close()
	}
	d.pid = p.PID
	d.space = &space{process: p, objects: map[objectKey]bool{}, planted: map[wave.Address]bool{}, waves: map[wave.ID]*waveState{}, slots: map[slotKey]wave.Range{}}
	d.forgetAddresses()
	if d.hadRuntime = d.hadRuntime || p.RuntimeUp(); d.precise {
		return p.SetPreciseMemory(true)
	}
	return nil
}

// runtimeChanged runs while the runtime's thread waits, before it can load anything.
func (d *Debugger) runtimeChanged(_ *live.Process, up bool) {
	if d.hadRuntime = true; !up {
		// The loader drops its code without a word, and the next runtime may use the same addresses.
		clear(d.objects)
		clear(d.waves)
		d.forgetAddresses()
	}
	if err := errors.Join(d.plant(), d.hearOfLoads()); err != nil {
		d.options.Warn(fmt.Sprintf("breakpoints will not be set in code that is loaded from now on: %v", err))
	}
}

// Launch implements [process.Debugger].
func (d *Debugger) Launch(program process.Program) error {
	d.begin(true)
	// Its own group keeps the terminal's Ctrl-C from it.
	pid, err := d.tracer.Launch(tracer.Program{Argv: program.Argv, Env: program.Env, Dir: program.Dir, Scope: tracer.Tree, OwnGroup: true, Stdio: d.options.Stdio})
	if err != nil {
		d.end()
		return err
	}
	started := d.host.take().started
	if d.pid, err = pid, started.err; err == nil {
		err = d.enter(started.process)
	}
	if err != nil {
		return errors.Join(err, d.Kill())
	}
	return nil
}

// Attach implements [process.Debugger].
func (d *Debugger) Attach(pid procfs.PID) (process.Stop, error) {
	d.begin(false)
	p, err := d.host.seize(pid)
	if err == nil {
		err = d.enter(p)
	}
	if err == nil {
		err = d.halt()
	}
	if err != nil {
		return process.Stop{}, errors.Join(err, d.Detach())
	}
	stop, faulted := d.nextFault()
	if !faulted {
		stop = process.Stop{Cause: process.Interrupted}
	}
	return d.present(stop), nil
}

// Detach implements [process.Debugger].
func (d *Debugger) Detach() error {
	if d.debuggee == nil {
		return nil
	}
	var err error
	if d.host.stopHolding(); d.space != nil {
		err = errors.Join(d.dropWatches(), d.process.Detach())
		d.host.awaitLateTraps(d.pid)
	}
	if pid := d.pid; d.launched && !d.host.hasEnded() {
		defer func() { go unix.Wait4(int(pid), nil, 0, nil) }() //nolint:errcheck // It only keeps a zombie from staying.
	}
	d.end()
	return err
}

// Kill implements [process.Debugger].
func (d *Debugger) Kill() error {
	if d.debuggee == nil {
		return process.ErrNotRunning
	}
	// It may have ended long ago, at the prompt, and its id be another's by now.
	if !d.host.hasEnded() {
		if d.launched {
			_ = unix.Kill(-int(d.pid), unix.SIGKILL) // it may have left the group
		}
		if err := unix.Kill(int(d.pid), unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return os.NewSyscallError("kill", err)
		}
		<-d.host.ended
	}
	d.bury()
	return nil
}

// Close implements [process.Debugger].
func (d *Debugger) Close() error {
	if d.debuggee != nil && d.launched {
		return d.Kill()
	}
	return d.Detach()
}

// bury clears up after a process that has ended.
func (d *Debugger) bury() {
	if d.space != nil {
		_ = d.process.Detach() // only its undo record is left
	}
	d.end()
}

func (d *Debugger) end() {
	d.tracer.Close()
	if d.space != nil {
		d.process.Close()
	}
	d.debuggee = nil
	d.forgetAddresses()
}

// SetPreciseMemory makes waves wait for each access, in this process and later ones.
func (d *Debugger) SetPreciseMemory(on bool) error {
	if d.debuggee != nil {
		if err := d.process.SetPreciseMemory(on); err != nil {
			return err
		}
	}
	d.precise = on
	return nil
}

// PreciseMemory implements [process.Debugger].
func (d *Debugger) PreciseMemory() bool { return d.precise }
