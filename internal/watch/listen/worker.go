package listen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/host/tracer"
	"gpudbg/wave"
)

// worker is the one goroutine that drives a process, so that its events are handled in order.
type worker struct {
	listener *listener
	process  *live.Process
	// calls come from snapshots and samples.
	calls  chan func()
	done   chan struct{}
	shield shield
	stalls stallWatch
	// faulted is set by the first fault, which alone is dumped: the others follow from it.
	faulted bool
}

func newWorker(l *listener, process *live.Process) *worker {
	return &worker{listener: l, process: process, calls: make(chan func()), done: make(chan struct{})}
}

func (w *worker) run() {
	defer w.process.Close()
	defer close(w.done)
	w.listener.notWatching(w.process.PID, w.serve())
	if err := w.process.Detach(); err != nil {
		w.listener.warn("cannot detach cleanly from process %d (%v): if it hangs, run `gpudbg rescue %[1]d`", w.process.PID, err)
	}
}

func (w *worker) serve() error {
	var tick <-chan time.Time
	if limit := w.listener.options.HangAfter; limit > 0 {
		ticker := time.NewTicker(checkInterval(limit))
		defer ticker.Stop()
		tick = ticker.C
	}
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
		case <-tick:
			if err := w.checkProgress(); err != nil {
				return err
			}
		}
	}
}

// do runs a call between two events, and resumes the queues afterwards.
func (w *worker) do(ctx context.Context, call func(*live.Process) error) error {
	result := make(chan error, 1)
	select {
	case w.calls <- func() { result <- errors.Join(call(w.process), w.process.Resume()) }:
		return <-result
	case <-w.done:
		return fmt.Errorf("process %d: %w", w.process.PID, live.ErrGone)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *worker) handleEvents() error {
	p := w.process
	if err := p.Poll(); err != nil {
		return err
	}
	earlierFault := false
	if p.Raised() == kfd.WaveTrap || p.HasPast() {
		err := suspend(p)
		if err == nil && p.HasPast() {
			earlierFault, err = hasFaultedWave(p)
		}
		if err = errors.Join(err, p.Resume()); err != nil && !errors.Is(err, live.ErrNoRuntime) {
			return err
		}
	}
	if p.Raised() == 0 && !earlierFault {
		return nil
	}
	return w.handleFault()
}

// suspend suspends the queues, and sees to it that no wave seems stopped only because we are there.
func suspend(p *live.Process) error {
	if err := p.Suspend(); err != nil || !p.Raised().Has(kfd.WaveTrap) {
		return err
	}
	return p.PassDebugTraps()
}

func hasFaultedWave(p *live.Process) (bool, error) {
	snapshot, err := p.Snapshot()
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(snapshot.Waves, func(w *wave.Wave) bool { return w.Fault() != wave.NoFault }), nil
}

// handleFault forwards whatever becomes of the dump.
func (w *worker) handleFault() error {
	p := w.process
	w.shield.raise()
	defer w.shield.lower(w.listener.tracer)
	err := p.AwaitWholeFault()
	if err == nil {
		err = suspend(p)
	}
	if err == nil && !w.faulted && w.listener.options.Dir != "" {
		w.faulted = true
		w.dumpFault()
	}
	if errors.Is(err, live.ErrNoRuntime) {
		err = nil
	}
	return errors.Join(err, p.Forward(), p.Resume())
}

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
	s.raised, s.held = true, map[tracer.Thread]unix.Signal{}
}

func (s *shield) holds(thread tracer.Thread, signal unix.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.raised || signal != unix.SIGTERM && signal != unix.SIGABRT {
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
		_ = t.Continue(thread.ID, signal) // It may have been killed since.
	}
}
