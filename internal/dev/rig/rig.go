// Package rig lets tests and benchmarks run several real programs on one simulated
// machine, and follow what they print. No product imports it.
package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/sim"
	"gpudbg/internal/sim/driver"
	"gpudbg/internal/sim/gpu"
	"gpudbg/wave"
)

// patience only tells a hang from a slow machine.
const patience = 2 * time.Minute

// Log collects text that another goroutine or process writes.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits for a match of the pattern, and returns it with its groups.
func (l *Log) Await(pattern string) ([]string, error) {
	wanted := regexp.MustCompile(pattern)
	searched := -1
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if text := l.String(); len(text) > searched {
			if match := wanted.FindStringSubmatch(text); match != nil {
				return match, nil
			}
			searched = len(text)
		}
	}
	return nil, fmt.Errorf("no match for %s in:\n%s", pattern, l)
}

// AwaitMore waits until the text has come n more times.
func (l *Log) AwaitMore(text string, n int) error {
	want := strings.Count(l.String(), text) + n
	for deadline := time.Now().Add(patience); strings.Count(l.String(), text) < want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%q has not come %d more times in:\n%s", text, n, l)
		}
	}
	return nil
}

// Machine is a simulated driver, and the programs that have been started under it.
type Machine struct {
	// Trace has the driver's calls and the true faults; Mistakes what a debugger did wrong.
	Trace, Mistakes Log
	simulator       *sim.Simulator
	// calls run on the one thread whose children see the simulated driver.
	calls    chan func()
	programs []*Program
}

// New makes a machine with one GPU. adjust, if not nil, chooses among the driver's variants.
func New(arch wave.Arch, adjust func(*sim.Options)) (*Machine, error) {
	agent, err := gpu.NewAgent(arch, 0)
	if err != nil {
		return nil, err
	}
	m := &Machine{calls: make(chan func())}
	options := sim.Options{Driver: driver.Options{
		Minor: 18, Seed: uint64(time.Now().UnixNano()), InterruptGap: time.Millisecond,
		Trace: &m.Trace, Mistake: func(text string) { fmt.Fprintln(&m.Mistakes, text) },
	}}
	options.Driver.Agents = append(options.Driver.Agents, agent)
	if adjust != nil {
		adjust(&options)
	}
	go m.serve(func() {})
	if m.do(func() { m.simulator, err = sim.Enter(options) }); err != nil {
		close(m.calls)
		return nil, err
	}
	return m, nil
}

// Bare makes a machine without a simulated driver.
func Bare() *Machine {
	m := &Machine{calls: make(chan func())}
	go m.serve(func() {})
	return m
}

func (m *Machine) serve(locked func()) {
	runtime.LockOSThread()
	locked()
	if syscall.Gettid() == os.Getpid() {
		// The main thread would outlive the machine, with its filter.
		taken := make(chan struct{})
		go m.serve(func() { close(taken) })
		<-taken
		runtime.UnlockOSThread()
		return
	}
	for call := range m.calls {
		call()
	}
}

func (m *Machine) do(call func()) {
	done := make(chan struct{})
	m.calls <- func() { call(); close(done) }
	<-done
}

// Close kills what was started on the machine, and its children.
// It fails if one of them lives on, as an orphan in a group of its own does.
func (m *Machine) Close() error {
	var errs []error
	for _, p := range m.programs {
		p.kill()
		_, err := p.Wait()
		errs = append(errs, err)
	}
	close(m.calls)
	if m.simulator != nil {
		m.simulator.Close()
	}
	return errors.Join(errs...)
}

// Program is a running command, in a process group of its own.
type Program struct {
	PID int
	// Output has standard error, and standard output unless the command had its own.
	Output Log
	status syscall.WaitStatus
	// exited is closed when the command has ended, and silent when its children have too.
	exited, silent chan struct{}
}

// Start starts a command on the machine.
func (m *Machine) Start(cmd *exec.Cmd) (*Program, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer in.Close()
	if cmd.Stderr = in; cmd.Stdout == nil {
		cmd.Stdout = in
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	p := &Program{exited: make(chan struct{}), silent: make(chan struct{})}
	m.do(func() {
		if err = cmd.Start(); err == nil {
			p.PID, m.programs = cmd.Process.Pid, append(m.programs, p)
		}
	})
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	go func() {
		_ = cmd.Wait() // The status says it.
		p.status = cmd.ProcessState.Sys().(syscall.WaitStatus)
		close(p.exited)
	}()
	go func() {
		_, _ = io.Copy(&p.Output, out)
		_ = out.Close()
		close(p.silent)
	}()
	return p, nil
}

// Wait waits for the command, and for all that share its output.
func (p *Program) Wait() (syscall.WaitStatus, error) {
	for _, event := range []chan struct{}{p.exited, p.silent} {
		select {
		case <-event:
		case <-time.After(patience):
			return 0, fmt.Errorf("process %d or a child of it hangs, after:\n%s", p.PID, &p.Output)
		}
	}
	return p.status, nil
}

// kill ignores errors, as any of the processes may have ended just now.
func (p *Program) kill() {
	select {
	case <-p.silent:
		return
	case <-p.exited:
	default:
		// A debugger gives its program a group of its own.
		for _, pid := range procfs.PID(p.PID).Descendants() {
			_ = syscall.Kill(int(pid), syscall.SIGKILL)
		}
	}
	_ = syscall.Kill(-p.PID, syscall.SIGKILL)
}

// Exited is closed when the command itself has ended.
func (p *Program) Exited() <-chan struct{} { return p.exited }
