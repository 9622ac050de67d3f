package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/recorder"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/selftest"
	"gpudbg/internal/watch/source"
)

type test struct {
	ctx      context.Context
	argv     []string
	options  selftest.Options
	report   selftest.Report
	driver   *driver
	recorder *recorder.Recorder
	env      []string
	run      *run
}

// run is one run of the program.
type run struct {
	tracer *tracer.Tracer
	pid    procfs.PID
	// ended is closed when the program has, with status.
	ended  chan struct{}
	status unix.WaitStatus
	// process is the program since its last exec.
	process atomic.Pointer[process]
	record  atomic.Pointer[recorder.Record]
}

// Selftest runs a program twice: once to its end, and once until the driver's dump ends it.
func Selftest(ctx context.Context, argv []string, options selftest.Options) *selftest.Report {
	t := &test{ctx: ctx, argv: argv, options: options, driver: &driver{}}
	defer t.driver.Close()
	defer func() {
		if t.stop(); t.recorder != nil {
			t.recorder.Close()
		}
	}()
	t.report.Run([]selftest.Step{
		{Name: "driver", Run: t.openDriver}, {Name: "start", Run: t.start}, {Name: "progress", Run: t.seeProgress},
		{Name: "recorder", Run: t.seeRecord}, {Name: "snapshot", Run: t.snapshot}, {Name: "program", Run: t.awaitEnd}, {Name: "start again", Run: t.start}, {Name: "dump", Run: t.dump},
	})
	return &t.report
}

func (t *test) openDriver() (string, error) {
	gpus, err := listGPUs()
	if len(gpus) == 0 {
		return "", cmp.Or(err, errors.New("nvidia-smi lists no GPU"))
	}
	for _, g := range gpus {
		t.report.Describe("GPU %d: %s, %s", g.ID, g.Name, g.Arch)
	}
	var problems []error
	t.env, err = t.driver.Environment(os.Environ(), func(message string) { problems = append(problems, errors.New(message)) })
	if err == nil {
		if t.recorder, err = recorder.New(true); err == nil {
			t.env = t.recorder.Environment(t.env)
		}
	}
	return "version " + gpus[0].driver, errors.Join(append(problems, err)...)
}

func (t *test) start() (detail string, err error) {
	t.stop()
	r := &run{ended: make(chan struct{})}
	t.run, r.tracer = r, tracer.New(tracer.Hooks{
		Started: func(start tracer.Start) {
			r.drop()
			p, _ := t.driver.newProcess(nil, start.PID, func(string) {}) // Without it the wait below fails.
			if record, err := t.recorder.Open(start.PID); err == nil && p != nil {
				p.Inform(record)
				r.record.Store(record)
			}
			r.process.Store(p)
		},
		Exited: func(_ procfs.PID, status unix.WaitStatus) {
			r.status = status
			close(r.ended)
		},
	})
	if r.pid, err = r.tracer.Launch(tracer.Program{Argv: t.argv, Env: t.env}); err != nil {
		return "", err
	}
	return "it has a context, and the driver awaits requests for a dump", t.await("start CUDA with dumps turned on", func(p *process) bool {
		return p.UsesGPU() && len(p.matches(p.env.Pipe())) > 0
	})
}

// await looks at the process until done says so. What completes "the program did not …".
func (t *test) await(what string, done func(*process) bool) error {
	const lookInterval = 20 * time.Millisecond
	for timeout := time.After(t.options.Timeout); ; {
		if p := t.run.process.Load(); p != nil && closed(p.begun) {
			return errors.New("the program faulted: choose a healthy one")
		} else if p != nil && done(p) {
			return nil
		}
		select {
		case <-t.run.ended:
			return selftest.EndedEarly(t.run.status, what)
		case <-timeout:
			return fmt.Errorf("the program did not %s within %v", what, t.options.Timeout)
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-time.After(lookInterval):
		}
	}
}

func (t *test) awaitKernel() error {
	return t.await("run a kernel", func(p *process) bool {
		record := t.run.record.Load()
		return record != nil && (record.Blocked() || record.AwaitsGPU()) || p.driver.load.busy(p.pid, time.Time{})
	})
}

func (t *test) seeProgress() (string, error) {
	err := t.awaitKernel()
	if err == nil && hashCommands(t.run.pid) == 0 {
		err = errors.New("its command buffers cannot be read, so --hang-after would notice nothing")
	}
	return "a kernel runs, and its command buffers can be read", err
}

func (t *test) seeRecord() (string, error) {
	record := t.run.record.Load()
	switch {
	case record == nil || record.Calls() == 0:
		return "it saw no call, as the program does not load preloads or launches in another way", nil
	case !record.Guarding():
		return "", errors.New("it does not know this driver's way to a dump, so a fault at a kernel's end may go unreported")
	}
	return "it sees the program's calls, and guards its waits", nil
}

func (t *test) snapshot() (string, error) {
	moment, err := t.run.process.Load().Capture(shrink.Mini)
	if err != nil {
		return "", err
	}
	plan, err := t.writeAndReread(moment, "")
	if err != nil {
		return "", err
	}
	return "kept " + terminal.Size(plan.Size()) + " of the host's side, and read it back", nil
}

func (t *test) awaitEnd() (string, error) {
	return selftest.AwaitEnd(t.ctx, t.run.ended, &t.run.status, t.options.Timeout)
}

func (t *test) dump() (string, error) {
	if err := t.awaitKernel(); err != nil {
		return "", err
	}
	began := time.Now()
	moment, err := t.run.process.Load().CaptureAndEnd(t.ctx, func() {})
	if err != nil {
		return "", err
	}
	took := time.Since(began).Round(time.Millisecond)
	plan, err := t.writeAndReread(moment, t.options.Dump)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("the driver gave %s in %v and ended the program; kept %s, and read the same back",
		terminal.Count(len(moment.Snapshot.Waves), "warp"), took, terminal.Size(plan.Size())), nil
}

func (t *test) writeAndReread(moment *source.Moment, path string) (*shrink.Plan, error) {
	plan, err := shrink.PrepareDump(moment.Dump, shrink.Options{})
	if err != nil {
		return nil, err
	}
	return plan, selftest.WriteAndReread(plan, moment.Snapshot, path)
}

func (r *run) drop() {
	if p := r.process.Swap(nil); p != nil {
		p.Close()
	}
	if record := r.record.Swap(nil); record != nil {
		record.Unlink()
		record.Close()
	}
}

// stop leaves no program behind: it was started only for the test.
func (t *test) stop() {
	r := t.run
	if r == nil {
		return
	}
	if r.pid != 0 && !closed(r.ended) {
		_ = unix.Kill(int(r.pid), unix.SIGKILL)
	}
	r.tracer.Close()
	r.drop()
}
