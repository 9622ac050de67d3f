package tracer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// Go can start a child only with PTRACE_TRACEME, which breaks job control and kills
// the child if the tracer dies early. So the child starts as a copy of this program,
// the gate, which waits until it has been seized and then execs the real one.
const gateName = "gpudbg-gate"

func init() {
	if len(os.Args) >= 4 && os.Args[0] == gateName {
		passGate(os.Args[1], os.Args[2], os.Args[3:])
	}
}

// passGate sends one byte to say that it runs, and execs the program once the other end of the
// socket has shut down, as it also does when the tracer dies. A failure goes back through the socket.
func passGate(socket, path string, argv []string) {
	fd, _ := strconv.Atoi(socket)
	unix.CloseOnExec(fd)
	parent := os.NewFile(uintptr(fd), "gate")
	_, _ = parent.Write([]byte{0})
	_, _ = io.Copy(io.Discard, parent)
	err := syscall.Exec(path, argv, os.Environ())
	if errors.Is(err, unix.ENOEXEC) {
		// As shells and execvp do for a script without a #! line.
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, argv[1:]...), os.Environ())
	}
	_, _ = parent.WriteString(err.Error())
	os.Exit(1)
}

// Program is what to launch. It inherits every open file.
type Program struct {
	Argv []string
	// Env is its environment, or nil for this process's.
	Env []string
	// Dir is the folder that it starts in, if not this process's. Argv[0] is not relative to it.
	Dir   string
	Scope Scope
	// OwnGroup puts the program in a process group of its own, away from the terminal's Ctrl-C.
	OwnGroup bool
	// Stdio replaces the standard input, output and error where it is not nil.
	Stdio [3]*os.File
}

// launch is a program that is still at the gate.
type launch struct {
	options int
	// settled is closed at the exec, or after failed has been set.
	settled chan struct{}
	failed  bool
}

// Launch starts a program under the tracer, and returns after the Started hook has
// seen it. It must not be called from a hook.
func (t *Tracer) Launch(program Program) (procfs.PID, error) {
	path, err := exec.LookPath(program.Argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, fmt.Errorf("cannot run %s: %w", program.Argv[0], errors.Unwrap(err))
	}
	if program.Dir != "" {
		if path, err = filepath.Abs(path); err != nil {
			return 0, err
		}
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	gate := os.NewFile(uintptr(ends[0]), "gate")
	defer gate.Close()

	launched := &launch{options: program.Scope.options(), settled: make(chan struct{})}
	var pid procfs.PID
	closeGatesEnd := sync.OnceValue(func() error { return unix.Close(ends[1]) })
	err = t.Do(func() (err error) {
		if pid, err = startGate(ends[1], path, program); err != nil {
			return err
		}
		_ = closeGatesEnd()
		if err = seizeGate(pid, gate); err == nil {
			t.processOf[pid], t.launching[pid] = pid, launched
		}
		return err
	})
	_ = closeGatesEnd()
	if err != nil {
		return 0, err
	}
	_ = unix.Shutdown(ends[0], unix.SHUT_WR)
	<-launched.settled
	if launched.failed {
		reason, _ := io.ReadAll(gate)
		if len(reason) == 0 {
			reason = []byte("it was killed while starting")
		}
		return 0, fmt.Errorf("cannot run %s: %s", program.Argv[0], reason)
	}
	return pid, nil
}

func startGate(socket int, path string, program Program) (procfs.PID, error) {
	// The socket keeps its number, so that it displaces no file that the program is to inherit.
	if _, err := unix.FcntlInt(uintptr(socket), unix.F_SETFD, 0); err != nil {
		return 0, os.NewSyscallError("fcntl", err)
	}
	files := []uintptr{0, 1, 2}
	for i, f := range program.Stdio {
		if f != nil {
			files[i] = f.Fd()
		}
	}
	if program.Env == nil {
		program.Env = os.Environ()
	}
	child, err := syscall.ForkExec("/proc/self/exe", append([]string{gateName, strconv.Itoa(socket), path}, program.Argv...),
		&syscall.ProcAttr{Dir: program.Dir, Env: program.Env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: program.OwnGroup}})
	if err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", program.Argv[0], err)
	}
	return procfs.PID(child), nil
}

// seizeGate waits until the gate runs. Its own exec is still under way when ForkExec
// returns, and a tracer that came sooner would take that exec for the program's.
func seizeGate(pid procfs.PID, gate io.Reader) error {
	_, _ = gate.Read(make([]byte, 1)) // A gate that has died cannot be seized, which says so.
	err := ptrace(unix.PTRACE_SEIZE, pid, MainThread.options())
	if err != nil {
		err = refusal(pid, err)
		_ = unix.Kill(int(pid), unix.SIGKILL)
		_, _ = unix.Wait4(int(pid), nil, 0, nil)
	}
	return err
}
