package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpudbg/coredump"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
)

// Summary is what a snapshot shows, in brief.
type Summary struct {
	Verdict  string   `json:"verdict"`
	Waves    int      `json:"waves"`
	Warnings []string `json:"warnings"`
}

// Snapshot writes a dump of a running process to out, and lets the process go on.
// If a listener holds the process, that does it.
func Snapshot(ctx context.Context, pid procfs.PID, options shrink.Options, out io.Writer) (*Summary, error) {
	if conn := dialHolder(pid); conn != nil {
		defer conn.Close()
		result, err := ask(ctx, conn, request{PID: pid, Snapshot: &snapshotRequest{options.Level, options.MaxSize}}, options.Symbols, out)
		return result.Summary, err
	}
	var warnings []string
	visit, err := live.Visit(pid, live.Options{Warn: func(message string) { warnings = append(warnings, message) }})
	if err != nil {
		return nil, err
	}
	defer visit.Close()
	var image *coredump.Image
	if err = visit.Poll(); err == nil {
		image, err = captureSuspended(visit.Process, options.Level)
	}
	var summary *Summary
	// A fault is forwarded on leaving, and then the memory is gone.
	if err == nil && (!resumesEarly(options.Level) || visit.Raised() != 0) {
		summary, err = writeSnapshot(ctx, image, options, out)
	}
	if err = errors.Join(err, visit.Leave()); err == nil && summary == nil {
		summary, err = writeSnapshot(ctx, image, options, out)
	}
	if err != nil {
		return nil, explainRefusal(pid, err)
	}
	summary.Warnings = append(warnings, summary.Warnings...)
	return summary, nil
}

func writeSnapshot(ctx context.Context, image *coredump.Image, options shrink.Options, out io.Writer) (*Summary, error) {
	plan, err := prepare(image, options)
	if err == nil {
		err = plan.Write(cancellable{ctx, out}, nil)
	}
	if err != nil {
		return nil, err
	}
	return &Summary{plan.Verdict.Summary, plan.Verdict.WaveCount, plan.Verdict.Warnings}, nil
}

type cancellable struct {
	ctx context.Context
	out io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.out.Write(p)
}

// Sample samples a running process until the options or the context say to stop. If a listener
// holds the process, that does it. A fault meanwhile is forwarded without a dump.
func Sample(ctx context.Context, pid procfs.PID, options sample.Options, files symbols.Options, warnings io.Writer) (*sample.Profile, error) {
	if conn := dialHolder(pid); conn != nil {
		defer conn.Close()
		result, err := ask(ctx, conn, request{PID: pid, Sample: &options}, files, io.Discard)
		return result.Profile, err
	}
	l, err := newListener(Options{Scope: tracer.MainThread, Stderr: warnings})
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.seize(pid); err != nil {
		return nil, err
	}
	w, err := l.workerOf(pid)
	if err != nil {
		return nil, err
	}
	return w.sample(ctx, options, files)
}

// explainRefusal points from a launcher, which is the pid that people know, to its workers.
func explainRefusal(pid procfs.PID, err error) error {
	if !errors.Is(err, live.ErrNoRuntime) {
		return err
	}
	var workers []int
	users, _ := kfd.Processes() // Without the list there is only no hint.
	family := pid.Descendants()
	for _, user := range users {
		if user.Queues > 0 && slices.Contains(family, procfs.PID(user.PID)) {
			workers = append(workers, user.PID)
		}
	}
	hint := "`gpudbg ps` lists the processes that use a GPU"
	if len(workers) > 0 {
		hint = "name one of its workers: " + terminal.Ranges(workers)
	}
	return fmt.Errorf("process %d uses no GPU (%w): %s", pid, live.ErrNoRuntime, hint)
}
