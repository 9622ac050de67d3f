package tracer

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// TracedError means that another program is tracing the process.
type TracedError struct {
	PID procfs.PID
	// By is the tracing process, and Name its program.
	By   procfs.PID
	Name string
}

func (e *TracedError) Error() string {
	return fmt.Sprintf("process %d is already being debugged by %s (pid %d): detach that first, as Linux allows one tracer", e.PID, e.Name, e.By)
}

// Seize starts to trace a running process, without stopping it. With [Tree] it takes
// all its threads and the processes that they start from now on, but not its present children.
func (t *Tracer) Seize(pid procfs.PID, scope Scope) error {
	return t.Do(func() error {
		status, err := pid.Status()
		switch {
		case err != nil:
			return err
		case status.Dead():
			return fmt.Errorf("process %d: %w", pid, procfs.ErrGone)
		case status.Process != pid:
			return fmt.Errorf("%d is a thread of process %d: name the process", pid, status.Process)
		case pid == procfs.Self():
			return fmt.Errorf("process %d is this program itself", pid)
		}
		if err := ptrace(unix.PTRACE_SEIZE, pid, scope.options()); err != nil {
			return refusal(pid, err)
		}
		t.processOf[pid] = pid
		for found := scope == Tree; found; {
			found = t.seizeThreads(pid)
		}
		return nil
	})
}

// seizeThreads reports whether it found a thread to seize, which may have started others meanwhile.
// One that cannot be seized has ended, or is the child of a seized one and so ours already.
func (t *Tracer) seizeThreads(pid procfs.PID) (found bool) {
	for _, thread := range pid.Threads() {
		if _, known := t.processOf[thread]; !known && ptrace(unix.PTRACE_SEIZE, thread, Tree.options()) == nil {
			t.processOf[thread], found = pid, true
		}
	}
	return found
}

// refusal names the cause of a failed seize, and its cure.
func refusal(pid procfs.PID, err error) error {
	status, statusErr := pid.Status()
	if statusErr != nil {
		return statusErr
	}
	if status.State == 'Z' || status.State == 'X' {
		// The kernel refuses to trace a process that is ending as it refuses a stranger.
		return fmt.Errorf("process %d has ended, or its main thread has: %w", pid, procfs.ErrGone)
	}
	if !errors.Is(err, unix.EPERM) {
		return fmt.Errorf("cannot trace process %d: %w", pid, err)
	}
	if status.Tracer != 0 {
		thread, _ := status.Tracer.Status()
		holder, _ := thread.Process.Status()
		return &TracedError{PID: pid, By: thread.Process, Name: holder.Name}
	}
	yama, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return fmt.Errorf("not allowed to trace process %d: %s", pid, whyForbidden(status.UID, os.Geteuid(), strings.TrimSpace(string(yama))))
}

func whyForbidden(owner, user int, yamaScope string) string {
	switch {
	case yamaScope == "3":
		return "kernel.yama.ptrace_scope is 3, which forbids all tracing: set it lower in /etc/sysctl.d and reboot"
	case user == 0:
		return "root lacks CAP_SYS_PTRACE here, or a seccomp or AppArmor profile forbids ptrace: start the container with --cap-add=SYS_PTRACE"
	case owner != user:
		return fmt.Sprintf("it belongs to user %d: run gpudbg as that user or as root", owner)
	case yamaScope == "2":
		return "kernel.yama.ptrace_scope is 2, which lets only root trace: use sudo, or `sudo sysctl kernel.yama.ptrace_scope=1`"
	case yamaScope == "1":
		return "kernel.yama.ptrace_scope is 1, which lets a debugger trace only what it started: " +
			"start the program with `gpudbg watch -- PROGRAM`, use sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`"
	}
	return "it is set-uid or not dumpable, or a seccomp or AppArmor profile forbids ptrace: use sudo, and in a container --cap-add=SYS_PTRACE"
}
