package tracer

import (
	"debug/elf"
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// longestStop is how long a thread may take to stop. One that waits in a driver never does.
const longestStop = 250 * time.Millisecond

// Resumes reports whether a thread that sleeps in a system call goes on with it after a stop, as if nothing had been.
// Others fail with EINTR, as epoll_wait does, or end early, as a write may.
func Resumes(call procfs.SystemCall) bool {
	return slices.Contains(olderSleeps, call) || slices.Contains([]procfs.SystemCall{
		-1, unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_PPOLL, unix.SYS_PSELECT6,
		unix.SYS_WAIT4, unix.SYS_WAITID, unix.SYS_RESTART_SYSCALL, unix.SYS_RT_SIGSUSPEND,
	}, call)
}

// Peek stops one thread for as long as look takes, and gives that its user_regs_struct. A thread that nobody traces stays traced.
func (t *Tracer) Peek(thread procfs.PID, look func(registers []byte)) error {
	return t.Do(func() error {
		if _, traced := t.processOf[thread]; !traced {
			status, _ := thread.Status() // If it is gone, it cannot be seized either.
			if err := ptrace(unix.PTRACE_SEIZE, thread, 0); err != nil {
				return err
			}
			t.processOf[thread] = status.Process
		}
		registers, err := registersOf(thread)
		if err != nil {
			if err := ptrace(unix.PTRACE_INTERRUPT, thread, 0); err != nil {
				return err
			}
		}
		// The stop's report is left for the tracer's loop, which lets the thread go on as after any other.
		for deadline := time.Now().Add(longestStop); errors.Is(err, unix.ESRCH) && time.Now().Before(deadline); {
			time.Sleep(20 * time.Microsecond)
			registers, err = registersOf(thread)
		}
		if err == nil {
			look(registers)
			t.handleReport()
		}
		return err
	})
}

func registersOf(thread procfs.PID) ([]byte, error) {
	registers := make([]byte, unsafe.Sizeof(unix.PtraceRegs{}))
	vector := unix.Iovec{Base: &registers[0], Len: uint64(len(registers))}
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(thread), uintptr(elf.NT_PRSTATUS), uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
		return nil, errno
	}
	return registers, nil
}
