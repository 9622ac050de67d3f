package listen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// Summary is what a snapshot shows, in brief.
type Summary struct {
	Verdict  string   `json:"verdict"`
	Waves    int      `json:"waves"`
	Warnings []string `json:"warnings"`
}

// Snapshot writes a dump of a running process to out, and lets the process go on, unless endJob
// allows a dump that it does not survive. If a listener holds the process, that does it.
func Snapshot(ctx context.Context, drivers []source.Driver, pid procfs.PID, options shrink.Options, endJob bool, out io.Writer) (*Summary, error) {
	return snapshot(ctx, drivers, pid, options, wish{EndJob: endJob}, out)
}

func snapshot(ctx context.Context, drivers []source.Driver, pid procfs.PID, options shrink.Options, asked wish, out io.Writer) (*Summary, error) {
	if conn := dialHolder(pid); conn != nil {
		defer conn.Close()
		result, err := ask(ctx, conn, request{PID: pid, Snapshot: &snapshotRequest{options.Level, options.MaxSize, asked}}, options.Symbols, out)
		return result.Summary, err
	}
	// Once a driver has attached, it has the main thread to itself.
	threads, written, err := readThreads(pid, nil), &countingWriter{out: out}, source.ErrNoGPU
	for _, driver := range drivers {
		var summary *Summary
		if summary, err = visit(ctx, driver, pid, threads, options, asked.EndJob, written); err == nil {
			return summary, nil
		} else if !errors.Is(err, source.ErrNoGPU) {
			break
		}
	}
	if !asked.OrHost || written.bytes > 0 {
		return nil, explainRefusal(drivers, pid, err)
	}
	moment, err := hostMoment(pid, threads, err)
	if err != nil {
		return nil, err
	}
	return writeSnapshot(ctx, nil, moment, options, out)
}

type countingWriter struct {
	out   io.Writer
	bytes int
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return c.out.Write(p)
}

func visit(ctx context.Context, driver source.Driver, pid procfs.PID, threads *wave.HostThreads, options shrink.Options, endJob bool, out io.Writer) (summary *Summary, err error) {
	var warnings []string
	process, err := driver.Visit(pid, func(message string) { warnings = append(warnings, message) })
	if err != nil {
		return nil, err
	}
	defer process.Close()
	var moment *source.Moment
	if ender, ok := process.(source.Ender); ok && endJob {
		moment, err = ender.CaptureAndEnd(ctx, func() {})
	} else {
		moment, err = process.Capture(options.Level)
	}
	if err == nil {
		moment.Origin.Threads = threads
	}
	if err == nil && moment.Held {
		summary, err = writeSnapshot(ctx, nil, moment, options, out)
	}
	if err = errors.Join(err, process.Detach()); err == nil && summary == nil {
		summary, err = writeSnapshot(ctx, nil, moment, options, out)
	}
	if err != nil {
		return nil, err
	}
	summary.Warnings = append(warnings, summary.Warnings...)
	return summary, nil
}

func writeSnapshot(ctx context.Context, w *worker, moment *source.Moment, options shrink.Options, out io.Writer) (*Summary, error) {
	plan, err := w.prepare(moment, options)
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
// The options and the profile are those of the driver's [source.Sampler].
func Sample(ctx context.Context, driver source.Driver, pid procfs.PID, options json.RawMessage, files symbols.Options, warnings io.Writer) (json.RawMessage, error) {
	if conn := dialHolder(pid); conn != nil {
		defer conn.Close()
		result, err := ask(ctx, conn, request{PID: pid, Sample: options}, files, io.Discard)
		return result.Profile, err
	}
	l := newListener(Options{Drivers: []source.Driver{driver}, Scope: tracer.MainThread, Stderr: warnings})
	defer l.close()
	if err := l.seize(pid); err != nil {
		return nil, err
	}
	w, err := l.workerOf(ctx, pid)
	if err != nil {
		return nil, err
	}
	return w.sample(ctx, options, files)
}

// explainRefusal points from a launcher, which is the pid that people know, to its workers.
func explainRefusal(drivers []source.Driver, pid procfs.PID, err error) error {
	if !errors.Is(err, source.ErrNoGPU) {
		return err
	}
	var workers []int
	family := pid.Descendants()
	for _, driver := range drivers {
		for _, user := range driver.Users() {
			if slices.Contains(family, user) {
				workers = append(workers, int(user))
			}
		}
	}
	hint := "`gpudbg ps` lists the processes that use a GPU, and --job takes any"
	if len(workers) > 0 {
		hint = "name one of its workers: " + terminal.Ranges(workers)
	}
	return fmt.Errorf("process %d uses no GPU (%w): %s", pid, source.ErrNoGPU, hint)
}
