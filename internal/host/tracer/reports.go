package tracer

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// ownTracees keeps a wait away from the children that other goroutines start, even on this
// thread before it was the tracer's: WCLONE leaves out ordinary children, unless they are traced.
const ownTracees = unix.WCLONE | unix.WNOTHREAD | unix.WNOHANG

// signalInfo is the siginfo_t of a kill or of a wait, on 64-bit Linux.
type signalInfo struct {
	_      [2]int32
	code   int32
	_      int32
	pid    int32
	_      uint32
	status int32
	_      [100]byte
}

// childTrapped is CLD_TRAPPED: the report is of a ptrace stop.
const childTrapped = 4

// birth is a fork that only one side has reported so far.
type birth struct {
	parent procfs.PID
	// sharesMemory is true after a vfork: the child is no GPU process of its own until it execs.
	sharesMemory bool
	// childWaits is true if it is the child that has reported.
	childWaits bool
}

// handleReport deals with one tracee that has stopped or ended, and says whether there was any.
// Here and below, a ptrace request fails only if its thread has been killed, which is reported next.
func (t *Tracer) handleReport() bool {
	// Only look: the kernel forgets a signal once its stop has been waited for, and
	// the job would lose it if we were killed before passing it on.
	var info signalInfo
	err := unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOWAIT|ownTracees, nil)
	if err != nil || info.pid == 0 {
		return errors.Is(err, unix.EINTR)
	}
	id := procfs.PID(info.pid)
	if info.code != childTrapped {
		t.reap(id)
		return true
	}
	signal, event := unix.Signal(info.status&0xff), int(info.status>>8)
	process, known := t.processOf[id]
	switch {
	case !known:
		t.firstStop(id, signal)
	case event == 0:
		t.passSignal(Thread{id, process}, signal)
	case event == unix.PTRACE_EVENT_STOP:
		leaveStop(id, signal)
	case event == unix.PTRACE_EVENT_EXEC:
		t.execed(id)
	default:
		t.forked(Thread{id, process}, event)
	}
	return true
}

// consumeStop takes the report of a thread that is to stay stopped, so that it does not come again.
func consumeStop(thread procfs.PID) {
	_ = unix.Waitid(unix.P_PID, int(thread), &unix.Siginfo{}, unix.WSTOPPED|ownTracees, nil)
}

func (t *Tracer) passSignal(thread Thread, signal unix.Signal) {
	if t.hooks.Signalled != nil && t.launching[thread.Process] == nil && t.hooks.Signalled(thread, signal) {
		consumeStop(thread.ID)
		return
	}
	_ = unix.PtraceCont(int(thread.ID), int(signal))
}

// leaveStop ends a PTRACE_EVENT_STOP. A thread that job control stopped stays so until SIGCONT.
func leaveStop(thread procfs.PID, signal unix.Signal) {
	if signal == unix.SIGTRAP {
		_ = unix.PtraceCont(int(thread), 0)
		return
	}
	consumeStop(thread)
	_ = ptrace(unix.PTRACE_LISTEN, thread, 0)
}

func (t *Tracer) firstStop(id procfs.PID, signal unix.Signal) {
	status, err := id.Status()
	if err != nil || status.Process != id {
		t.processOf[id] = status.Process
		delete(t.births, id)
		leaveStop(id, signal)
		return
	}
	t.processOf[id] = id
	if born, announced := t.births[id]; announced {
		t.welcome(id, born)
		return
	}
	if _, parentLives := t.processOf[status.Parent]; !parentLives {
		t.welcome(id, birth{sharesMemory: true})
		return
	}
	t.births[id] = birth{parent: status.Parent, childWaits: true}
	consumeStop(id)
}

func (t *Tracer) forked(parent Thread, event int) {
	if message, err := unix.PtraceGetEventMsg(int(parent.ID)); err == nil {
		child := procfs.PID(message)
		born := birth{parent: parent.Process, sharesMemory: event != unix.PTRACE_EVENT_FORK}
		_, seen := t.processOf[child]
		switch {
		case t.births[child].childWaits:
			t.welcome(child, born)
		case !seen && unix.Kill(int(child), 0) == nil:
			t.births[child] = born
		}
	}
	_ = unix.PtraceCont(int(parent.ID), 0)
}

// welcome lets a new process run for the first time.
func (t *Tracer) welcome(child procfs.PID, born birth) {
	delete(t.births, child)
	if !born.sharesMemory && t.hooks.Started != nil {
		t.hooks.Started(Start{PID: child, ForkedFrom: born.parent})
	}
	_ = unix.PtraceCont(int(child), 0)
}

func (t *Tracer) execed(process procfs.PID) {
	// A thread that execs takes over the main thread's id, and its own is never reported again.
	if former, err := unix.PtraceGetEventMsg(int(process)); err == nil && procfs.PID(former) != process {
		delete(t.processOf, procfs.PID(former))
	}
	launched := t.launching[process]
	if launched != nil {
		delete(t.launching, process)
		defer close(launched.settled)
		_ = unix.PtraceSetOptions(int(process), launched.options)
	}
	if t.hooks.Started != nil {
		t.hooks.Started(Start{PID: process})
	}
	_ = unix.PtraceCont(int(process), 0)
}

func (t *Tracer) reap(id procfs.PID) {
	var status unix.WaitStatus
	if got, err := unix.Wait4(int(id), &status, ownTracees, nil); err != nil || got == 0 {
		return
	}
	process := t.processOf[id]
	delete(t.processOf, id)
	delete(t.births, id)
	if process != id {
		return
	}
	for child, born := range t.births {
		// A parent that is killed in the middle of a fork never reports it.
		if born.parent == id && born.childWaits {
			t.welcome(child, birth{sharesMemory: true})
		}
	}
	if launched := t.launching[id]; launched != nil {
		delete(t.launching, id)
		launched.failed = true
		close(launched.settled)
	} else if t.hooks.Exited != nil {
		t.hooks.Exited(id, status)
	}
}
