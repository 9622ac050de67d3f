package main

import (
	"time"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/job/gpulog"
)

func logCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "log FILE",
		Short: "Find the GPU faults in a log, and say what they mean",
		Long: `Log reads a job's output or the kernel's log, and puts what the runtimes, the
debug agent and the drivers said about GPU faults into plain words.

FILE may be compressed or in an archive, and - is standard input. For many
logs, use triage.`,
		Example: `  gpucore log slurm-1234.out
  sudo dmesg -T | gpucore log -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return cli.UsageError("name one log, or - for standard input; `gpucore triage` takes many")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var log *gpulog.Log
			var err error
			if args[0] == "-" {
				log, err = gpulog.ScanStream(cmd.InOrStdin(), time.Now())
			} else {
				log, err = readLog(args[0])
			}
			if err != nil {
				return err
			}
			cli.Warn(cmd.ErrOrStderr(), log.Warnings...)
			if !asJSON {
				return gpulog.WriteText(cmd.OutOrStdout(), log)
			}
			return cli.WriteJSON(cmd.OutOrStdout(), struct {
				Schema int `json:"schema"`
				*gpulog.Log
			}{cli.Schema, log})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
