package listen

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// twinWindow is how far apart the two copies of a signal to a whole process group can be seen.
const twinWindow = 100 * time.Millisecond

// relayedSignals are those that people and batch systems send to a job.
var relayedSignals = func() []unix.Signal {
	signals := []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGTERM, unix.SIGCONT, unix.SIGTSTP, unix.SIGXCPU, unix.SIGWINCH, unix.SIGPWR,
	}
	const firstRealtime, lastRealtime = 35, 64
	for s := unix.Signal(firstRealtime); s <= lastRealtime; s++ {
		signals = append(signals, s)
	}
	return signals
}()

func relayed(s unix.Signal) bool { return slices.Contains(relayedSignals, s) }

// catch leaves alone a signal that came ignored, as under nohup, so that the job inherits that.
// It also turns the death by a closed standard output into an error of the write.
func catch(signals []unix.Signal) chan os.Signal {
	caught := make(chan os.Signal, 64)
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	return caught
}

// ErrInterrupted is the cause of a context that a signal has cancelled.
var ErrInterrupted = errors.New("interrupted")

// Interruptible returns a context that the signals which would end this process cancel
// instead, so that it can detach first. Ctrl-Z is ignored: it would stop the job's GPU too.
func Interruptible(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := catch([]unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGTSTP})
	go func() {
		for received := range signals {
			if received != unix.SIGTSTP {
				cancel(ErrInterrupted)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}

// relay passes on the signals that were meant for the job, exactly once. A terminal or
// a batch system signals the listener and the job together; kill(1) signals only the listener.
type relay struct {
	mu sync.Mutex
	// direct has the time at which the job last got each signal from somebody else.
	direct  map[unix.Signal]time.Time
	witness witness
}

func (r *relay) sawDirect(s unix.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.direct == nil {
		r.direct = map[unix.Signal]time.Time{}
	}
	r.direct[s] = time.Now()
}

func (r *relay) pass(job procfs.PID, s unix.Signal) {
	received := time.Now()
	time.Sleep(twinWindow)
	r.witness.settle()
	status, err := job.Status()
	r.mu.Lock()
	twin := r.direct[s].After(received.Add(-twinWindow)) || status.Pending(s)
	r.mu.Unlock()
	if err == nil && !twin {
		_ = unix.Kill(int(job), s)
	}
	if s == unix.SIGTSTP && staysStopped(job) {
		// The shell waits for its own child to stop.
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
}

// staysStopped tells job control from the brief stops of tracing.
func staysStopped(job procfs.PID) bool {
	for range 3 {
		time.Sleep(twinWindow / 2)
		if status, err := job.Status(); err != nil || status.State != 't' && status.State != 'T' {
			return false
		}
	}
	return true
}
