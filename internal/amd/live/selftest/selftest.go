// Package selftest tries each thing that gpudbg does to a live AMD process on a program of
// the user's, and checks the effect. It is how real hardware gets to vouch for package live.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/amdgpu"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/selftest"
)

type test struct {
	ctx     context.Context
	argv    []string
	options selftest.Options
	report  selftest.Report

	device *kfd.Device
	tracer *tracer.Tracer
	pid    procfs.PID
	// attached receives the program after each exec, or why it could not be attached to.
	attached chan attachment
	// ended is closed when the program has, with status.
	ended   chan struct{}
	status  unix.WaitStatus
	process *live.Process
	halted  haltedWaves
}

type attachment struct {
	process *live.Process
	err     error
}

// Run runs the program and makes the checks. After one that fails it only cleans up.
func Run(ctx context.Context, argv []string, options selftest.Options) *selftest.Report {
	const mostExecs = 64
	t := &test{ctx: ctx, argv: argv, options: options, attached: make(chan attachment, mostExecs), ended: make(chan struct{})}
	defer t.cleanUp()
	t.report.Run([]selftest.Step{
		{Name: "driver", Run: t.openDriver}, {Name: "attach", Run: t.attach}, {Name: "suspend", Run: t.findWaves},
		{Name: "halt", Run: t.halt}, {Name: "dump", Run: t.dump}, {Name: "resume", Run: t.resume},
		{Name: "detach", Run: t.detach}, {Name: "late attach", Run: t.attachLate}, {Name: "program", Run: t.awaitEnd},
	})
	return &t.report
}

func (t *test) openDriver() (detail string, err error) {
	if t.device, err = kfd.Open(); err != nil {
		return "", err
	}
	return "interface " + t.device.Version.String(), nil
}

func (t *test) attach() (detail string, err error) {
	var present *live.Process
	t.tracer = tracer.New(tracer.Hooks{
		Started: func(start tracer.Start) {
			if present != nil {
				present.MarkGone()
			}
			var err error
			present, err = live.Attach(t.tracer, t.device, start.PID, live.Options{Fresh: true})
			select {
			case t.attached <- attachment{present, err}:
			default:
			}
		},
		Exited: func(_ procfs.PID, status unix.WaitStatus) {
			t.status = status
			close(t.ended)
		},
	})
	if t.pid, err = t.tracer.Launch(tracer.Program{Argv: t.argv}); err != nil {
		return "", err
	}
	if err := t.await("start the ROCm runtime", func() (bool, error) { return t.process.RuntimeUp(), nil }); err != nil {
		return "", err
	}
	for _, a := range t.process.Agents() {
		t.report.Describe("GPU %d: %s, device %#x, firmware %d, %d XCCs, capability %#x, debug_prop %#x",
			a.GPUID, a.Arch(), a.DeviceID, a.FirmwareVersion, a.XCCs(), a.Capability, a.DebugProp)
	}
	rDebug, err := amdgpu.ReadRDebug(t.process.Memory(), t.process.RDebug())
	return fmt.Sprintf("the runtime started, with trap-handler ABI %d", rDebug.Version), err
}

// await serves the process until done says so. What completes "the program did not …".
func (t *test) await(what string, done func() (bool, error)) error {
	const lookInterval = 20 * time.Millisecond
	timeout := time.After(t.options.Timeout)
	for {
		if t.process != nil {
			finished, err := false, t.serve()
			if err == nil {
				finished, err = done()
			}
			if finished || err != nil && !errors.Is(err, live.ErrGone) && !errors.Is(err, live.ErrNoRuntime) {
				return err
			}
		}
		select {
		case next := <-t.attached:
			if t.dropProcess(); next.err != nil {
				return next.err
			}
			t.process = next.process
		case <-t.ended:
			return selftest.EndedEarly(t.status, what)
		case <-timeout:
			return fmt.Errorf("the program did not %s within %v", what, t.options.Timeout)
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-time.After(lookInterval):
		}
	}
}

// serve answers the driver as a listener does. A fault ends the test.
func (t *test) serve() error {
	p := t.process
	err := p.Poll()
	if err == nil && p.Raised() == kfd.WaveTrap {
		if err = p.Suspend(); err == nil {
			err = errors.Join(p.PassDebugTraps(), p.Resume())
		}
	}
	if err == nil && p.Raised() != 0 {
		return fmt.Errorf("the program faulted (%v): choose a healthy one", p.Raised())
	}
	return err
}

func (t *test) detach() (string, error) {
	err := t.process.Detach()
	t.process.Close()
	t.process = nil
	return "debugging is off", err
}

func (t *test) attachLate() (detail string, err error) {
	detail = "attached to the running program again"
	if t.process, err = live.Attach(t.tracer, t.device, t.pid, live.Options{}); err == nil {
		if err = t.process.Suspend(); err == nil {
			_, err = t.checkedSnapshot()
		}
		_, detachErr := t.detach()
		err = errors.Join(err, detachErr)
	}
	if errors.Is(err, live.ErrGone) || errors.Is(err, live.ErrNoRuntime) {
		return "", errors.New("the program finished before this check: choose one that runs for longer")
	}
	return detail, err
}

func (t *test) awaitEnd() (string, error) {
	return selftest.AwaitEnd(t.ctx, t.ended, &t.status, t.options.Timeout)
}

func (t *test) dropProcess() {
	if t.process != nil {
		_, _ = t.detach() // The report has the first error.
	}
}

// cleanUp leaves no program behind: it was started only for the test.
func (t *test) cleanUp() {
	t.dropProcess()
	if t.pid != 0 {
		select {
		case <-t.ended:
		default:
			_ = unix.Kill(int(t.pid), unix.SIGKILL)
		}
	}
	if t.tracer != nil {
		t.tracer.Close()
	}
	if t.device != nil {
		_ = t.device.Close()
	}
}
