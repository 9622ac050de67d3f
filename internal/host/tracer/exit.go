package tracer

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ExitCode returns a process's end as a shell shows it.
func ExitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// DieAs ends this process by the signal that killed a program, so that the parent sees
// what it would have seen, but without a second core file. For any other end it returns.
func DieAs(status unix.WaitStatus) {
	if !status.Signaled() || unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) != nil {
		return
	}
	// os/signal cannot take away the handlers of Go's runtime. A sigaction of zeros is the default one.
	var action [4]uint64
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(status.Signal()), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), status.Signal())
}
