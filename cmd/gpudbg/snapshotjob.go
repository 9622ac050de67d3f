package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/job/triage"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/listen"
	"gpudbg/internal/watch/source"
)

// snapshotJob needs no driver: the host's stacks tell most of a hang.
func snapshotJob(cmd *cobra.Command, pid procfs.PID, options shrink.Options, endJob bool, dir string) error {
	if dir == "" || dir == "-" {
		return cli.UsageError("with --job, -o names a folder")
	}
	ctx, stop := listen.Interruptible(cmd.Context())
	defer stop()
	var paths []string
	opened := false
	take := func(drivers []source.Driver) (err error) {
		opened = true
		paths, err = listen.SnapshotJob(ctx, drivers, pid, options, endJob, dir, func(message string) { cli.Warn(cmd.ErrOrStderr(), message) })
		return err
	}
	err := withDrivers(source.Options{Level: options.Level}, take)
	if !opened {
		if _, none := vendorsHere(); none == nil {
			cli.Warn(cmd.ErrOrStderr(), fmt.Sprintf("only the host's side is taken: %v", err))
		}
		err = take(nil)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "wrote %s to %s\n", terminal.Count(len(paths), "dump"), terminal.Clean(dir))
	report := triage.Run([]string{dir}, triage.Options{Workers: runtime.NumCPU(), SearchPath: options.Symbols.SearchPath, Sysroot: options.Symbols.Sysroot})
	cli.Warn(cmd.ErrOrStderr(), report.Warnings...)
	return triage.WriteText(cmd.OutOrStdout(), report)
}

// explainJob prints the verdict on a job that a watcher has found hanging.
func explainJob(dir string, out io.Writer) {
	_ = triage.WriteVerdict(out, triage.Run([]string{dir}, triage.Options{})) // A closed output must not end the watch.
}
