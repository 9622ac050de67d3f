package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
	"gpudbg/internal/job/triage"
)

func logCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "log FILE",
		Short: "Say what a log shows: the first cause, the rank, and what to do",
		Long: `Log reads a job's output or the kernel's log, and opens with its verdict: what
failed first, on which rank, and what to do. Then it puts what the runtimes,
drivers, frameworks and tools said into plain words.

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
			name := args[0]
			if name == "-" {
				name = "stdin"
			}
			report := triage.OfLog(log, name)
			if !asJSON {
				return writeLog(cmd.OutOrStdout(), log, report)
			}
			return cli.WriteJSON(cmd.OutOrStdout(), struct {
				Schema       int             `json:"schema"`
				CulpritRanks []int           `json:"culprit_ranks"`
				Action       answer.Action   `json:"action"`
				Verdict      *triage.Verdict `json:"verdict"`
				*gpulog.Log
			}{cli.Schema, report.CulpritRanks, report.Action, report.Verdict, log})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func writeLog(w io.Writer, log *gpulog.Log, report *triage.Report) error {
	if report.Verdict != nil {
		if err := triage.WriteVerdict(w, report); err != nil {
			return err
		}
		if _, err := io.WriteString(w, "\n"); err != nil {
			return err
		}
	}
	return gpulog.WriteText(w, log)
}
