package listen

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
)

// takeSlot waits for a turn to make a dump.
func (l *listener) takeSlot(ctx context.Context) (release func(), err error) {
	select {
	case l.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return func() {
		debug.FreeOSMemory() // The listener may now sleep for days, and the collector with it.
		<-l.slots
	}, nil
}

// capture returns a process that is to go on. Unless the moment is held, it already has.
func (w *worker) capture(level shrink.Level) (*source.Moment, error) {
	moment, err := w.process.Capture(level)
	if err == nil && !moment.Held {
		err = w.process.Resume()
	}
	return moment, err
}

// captureAndEnd keeps the launcher, which will see other ranks fail, from ending the process in the middle of its dump.
func (w *worker) captureAndEnd(ctx context.Context, ender source.Ender, asked func()) (*source.Moment, error) {
	w.shield.raise()
	defer w.shield.lower(w.listener.tracer)
	moment, err := ender.CaptureAndEnd(ctx, asked)
	w.faulted = w.faulted || err == nil
	return moment, err
}

// prepare turns a bug in the analysis into an error: the job must not pay for it with a hang.
// w is nil for a process that no listener holds.
func (w *worker) prepare(moment *source.Moment, options shrink.Options) (plan *shrink.Plan, err error) {
	defer func() {
		if bug := recover(); bug != nil {
			err = fmt.Errorf("a bug in gpudbg: %v", bug)
		}
	}()
	options.Symbols = source.SymbolsFor(procfs.PID(moment.Origin.PID.Value), options.Symbols)
	if w != nil {
		moment.Origin.StalledSeconds = w.stalledFor.Seconds()
		addThreads(&moment.Origin, w.listener.tracer)
		w.addLaunches(moment, options.Symbols)
	}
	return shrink.PrepareDump(moment.Dump, options)
}

// dump writes a dump into the listener's folder, and prints the verdict even if the disk is full.
func (w *worker) dump(moment *source.Moment, event, kind string) {
	l, who := w.listener, describe(moment.Origin)
	plan, err := w.prepare(moment, l.options.Dump)
	if err != nil {
		l.warn("%s in %s, which cannot be dumped: %v", event, who, err)
		return
	}
	name := shrink.FileName(moment.Origin)
	if ext := filepath.Ext(name); kind != "" {
		name = strings.TrimSuffix(name, ext) + "." + kind + ext
	}
	path := shrink.FreePath(l.options.Dir, name)
	err = plan.WriteFile(path, safefile.WriteOptions{}, nil)

	l.printing.Lock()
	defer l.printing.Unlock()
	l.say("%s in %s", event, who)
	cli.Warn(l.options.Stderr, plan.Verdict.Warnings...)
	if err != nil {
		path = ""
	}
	l.printVerdict(plan, path)
	if err != nil {
		l.warn("the dump is lost: %v", err)
	} else {
		l.say("wrote %s (%s)", path, sizeOf(path))
	}
}

// printVerdict ignores errors: a closed pipe must not keep the fault from the job.
func (l *listener) printVerdict(plan *shrink.Plan, path string) {
	out := l.options.Stdout
	if !l.options.JSON {
		_ = report.Text(out, plan.Verdict, report.OptionsFor(out, plan.Table))
		return
	}
	document := struct {
		report.Document
		PID  int     `json:"pid"`
		Rank *int    `json:"rank"`
		Dump *string `json:"dump"`
	}{Document: report.Document{Schema: cli.Schema, Verdict: plan.Verdict}, PID: plan.Origin.PID.Value}
	if rank, ok := plan.Origin.Rank.Get(); ok {
		document.Rank = &rank
	}
	if path != "" {
		document.Dump = &path
	}
	_ = cli.WriteJSONLine(out, document)
}

func sizeOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "since moved"
	}
	return terminal.Size(info.Size())
}

func describe(origin coredump.Origin) string {
	if rank, ok := origin.Rank.Get(); ok {
		return fmt.Sprintf("process %v (%s, rank %d)", origin.PID, origin.Program, rank)
	}
	return fmt.Sprintf("process %v (%s)", origin.PID, origin.Program)
}
