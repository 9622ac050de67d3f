package listen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/recorder"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/source"
)

// worker is the one goroutine that drives a process, so that its events are handled in order.
type worker struct {
	listener *listener
	pid      procfs.PID
	process  source.Process
	// seized says that the process was running already.
	seized bool
	// record may be nil.
	record *recorder.Record
	// calls come from snapshots and samples.
	calls chan func()
	// done is closed when it takes no more calls, and closed when it has let go of the process.
	done, closed chan struct{}
	shield       shield
	stalls       stallWatch
	// stalledFor is set while a hang is dumped.
	stalledFor time.Duration
	// faulted is set by the first fault, which alone is dumped: the others follow from it.
	faulted bool
	// mayHide says that the driver may keep that fault from the program.
	mayHide bool
	// awaitedDump belongs to the tracer's thread. Signals wait only once for a dump that may never come.
	awaitedDump bool
	// failed says that the process has ended badly.
	failed atomic.Bool
}

func newWorker(l *listener, pid procfs.PID, process source.Process, record *recorder.Record) *worker {
	if informed, ok := process.(source.Informed); ok && record != nil {
		informed.Inform(record)
	}
	return &worker{listener: l, pid: pid, process: process, record: record, calls: make(chan func()), done: make(chan struct{}), closed: make(chan struct{})}
}

func (w *worker) run() {
	defer close(w.closed)
	defer w.process.Close()
	defer close(w.done)
	w.listener.notWatching(w.pid, w.serve())
	if w.mayHide && !w.failed.Load() && !w.wasTold() {
		w.listener.untold.Store(true)
	}
	if err := w.process.Detach(); err != nil {
		w.listener.warn("cannot detach cleanly from process %d (%v): if it hangs, run `gpudbg rescue %[1]d`", w.pid, err)
	}
}

// wasTold reports whether the program was seen to get a kernel's error.
func (w *worker) wasTold() bool {
	if w.record == nil {
		return false
	}
	code, _ := w.record.Failure()
	return code != 0
}

func (w *worker) serve() error {
	var tick <-chan time.Time
	if limit := w.listener.options.HangAfter; limit > 0 {
		ticker := time.NewTicker(checkInterval(limit))
		defer ticker.Stop()
		tick = ticker.C
	}
	ending := w.listener.ending.Done()
	for err := w.handleEvents(); ; err = w.handleEvents() {
		if err != nil {
			return err
		}
		select {
		case <-w.listener.leaving:
			return w.handleEvents()
		case <-w.process.Ready():
		case call := <-w.calls:
			call()
		case <-ending:
			ending = nil
			w.dumpAndEnd("the GPU work at the job's hang")
		case <-tick:
			if err := w.checkProgress(); err != nil {
				return err
			}
		}
	}
}

// do runs a call between two events, and resumes the queues afterwards.
func (w *worker) do(ctx context.Context, call func() error) error {
	result := make(chan error, 1)
	select {
	case w.calls <- func() { result <- errors.Join(call(), w.process.Resume()) }:
		return <-result
	case <-w.done:
		return fmt.Errorf("process %d: %w", w.pid, procfs.ErrGone)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// handleEvents passes a fault on whatever becomes of its dump.
func (w *worker) handleEvents() error {
	if faulted, err := w.process.Poll(); !faulted {
		return err
	}
	l := w.listener
	w.shield.raise()
	defer w.shield.lower(l.tracer)
	moment, event, err := w.process.AwaitFault()
	if unlessNoGPU(err) != nil && !errors.Is(err, procfs.ErrGone) {
		l.warn("cannot dump process %d: %v", w.pid, err)
	} else if err == nil && !w.faulted && l.options.Dir != "" {
		w.faulted = true
		release, _ := l.takeSlot(context.Background())
		w.mayHide = moment.MayHide
		w.dump(moment, event, "")
		defer release()
	}
	return w.process.PassFault()
}

// unlessNoGPU drops the error that a runtime causes by shutting down just then.
func unlessNoGPU(err error) error {
	if errors.Is(err, source.ErrNoGPU) {
		return nil
	}
	return err
}

// longestCollection is how long a signal waits for a dump that the driver makes.
const longestCollection = 25 * time.Second

// holds reports whether a signal is put off until a dump is written.
func (w *worker) holds(thread tracer.Thread, signal unix.Signal) bool {
	t := w.listener.tracer
	dumping := w.record != nil && endsProcess(signal) && w.record.Dumping()
	if dumping && !w.awaitedDump {
		w.shield.raise()
	}
	if !w.shield.holds(thread, signal) {
		return false
	}
	if _, driverDumps := w.process.(source.Ender); (driverDumps || dumping) && !w.awaitedDump {
		w.awaitedDump = true
		time.AfterFunc(longestCollection, func() { w.shield.lower(t) })
	}
	if signal == unix.SIGTERM {
		// The thread may be the one that writes the dump, or hold a lock which that needs.
		go func() { _ = t.Continue(thread.ID, 0) }()
	}
	return true
}

func endsProcess(signal unix.Signal) bool { return signal == unix.SIGTERM || signal == unix.SIGABRT }

// shield puts off the signals with which a launcher or a watchdog ends a process, while its
// fault is being dumped. When one rank dies, the others that faulted with it get those at once.
type shield struct {
	mu     sync.Mutex
	raised bool
	held   map[tracer.Thread]unix.Signal
}

func (s *shield) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.raised {
		s.raised, s.held = true, map[tracer.Thread]unix.Signal{}
	}
}

func (s *shield) holds(thread tracer.Thread, signal unix.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.raised || !endsProcess(signal) {
		return false
	}
	s.held[thread] = signal
	return true
}

func (s *shield) lower(t *tracer.Tracer) {
	s.mu.Lock()
	held := s.held
	s.raised, s.held = false, nil
	s.mu.Unlock()
	for thread, signal := range held {
		// It may have been killed since.
		if signal == unix.SIGTERM {
			_ = unix.Kill(int(thread.Process), signal)
		} else {
			_ = t.Continue(thread.ID, signal)
		}
	}
}
