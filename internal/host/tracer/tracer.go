// Package tracer keeps processes under ptrace without changing what they do.
//
// Linux ties a tracee to one thread of its tracer, and AMD's driver answers only
// that thread. A Tracer is that thread: it passes on signals and job control,
// follows forks and execs, and runs other goroutines' calls. It knows nothing of GPUs.
package tracer

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// ErrClosed is the answer to a call after [Tracer.Close].
var ErrClosed = errors.New("the tracer has ended")

// Scope says how much of a program is traced.
type Scope int

// The scopes.
const (
	// MainThread is all that the GPU's driver needs, and costs the program least.
	MainThread Scope = iota
	// Tree is every thread, and every process that they start.
	Tree
)

func (s Scope) options() int {
	if s == MainThread {
		return unix.PTRACE_O_TRACEEXEC
	}
	return unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
}

// Thread is one traced thread.
type Thread struct {
	ID, Process procfs.PID
}

// Start is a process with a new address space, stopped before its first instruction there.
type Start struct {
	PID procfs.PID
	// ForkedFrom is the process whose memory it has a copy of, or 0 after an exec.
	ForkedFrom procfs.PID
}

// Hooks are called on the tracer's thread, so they must be quick and must not wait
// for a goroutine that uses the Tracer. They may call its methods. Any may be nil.
type Hooks struct {
	Started func(Start)
	Exited  func(procfs.PID, unix.WaitStatus)
	// Signalled is told of a signal before the thread gets it. If it returns
	// true, the thread stays stopped until [Tracer.Continue].
	Signalled func(Thread, unix.Signal) (hold bool)
}

// Tracer is a thread that traces. Its methods may be called from any goroutine.
type Tracer struct {
	hooks     Hooks
	id        procfs.PID
	calls     chan func()
	quit      chan struct{}
	ended     chan struct{}
	closeOnce sync.Once

	// The rest belongs to the tracer's thread.

	// processOf has every traced thread that has been seen.
	processOf map[procfs.PID]procfs.PID
	// A new process and its parent report the fork separately, in either order.
	births    map[procfs.PID]birth
	launching map[procfs.PID]*launch
}

// New starts a tracer with nothing to trace.
func New(hooks Hooks) *Tracer {
	t := &Tracer{
		hooks: hooks, calls: make(chan func()), quit: make(chan struct{}), ended: make(chan struct{}),
		processOf: map[procfs.PID]procfs.PID{}, births: map[procfs.PID]birth{}, launching: map[procfs.PID]*launch{},
	}
	started := make(chan struct{})
	go t.run(started)
	<-started
	return t
}

// run never unlocks its thread, so the thread ends with it.
func (t *Tracer) run(started chan struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// Go never ends the main thread. Keep it occupied while another takes the job.
		go t.run(started)
		<-started
		runtime.UnlockOSThread()
		return
	}
	t.id = procfs.PID(unix.Gettid())
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	defer signal.Stop(children)
	defer close(t.ended)
	close(started)

	busy := make(chan struct{})
	close(busy)
	var more chan struct{}
	for {
		select {
		case call := <-t.calls:
			call()
			continue
		case <-t.quit:
			return
		case <-children:
		case <-more:
		}
		// One report at a time, so that a storm of signals cannot starve the calls.
		if more = nil; t.handleReport() {
			more = busy
		}
	}
}

// Do runs call on the tracer's thread and returns its error.
func (t *Tracer) Do(call func() error) error {
	select {
	case <-t.ended:
		return ErrClosed
	default:
	}
	if procfs.PID(unix.Gettid()) == t.id {
		return call()
	}
	result := make(chan error, 1)
	select {
	case t.calls <- func() { result <- call() }:
		return <-result
	case <-t.ended:
		return ErrClosed
	}
}

// Continue lets a held thread run, and delivers the signal unless it is 0.
func (t *Tracer) Continue(thread procfs.PID, signal unix.Signal) error {
	return t.Do(func() error { return unix.PtraceCont(int(thread), int(signal)) })
}

// Close lets go of every tracee. It ends the thread instead of detaching from
// each, which would mean stopping it and breaking off its system calls. A held
// thread goes on without its signal. Close must not be called from a hook.
func (t *Tracer) Close() {
	t.closeOnce.Do(func() {
		close(t.quit)
		<-t.ended
		for unix.Tgkill(unix.Getpid(), int(t.id), 0) == nil {
			time.Sleep(100 * time.Microsecond)
		}
	})
}

func ptrace(request int, thread procfs.PID, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), 0, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Sender returns the process that sent the signal of a thread that is in the Signalled hook or held.
func (t *Tracer) Sender(thread procfs.PID) (sender procfs.PID) {
	_ = t.Do(func() error { // A thread that has been killed has no sender.
		var info signalInfo
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(thread), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
		if errno == 0 && info.code <= 0 { // Codes above 0 are the kernel's own.
			sender = procfs.PID(info.pid)
		}
		return nil
	})
	return sender
}
