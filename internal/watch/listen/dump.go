package listen

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/kfd"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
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

// resumesEarly reports whether a dump of that level can be written from a copy. The
// others hold buffers, which must be read while the kernels that write them stand still.
func resumesEarly(level shrink.Level) bool { return level != shrink.Args && level != shrink.Full }

// capture returns the image of a process that is to go on. If the queues are still
// suspended afterwards, the image is good only until they resume.
func capture(p *live.Process, level shrink.Level) (*coredump.Image, error) {
	image, err := captureSuspended(p, level)
	if err == nil && resumesEarly(level) {
		err = p.Resume()
	}
	return image, err
}

func captureSuspended(p *live.Process, level shrink.Level) (*coredump.Image, error) {
	if err := suspend(p); err != nil {
		return nil, err
	}
	if !resumesEarly(level) {
		return p.Image()
	}
	image, _, err := p.Copy()
	return image, err
}

// SymbolsFor looks for files as the process itself would: in its container and its working folder.
func SymbolsFor(pid procfs.PID, options symbols.Options) symbols.Options {
	theirs, err := os.Stat(pid.Path("root"))
	if ours, _ := os.Stat("/"); err == nil && options.Sysroot == "" && !os.SameFile(ours, theirs) {
		options.Sysroot = pid.Path("root")
	}
	options.SearchPath = append(slices.Clip(options.SearchPath), pid.Path("cwd"))
	return options
}

// prepare turns a bug in the analysis into an error: the job must not pay for it with a hang.
func prepare(image *coredump.Image, options shrink.Options) (plan *shrink.Plan, err error) {
	defer func() {
		if bug := recover(); bug != nil {
			err = fmt.Errorf("a bug in gpudbg: %v", bug)
		}
	}()
	options.Symbols = SymbolsFor(procfs.PID(image.Origin.PID.Value), options.Symbols)
	return shrink.Prepare(image, options)
}

// dumpFault keeps the queues suspended until the dump is on disk: the process is about to die.
func (w *worker) dumpFault() {
	l, p := w.listener, w.process
	release, _ := l.takeSlot(context.Background())
	defer release()
	image, err := p.Image()
	if err != nil {
		l.warn("cannot dump process %d: %v", p.PID, err)
		return
	}
	raised, event := p.Raised(), "a GPU fault from before gpudbg attached"
	if raised.Has(kfd.WaveMemoryViolation | kfd.WaveApertureViolation) {
		raised &^= kfd.DeviceMemoryViolation
	}
	if raised != 0 {
		event = fmt.Sprintf("GPU fault (%v)", raised)
	}
	l.dump(image, event, "")
}

// dump writes a dump into the listener's folder, and prints the verdict even if the disk is full.
func (l *listener) dump(image *coredump.Image, event, kind string) {
	who := describe(image.Origin)
	plan, err := prepare(image, l.options.Dump)
	if err != nil {
		l.warn("%s in %s, which cannot be dumped: %v", event, who, err)
		return
	}
	name := shrink.FileName(image.Origin)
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
