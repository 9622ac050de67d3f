// Package listen is what gpudbg does with a live process without a person at a prompt:
// it waits for faults and hangs in a whole job and dumps them, and takes snapshots and samples.
//
// It decides when to look and what to write. It knows a driver only as a [source.Driver].
package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/recorder"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
)

// dumpSlots is how many dumps are made at once. The other processes wait their turn in
// order, with their events left in the driver, so a slow disk costs time and not memory.
const dumpSlots = 2

// Options says what a listener does.
type Options struct {
	// Drivers are those of the machine's GPUs. A process has a worker for each.
	Drivers []source.Driver
	// Dir takes the dumps. If it is empty, faults are only forwarded.
	Dir  string
	Dump shrink.Options
	// Scope says whether workers are followed.
	Scope tracer.Scope
	// HangAfter, unless 0, is how long a queue with work may stand still before it is dumped.
	HangAfter time.Duration
	// ExplainJob, if set, prints the verdict on a folder of all the processes of a job that hangs.
	ExplainJob func(dir string, out io.Writer)
	// EndJob allows the dump of a hang that the job does not survive.
	EndJob bool
	// NoRecord turns the record of launches and buffers off.
	NoRecord bool
	// JSON prints each verdict as one line of JSON.
	JSON bool
	// Stdout takes the verdicts, and Stderr all else.
	Stdout, Stderr io.Writer
}

// listener holds a process and those that it starts.
type listener struct {
	options Options
	tracer  *tracer.Tracer
	slots   chan struct{}
	relay   relay
	// exited receives how the root ended.
	exited chan unix.WaitStatus
	// leaving is closed when the workers are to detach.
	leaving chan struct{}
	working sync.WaitGroup
	// ending is done once the dump of a hang is ending the job.
	ending context.Context
	end    func()
	job    jobWatch
	// printing keeps one verdict's lines together.
	printing sync.Mutex

	// recorder is nil for a job that we did not launch, and unrecorded says why a process has no record.
	recorder   *recorder.Recorder
	unrecorded string
	// untold is set by a fault that its program was not seen to be told of.
	untold atomic.Bool

	// These belong to the tracer's thread.
	root    procfs.PID
	workers map[procfs.PID][]*worker
	// refusal is why the program that was launched cannot be watched.
	refusal error
}

func newListener(options Options) *listener {
	l := &listener{
		options: options, slots: make(chan struct{}, dumpSlots),
		exited: make(chan unix.WaitStatus, 1), leaving: make(chan struct{}), workers: map[procfs.PID][]*worker{},
	}
	l.unrecorded = "the process was not started by `gpudbg watch`"
	l.ending, l.end = context.WithCancel(context.Background())
	l.tracer = tracer.New(tracer.Hooks{Started: l.started, Exited: l.ended, Signalled: l.signalled})
	return l
}

// launch starts the job. If its GPUs cannot be debugged, it never runs.
func (l *listener) launch(argv []string) (procfs.PID, error) {
	env := l.startRecorder(os.Environ())
	for _, driver := range l.options.Drivers {
		var err error
		if env, err = driver.Environment(env, func(message string) { l.warn("%s", message) }); err != nil {
			return 0, err
		}
	}
	pid, err := l.tracer.Launch(tracer.Program{Argv: argv, Env: env, Scope: l.options.Scope})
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
	return l.attach(pid, false, nil)
}

// attach fails only if every driver refuses: an integrated GPU is often another vendor's than the job's.
func (l *listener) attach(pid procfs.PID, fresh bool, record *recorder.Record) error {
	var errs []error
	for _, driver := range l.options.Drivers {
		process, err := driver.Attach(l.tracer, pid, fresh, func(message string) { l.warn("process %d: %s", pid, message) })
		if errs = append(errs, err); err == nil {
			w := newWorker(l, pid, process, record)
			w.seized = !fresh
			l.workers[pid] = append(l.workers[pid], w)
			l.working.Go(w.run)
		}
	}
	if workers := l.workers[pid]; record != nil {
		l.working.Go(func() { closeRecord(record, workers) })
	}
	if len(l.workers[pid]) > 0 {
		return nil
	}
	return errors.Join(errs...)
}

// started attaches to every new address space. Only so is a worker held before its first kernel.
func (l *listener) started(start tracer.Start) {
	select {
	case <-l.leaving:
		return
	default:
	}
	if slices.ContainsFunc(l.workers[start.PID], func(w *worker) bool { return w.seized && w.process.Alive() }) {
		return // It was seized just after this exec.
	}
	l.forget(start.PID)
	first := l.root == 0
	if first {
		l.root = start.PID
	}
	if err := l.attach(start.PID, true, l.openRecord(start)); first && err != nil {
		l.refusal = err
		_ = unix.Kill(int(start.PID), unix.SIGKILL)
	} else {
		l.notWatching(start.PID, err)
	}
}

func (l *listener) ended(pid procfs.PID, status unix.WaitStatus) {
	for _, w := range l.workers[pid] {
		w.failed.Store(status != 0)
	}
	l.forget(pid)
	if pid == l.root && len(l.exited) == 0 {
		l.exited <- status
	}
}

func (l *listener) forget(pid procfs.PID) {
	for _, w := range l.workers[pid] {
		w.process.MarkGone()
		if w.record != nil {
			w.record.Unlink()
		}
	}
	delete(l.workers, pid)
}

func (l *listener) signalled(thread tracer.Thread, signal unix.Signal) (hold bool) {
	if thread.Process == l.root && relayed(signal) && l.tracer.Sender(thread.ID) != procfs.Self() {
		l.relay.sawDirect(signal)
	}
	return slices.ContainsFunc(l.workers[thread.Process], func(w *worker) bool { return w.holds(thread, signal) })
}

// workerOf returns the worker that holds the GPUs of a process. The listener's own
// pid, which is what the shell's $! gives, stands for the only process that uses one.
func (l *listener) workerOf(ctx context.Context, pid procfs.PID) (*worker, error) {
	var all, busy []*worker
	_ = l.tracer.Do(func() error {
		if all = slices.Clone(l.workers[pid]); pid == procfs.Self() {
			all = slices.Concat(slices.Collect(maps.Values(l.workers))...)
		}
		return nil
	})
	var pids []int
	for _, w := range all {
		_ = w.do(ctx, func() error { // One that has gone is no candidate.
			if w.process.UsesGPU() {
				busy, pids = append(busy, w), append(pids, int(w.pid))
			}
			return nil
		})
	}
	switch {
	case len(busy) > 0 && slices.Min(pids) == slices.Max(pids):
		return busy[0], nil
	case len(busy) > 0:
		return nil, fmt.Errorf("process %d is a listener: name one of its workers: %s", pid, terminal.Ranges(pids))
	case pid == procfs.Self():
		return nil, fmt.Errorf("process %d is a listener, and nothing that it holds uses a GPU now", pid)
	case len(all) == 0:
		return nil, fmt.Errorf("the listener does not hold the GPUs of process %d", pid)
	}
	return all[0], nil // It says what is wrong, unless its runtime has started since.
}

// close lets the workers finish their dumps and detach, and leaves the job running.
func (l *listener) close() {
	_ = l.tracer.Do(func() error { close(l.leaving); return nil })
	l.working.Wait()
	l.tracer.Close()
	if l.recorder != nil && len(l.workers) > 0 {
		l.recorder.Leave()
	} else if l.recorder != nil {
		l.recorder.Close()
	}
}

func (l *listener) notWatching(pid procfs.PID, err error) {
	if err != nil && !errors.Is(err, procfs.ErrGone) {
		l.warn("process %d runs on unwatched: %v", pid, err)
	}
}

func (l *listener) warn(format string, args ...any) {
	cli.Warn(l.options.Stderr, "gpudbg: "+fmt.Sprintf(format, args...))
}

func (l *listener) say(format string, args ...any) {
	fmt.Fprintln(l.options.Stderr, "gpudbg:", terminal.Clean(fmt.Sprintf(format, args...)))
}
