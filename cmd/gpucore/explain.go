package main

import (
	"slices"

	"github.com/spf13/cobra"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/diagnose/report"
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
			options, warnings, err := logs.options(dump)
			if err != nil {
				return err
			}
			verdict := diagnose.Explain(dump.Snapshot, table, options)
			verdict.Warnings = append(verdict.Warnings, warnings...)
			cli.Warn(cmd.ErrOrStderr(), verdict.Warnings...)
			if asJSON {
				return report.JSON(cmd.OutOrStdout(), verdict)
			}
			layout := report.OptionsFor(cmd.OutOrStdout(), table)
			layout.Full = all
			// Sources are sought only now. Of the earlier warnings, the verdict has those that apply.
			earlier := table.Warnings()
			err = report.Text(cmd.OutOrStdout(), verdict, layout)
			cli.Warn(cmd.ErrOrStderr(), slices.DeleteFunc(table.Warnings(), func(w string) bool { return slices.Contains(earlier, w) })...)
			return err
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

// options joins what the dump and the logs say of the fault.
func (f logFlags) options(dump *coredump.Dump) (options diagnose.Options, warnings []string, err error) {
	logs := make([]diagnose.Log, len(f))
	for i, path := range f {
		logs[i].Name = path
		if logs[i].Log, err = readLog(path); err != nil {
			return options, nil, err
		}
	}
	options, warnings = diagnose.OptionsWithLogs(dump, logs)
	return options, warnings, nil
}
