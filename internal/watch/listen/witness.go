package listen

import (
	"context"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
)

// witness is an idle process beside the job, which gets what is sent to their whole group.
// A tracer is not told of the signals that the job itself takes by sigwait or a signalfd.
type witness struct {
	// pid is 0 if it could not be started, and job until that has been.
	pid procfs.PID
	job atomic.Int64
}

const witnessMark = "GPUDBG_SIGNAL_WITNESS=1"

func isWitness(pid procfs.PID) bool { return slices.Contains(pid.Environment(), witnessMark) }

func (w *witness) start(jobGot func(unix.Signal)) (stop func()) {
	var t *tracer.Tracer
	t = tracer.New(tracer.Hooks{Signalled: func(thread tracer.Thread, s unix.Signal) (hold bool) {
		if job := int(w.job.Load()); job != 0 {
			if group, _ := unix.Getpgid(job); group == unix.Getpgrp() {
				jobGot(s)
			}
		}
		go func() { _ = t.Continue(thread.ID, 0) }()
		return true
	}})
	cat := exec.CommandContext(context.Background(), "cat")
	cat.Env = []string{witnessMark}
	// Its input ends with this process, however that ends.
	if _, err := cat.StdinPipe(); err != nil || cat.Start() != nil {
		return t.Close
	}
	if pid := procfs.PID(cat.Process.Pid); t.Seize(pid, tracer.MainThread) == nil {
		w.pid = pid
	}
	return func() {
		t.Close()
		_, _ = cat.Process.Kill(), cat.Wait()
	}
}

// settle waits until it has told of the signals that it has got so far.
func (w *witness) settle() {
	const patience = 2 * time.Second
	for began := time.Now(); time.Since(began) < patience; time.Sleep(time.Millisecond) {
		if status, _ := w.pid.Status(); status.Parent != procfs.Self() || status.State != 'R' && status.State != 't' {
			return
		}
	}
}
