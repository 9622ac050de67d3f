package control

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/wave"
)

// host follows the CPU side from the tracer's thread: execs, the end, and the
// breakpoint through which the runtime tells of code objects.
type host struct {
	tracer *tracer.Tracer
	attach func(t *tracer.Tracer, pid procfs.PID, fresh bool) (*live.Process, error)
	// changed receives when take has something new. ended is closed after status is set.
	changed, ended chan struct{}
	status         unix.WaitStatus

	mu      sync.Mutex
	pid     procfs.PID
	process *live.Process
	news    news
	// loader is where the breakpoint is or last was, and original what it replaced.
	loader   wave.Address
	original []byte
	leaving  bool
}

// news is what has happened since it was last taken.
type news struct {
	started struct {
		process *live.Process
		err     error
	}
	// loading lists the threads that wait at the loader's breakpoint.
	loading []procfs.PID
}

func newHost(attach func(*tracer.Tracer, procfs.PID, bool) (*live.Process, error)) *host {
	h := &host{attach: attach, changed: make(chan struct{}, 1), ended: make(chan struct{})}
	h.tracer = tracer.New(tracer.Hooks{Started: h.started, Exited: h.exited, Signalled: h.signalled})
	return h
}

func (h *host) take() (taken news) {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken, h.news = h.news, news{}
	return taken
}

func (h *host) hasEnded() bool {
	select {
	case <-h.ended:
		return true
	default:
		return false
	}
}

func (h *host) announce() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

func (h *host) seize(pid procfs.PID) (process *live.Process, err error) {
	h.pid = pid // nothing is traced yet
	if err := h.tracer.Seize(pid, tracer.Tree); err != nil {
		return nil, err
	}
	return process, h.tracer.Do(func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.process == nil { // else it has just exec'd
			h.process, err = h.attach(h.tracer, pid, false)
		}
		process, h.news = h.process, news{}
		return err
	})
}

func (h *host) started(start tracer.Start) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pid == 0 {
		h.pid = start.PID
	}
	switch {
	case start.PID == h.pid && !h.leaving:
		if h.process != nil {
			h.process.MarkGone()
		}
		if untaken := h.news.started.process; untaken != nil {
			untaken.Close()
		}
		h.loader, h.news = 0, news{}
		h.process, h.news.started.err = h.attach(h.tracer, start.PID, true)
		h.news.started.process = h.process
		h.announce()
	case start.ForkedFrom == h.pid && h.loader != 0:
		// The child has a copy of the breakpoint, and would die of it once we have left.
		if memory, err := start.PID.OpenMemory(); err == nil {
			_ = memory.WriteAt(h.original, h.loader) // fails only if it has been killed
			memory.Close()
		}
	}
}

func (h *host) exited(pid procfs.PID, status unix.WaitStatus) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if pid == h.pid {
		if h.process != nil {
			h.process.MarkGone()
		}
		h.status = status
		close(h.ended)
	}
}

// signalled passes the breakpoint by returning from its function, which is empty.
// So the breakpoint never has to be lifted, and no other thread can slip past it.
func (h *host) signalled(thread tracer.Thread, signal unix.Signal) (hold bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if signal != unix.SIGTRAP || h.loader == 0 || !returnFrom(int(thread.ID), h.loader) {
		return false
	}
	if h.leaving || thread.Process != h.pid {
		go h.tracer.Continue(thread.ID, 0) //nolint:errcheck // Closing the tracer lets it go as well.
	} else {
		h.news.loading = append(h.news.loading, thread.ID)
		h.announce()
	}
	return true
}

func (h *host) setLoader(at wave.Address, original []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.loader, h.original = at, original
}

func (h *host) stopHolding() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leaving = true
}

// awaitLateTraps waits for threads that hit the breakpoint just before it was
// removed. Untraced, they would die of it.
func (h *host) awaitLateTraps(pid procfs.PID) {
	h.mu.Lock()
	planted := h.loader != 0
	h.mu.Unlock()
	const quietLooks, mostLooks, pause = 3, 200, 5 * time.Millisecond
	for looks, quiet := 0, 0; planted && quiet < quietLooks && looks < mostLooks; looks++ {
		time.Sleep(pause)
		if quiet++; hasPendingTrap(pid) {
			quiet = 0
		}
	}
	_ = h.tracer.Do(func() error { return nil }) // the tracer has then seen what was reported
}

func hasPendingTrap(pid procfs.PID) bool {
	paths, _ := filepath.Glob(pid.Path("task/*/status"))
	for _, path := range paths {
		status, _ := os.ReadFile(path) // a thread that has ended has no signal
		_, rest, _ := strings.Cut(string(status), "SigPnd:\t")
		mask, _, _ := strings.Cut(rest, "\n")
		if pending, _ := strconv.ParseUint(mask, 16, 64); pending>>(unix.SIGTRAP-1)&1 != 0 {
			return true
		}
	}
	return false
}
