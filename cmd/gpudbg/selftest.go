package main

import (
	"errors"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/watch/listen"
	"gpudbg/internal/watch/selftest"
)

func selftestCommand() *cobra.Command {
	var options selftest.Options
	cmd := &cobra.Command{
		Use:   "selftest [flags] -- PROGRAM [ARG...]",
		Short: "Check gpudbg on this machine's GPU, and print a report",
		Long: `Check gpudbg on this machine's GPU: attach, dump, and let the program go on. It prints
a report to send with a bug report, or to tell us that your GPU works.

PROGRAM must itself keep a GPU busy for a few seconds, and then exit with 0 if its
results are right. Use a machine whose GPUs nobody else needs just then.
On NVIDIA it runs twice, and the second time the driver's dump ends it.`,
		Example:               "  gpudbg selftest -- python3 matmul.py",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cli.UsageError("name a GPU program to try: -- PROGRAM")
			}
			if options.Dump != "" {
				if err := checkFileName(options.Dump); err != nil {
					return err
				}
				if err := safefile.Check(options.Dump, safefile.WriteOptions{}); errors.Is(err, fs.ErrExist) {
					return errors.New(options.Dump + " exists: choose another name")
				} else if err != nil {
					return err
				}
			}
			here, err := vendorsHere()
			if err != nil {
				return err
			}
			ctx, stop := listen.Interruptible(cmd.Context())
			defer stop()
			report := here[0].selftest(ctx, args, options)
			if err := report.WriteText(cmd.OutOrStdout()); err != nil || report.Passed() {
				return err
			}
			return cli.ExitFailed
		},
	}
	cli.TakesProgram(cmd)
	cmd.Flags().StringVarP(&options.Dump, "output", "o", "", "keep the dump as `FILE`")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "wait this long for the program's first waves, and for its end")
	return cmd
}
