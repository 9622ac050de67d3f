package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/output"
	"gpudbg/internal/watch/listen"
	"gpudbg/internal/watch/source"
)

func snapshotCommand() *cobra.Command {
	var (
		pid    procfs.PID
		dumps  dumpFlags
		file   output.Flags
		endJob bool
		job    bool
	)
	cmd := &cobra.Command{
		Use:   "snapshot [flags] -o FILE PID",
		Short: "Dump a running process, and let it go on",
		Long: `Dump a running process, and let it go on unharmed: the way to look into a hang.

Its GPU queues stand still only while the waves are copied; with --level args or
full, until the dump is written. If gpudbg watch holds the process, that listener
is asked.

With --job it dumps every process under PID into the folder that -o names, also those
without a GPU, and prints what gpucore triage says of that folder.

NVIDIA's driver shows warps only by ending the GPU work of the process. That needs
--end-job, and a job started under gpudbg watch or with the driver's variables.`,
		Example: "  gpudbg snapshot -o hang.core 4711 && gpucore explain hang.core\n  gpudbg snapshot --job -o dumps $(pgrep -of bin/torchrun)",
		Args:    onePID(&pid),
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := dumps.options()
			if err != nil {
				return err
			}
			if job {
				return snapshotJob(cmd, pid, options, endJob, file.Path)
			}
			if err := file.Check(cmd, nil); err != nil {
				return err
			}
			ctx, stop := listen.Interruptible(cmd.Context())
			defer stop()
			var summary *listen.Summary
			err = withDrivers(source.Options{Level: options.Level}, func(drivers []source.Driver) error {
				return file.Save(cmd, nil, func(w io.Writer, _ func(done, total int64)) (err error) {
					summary, err = listen.Snapshot(ctx, drivers, pid, options, endJob, w)
					return err
				})
			})
			if err != nil {
				return err
			}
			cli.Warn(cmd.ErrOrStderr(), summary.Warnings...)
			if !file.Streams() {
				fmt.Fprintln(cmd.OutOrStdout(), terminal.Clean(summary.Verdict))
			}
			return nil
		},
	}
	file.AddTo(cmd, "write to `FILE`: compressed if it ends in .zst or .gz, - for standard output")
	cmd.Flags().BoolVar(&endJob, "end-job", false, "allow a dump that the process does not survive: on NVIDIA the only one with warps")
	cmd.Flags().BoolVar(&job, "job", false, "take PID and every process under it, into a folder")
	dumps.addTo(cmd)
	return cmd
}
