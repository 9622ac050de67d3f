// Package listen is what gpudbg does with a live process without a person at a prompt:
// it waits for faults and hangs in a whole job and dumps them, takes snapshots and
// samples, and rescues a process from a killed debugger.
//
// It decides when to look and what to write. The driver's rules are package live's.
package listen

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
)

// dumpSlots is how many dumps are made at once. The other processes wait their turn in
// order, with their events left in the driver, so a slow disk costs time and not memory.
const dumpSlots = 2

// Options says what a listener does.
type Options struct {
	// Dir takes the dumps. If it is empty, faults are only forwarded.
	Dir  string
	Dump shrink.Options
	// Scope says whether workers are followed.
	Scope         tracer.Scope
	PreciseMemory bool
	// HangAfter, unless 0, is how long a queue with work may stand still before it is dumped.
	HangAfter time.Duration
	// JSON prints each verdict as one line of JSON.
	JSON bool
	// Stdout takes the verdicts, and Stderr all else.
	Stdout, Stderr io.Writer
}

// listener holds a process and those that it starts.
type listener struct {
	options Options
	device  *kfd.Device
	tracer  *tracer.Tracer
	slots   chan struct{}
	relay   relay
	// exited receives how the root ended.
	exited chan unix.WaitStatus
	// leaving is closed when the workers are to detach.
	leaving chan struct{}
	working sync.WaitGroup
	// printing keeps one verdict's lines together.
	printing sync.Mutex

	// These belong to the tracer's thread.
	root    procfs.PID
	workers map[procfs.PID]*worker
	// refusal is why the program that was launched cannot be watched.
	refusal error
}

func newListener(options Options) (*listener, error) {
	device, err := kfd.Open()
	if err != nil {
		return nil, err
	}
	l := &listener{
		options: options, device: device, slots: make(chan struct{}, dumpSlots),
		exited: make(chan unix.WaitStatus, 1), leaving: make(chan struct{}), workers: map[procfs.PID]*worker{},
	}
	l.tracer = tracer.New(tracer.Hooks{Started: l.started, Exited: l.ended, Signalled: l.signalled})
	return l, nil
}

// launch starts the job. If its GPUs cannot be debugged, it never runs.
func (l *listener) launch(argv []string) (procfs.PID, error) {
	pid, err := l.tracer.Launch(tracer.Program{Argv: argv, Scope: l.options.Scope})
	if err != nil {
		return 0, err
	}
	return pid, l.tracer.Do(func() error { return l.refusal })
}

// seize takes a running job. One step on the tracer's thread covers all of it, so that no report comes between.
func (l *listener) seize(root procfs.PID) error {
	return l.tracer.Do(func() error {
		l.root = root
		if err := l.take(root); err != nil || l.options.Scope == tracer.MainThread {
			return err
		}
		tried := map[procfs.PID]bool{procfs.Self(): true}
		// A process that is not seized yet may fork meanwhile.
		for found := true; found; {
			found = false
			for _, pid := range root.Descendants() {
				if tried[pid] {
					continue
				}
				tried[pid], found = true, true
				err := l.take(pid)
				if traced, ok := errors.AsType[*tracer.TracedError](err); !ok || traced.By != procfs.Self() {
					l.notWatching(pid, err)
				}
			}
		}
		return nil
	})
}

func (l *listener) take(pid procfs.PID) error {
	if err := l.tracer.Seize(pid, l.options.Scope); err != nil {
		return err
	}
	return l.attach(pid, false)
}

func (l *listener) attach(pid procfs.PID, fresh bool) error {
	process, err := live.Attach(l.tracer, l.device, pid, live.Options{
		Fresh: fresh, PreciseMemory: l.options.PreciseMemory,
		Warn: func(message string) { l.warn("process %d: %s", pid, message) },
	})
	if err != nil {
		return err
	}
	w := newWorker(l, process)
	l.workers[pid] = w
	l.working.Go(w.run)
	return nil
}

// started attaches to every new address space. Only so is a worker held before its first kernel.
func (l *listener) started(start tracer.Start) {
	select {
	case <-l.leaving:
		return
	default:
	}
	if w := l.workers[start.PID]; w != nil && w.process.Alive() {
		return // It was seized just after this exec.
	}
	l.forget(start.PID)
	first := l.root == 0
	if first {
		l.root = start.PID
	}
	if err := l.attach(start.PID, true); first && err != nil {
		l.refusal = err
		_ = unix.Kill(int(start.PID), unix.SIGKILL)
	} else {
		l.notWatching(start.PID, err)
	}
}

func (l *listener) ended(pid procfs.PID, status unix.WaitStatus) {
	l.forget(pid)
	if pid == l.root && len(l.exited) == 0 {
		l.exited <- status
	}
}

func (l *listener) forget(pid procfs.PID) {
	if w := l.workers[pid]; w != nil {
		w.process.MarkGone()
		delete(l.workers, pid)
	}
}

func (l *listener) signalled(thread tracer.Thread, signal unix.Signal) (hold bool) {
	if thread.Process == l.root && relayed(signal) && l.tracer.Sender(thread.ID) != procfs.Self() {
		l.relay.sawDirect(signal)
	}
	w := l.workers[thread.Process]
	return w != nil && w.shield.holds(thread, signal)
}

// workerOf returns the worker of a process, or an error that says that there is none.
func (l *listener) workerOf(pid procfs.PID) (w *worker, err error) {
	err = l.tracer.Do(func() error {
		if w = l.workers[pid]; w == nil {
			return fmt.Errorf("the listener does not hold the GPUs of process %d", pid)
		}
		return nil
	})
	return w, err
}

// close lets the workers finish their dumps and detach, and leaves the job running.
func (l *listener) close() {
	_ = l.tracer.Do(func() error { close(l.leaving); return nil })
	l.working.Wait()
	l.tracer.Close()
	_ = l.device.Close()
}

func (l *listener) notWatching(pid procfs.PID, err error) {
	if err != nil && !errors.Is(err, live.ErrGone) {
		l.warn("process %d runs on unwatched: %v", pid, err)
	}
}

func (l *listener) warn(format string, args ...any) {
	cli.Warn(l.options.Stderr, "gpudbg: "+fmt.Sprintf(format, args...))
}

func (l *listener) say(format string, args ...any) {
	fmt.Fprintln(l.options.Stderr, "gpudbg:", terminal.Clean(fmt.Sprintf(format, args...)))
}
