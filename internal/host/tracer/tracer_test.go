package tracer

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

func TestEachAddressSpaceIsAnnouncedOnce(t *testing.T) {
	var forks, execs int
	exits := make(chan procfs.PID, 100)
	var last unix.WaitStatus
	tracer := New(Hooks{
		Started: func(start Start) {
			if start.ForkedFrom != 0 {
				forks++
			} else {
				execs++
			}
		},
		Exited: func(pid procfs.PID, status unix.WaitStatus) { last = status; exits <- pid },
	})
	defer tracer.Close()
	// A subshell is a true fork in every shell.
	root, err := tracer.Launch(Program{Argv: []string{"sh", "-c", "for i in 1 2 3 4 5 6 7 8; do (exec sh -c :) & done; wait; exit 3"}, Scope: Tree})
	if err != nil {
		t.Fatal(err)
	}
	// Another goroutine's child is none of the tracer's business.
	if err := exec.Command("true").Run(); err != nil {
		t.Error(err)
	}
	ended := 1
	for <-exits != root {
		ended++
	}
	tracer.Close()
	if forks != 8 || execs != 9 || ended != 9 || ExitCode(last) != 3 || len(tracer.processOf)+len(tracer.births) != 0 {
		t.Errorf("%d forks, %d execs, %d exits and status %d; left: %v, %v", forks, execs, ended, ExitCode(last), tracer.processOf, tracer.births)
	}
}

// The gate's own exec is still under way when its parent goes on, and must not pass for the program's.
func TestOnlyTheProgramIsAnnounced(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	exits := make(chan procfs.PID, 1)
	tracer := New(Hooks{
		Started: func(start Start) {
			if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", start.PID)); program == self {
				t.Error("the gate was announced")
			}
		},
		Exited: func(pid procfs.PID, _ unix.WaitStatus) { exits <- pid },
	})
	defer tracer.Close()
	for range 200 {
		if _, err := tracer.Launch(Program{Argv: []string{"true"}, Scope: Tree}); err != nil {
			t.Fatal(err)
		}
		<-exits
	}
}

// The tracer's thread may have started a child for another goroutine, before it became the tracer's.
func TestAnUntracedChildOfItsThreadIsLeftAlone(t *testing.T) {
	tracer, child := New(Hooks{}), exec.Command("true")
	defer tracer.Close()
	err := tracer.Do(func() error {
		err := child.Start()
		if err == nil {
			err = unix.Waitid(unix.P_PID, child.Process.Pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
			tracer.handleReport()
		}
		return err
	})
	if err := errors.Join(err, child.Wait()); err != nil {
		t.Error(err)
	}
}

func TestCloseLetsGo(t *testing.T) {
	cmd := exec.Command("sleep", "1000")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := procfs.PID(cmd.Process.Pid)
	for range 20 {
		tracer := New(Hooks{})
		if err := tracer.Seize(pid, Tree); err != nil {
			t.Error(err)
		}
		tracer.Close()
		if status, _ := pid.Status(); status.Tracer != 0 || status.State == 't' || status.State == 'T' {
			t.Errorf("it is left as %+v", status)
		}
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Error(err)
	}
}

func TestRefusalsNameACure(t *testing.T) {
	for cure, why := range map[string]string{
		"gpudbg watch -- PROGRAM": whyForbidden(1000, 1000, "1"), "use sudo": whyForbidden(1000, 1000, "2"),
		"belongs to user 7": whyForbidden(7, 1000, "1"), "SYS_PTRACE": whyForbidden(7, 0, "1"),
	} {
		if !strings.Contains(why, cure) {
			t.Errorf("%q does not say %q", why, cure)
		}
	}
}
