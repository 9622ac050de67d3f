package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

func explainCommand() *cobra.Command {
	var (
		dumps       dumpFlags
		logs        logFlags
		asJSON, all bool
	)
	cmd := &cobra.Command{
		Use:   "explain [flags] DUMP...",
		Short: "Say on one screen where a GPU crashed or hangs, and why",
		Long: `Say on one screen where a GPU crashed or hangs, and why: the kernel, line,
instruction, lanes, address and argument, and how sure that is.

The confidence is "certain" only if the dump admits no other explanation. The
job's error output or the kernel's log, given with --log, names the page of a
memory fault, which often settles what the dump alone cannot.`,
		Example: "  gpucore explain gpucore.1234 core\n  gpucore explain --log slurm-42.out --search-path build crash.core",
		Args:    oneDump,
		RunE: func(cmd *cobra.Command, args []string) error {
			dump, table, err := dumps.open(cmd, args)
			if err != nil {
				return err
			}
			defer dump.Close()
			verdict, err := logs.explain(dump, table)
			if err != nil {
				return err
			}
			cli.Warn(cmd.ErrOrStderr(), verdict.Warnings...)
			if asJSON {
				return report.JSON(cmd.OutOrStdout(), verdict)
			}
			layout := report.OptionsFor(cmd.OutOrStdout(), table)
			layout.Full = all
			return report.Text(cmd.OutOrStdout(), verdict, layout)
		},
	}
	dumps.addTo(cmd)
	logs.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&all, "all", false, "show every frame, argument, group and buffer, and whole names")
	return cmd
}

// logFlags are the logs that may settle a verdict.
type logFlags []string

func (f *logFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar((*[]string)(f), "log", nil, "take the faulting page from `FILE`: the job's output or the kernel's log (repeatable)")
}

// explain diagnoses a dump. Logs help to find an AMD GPU's fault, and can only confirm an NVIDIA GPU's.
func (f logFlags) explain(dump *coredump.Dump, table *symbols.Table) (*diagnose.Verdict, error) {
	if dump.Snapshot.Vendor != wave.NVIDIA {
		options, warnings, err := f.options(dump)
		if err != nil {
			return nil, err
		}
		verdict := diagnose.Explain(dump.Snapshot, table, options)
		verdict.Warnings = append(verdict.Warnings, warnings...)
		return verdict, nil
	}
	verdict := diagnose.Explain(dump.Snapshot, table, diagnose.OptionsFor(dump.Origin))
	for _, path := range f {
		log, err := gpulog.ScanFile(path)
		if err != nil {
			return nil, err
		}
		verdict.Warnings = append(verdict.Warnings, log.Warnings...)
		diagnose.CompareLog(verdict, log, path)
	}
	return verdict, nil
}

// options joins what the dump and the logs say of the fault.
func (f logFlags) options(dump *coredump.Dump) (options diagnose.Options, warnings []string, err error) {
	options = diagnose.OptionsFor(dump.Origin)
	for _, path := range f {
		log, err := gpulog.ScanFile(path)
		if err != nil {
			return options, nil, err
		}
		pages := diagnose.ReportedPages(log, dump.Origin.PID)
		options.FaultPages, warnings = append(options.FaultPages, pages...), append(warnings, log.Warnings...)
		if len(pages) == 0 {
			warnings = append(warnings, fmt.Sprintf("%s names no faulting address for this process", path))
		}
	}
	return options, warnings, nil
}
