package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/job/rank"
	"gpudbg/internal/store/collect"
	"gpudbg/wave"
)

const defaultQuota = 10 << 30

func collectCommand() *cobra.Command {
	var (
		options  collect.Options
		pid, uid uint32
		quota    = cli.Size(defaultQuota)
	)
	cmd := &cobra.Command{
		Use:   "collect [flags] -o DIR",
		Short: "Receive cores from a pipe, and keep a mini dump of each crash",
		Long: `Receive a core on standard input, as the ROCm runtime and Linux send them.

The GPU half and the host half of a process are paired, whichever comes first,
and replaced by one mini dump in DIR. Until then a half waits in DIR/unpaired.
All of DIR stays within the quota: large data buffers are dropped first, and the
dump records which. What happened is added to DIR/collect.log.`,
		Example: `  echo '|/usr/bin/gpucore collect -o /var/crash/gpu --pid %p' >/proc/sys/kernel/core_pattern
  export HSA_COREDUMP_PATTERN='|/usr/bin/gpucore collect -o /var/crash/gpu --pid %p'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return cli.UsageError("collect reads a core from standard input; for a file, use `gpucore shrink`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if terminal.IsTerminal(os.Stdin) {
				return cli.UsageError("collect reads a core from a pipe, and standard input is a terminal")
			}
			options.Quota = int64(quota)
			options.Host, _ = os.Hostname() // the dump then has no host
			options.PID = wave.Optional[int]{Value: int(pid), Known: pid != 0}
			options.Owner = wave.Optional[int]{Value: int(uid), Known: cmd.Flags().Changed("uid")}
			// The runtime's handler inherits the job's environment; the kernel's has none.
			options.Rank = rank.Of(os.Environ())
			result, err := collect.Run(os.Stdin, options)
			if err != nil {
				collect.Log(options.Dir, err.Error())
				return err
			}
			collect.Log(options.Dir, strings.Join(append([]string{result.String()}, result.Warnings...), "; "))
			cli.Warn(cmd.ErrOrStderr(), result.Warnings...)
			// Standard output is the job's.
			fmt.Fprintln(cmd.ErrOrStderr(), "gpucore collect:", terminal.Clean(result.String()))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Dir, "output", "o", "", "keep dumps in `DIR`")
	flags.Var(&quota, "quota", "the most disk space that DIR may take")
	flags.Var(&options.Shrink.Level, "level", "how much to keep: mini, args or full")
	flags.Uint32Var(&pid, "pid", 0, "the process's `PID` (%p), which tells forked workers apart")
	flags.Uint32Var(&uid, "uid", 0, "give the files to user `UID` (%u, which only the kernel fills in)")
	flags.StringArrayVar(&options.Shrink.Symbols.SearchPath, "search-path", nil, "look for programs in `DIR` too (repeatable)")
	flags.StringVar(&options.Shrink.Symbols.Sysroot, "sysroot", "", "`DIR` is the crashed process's file system")
	_ = cmd.MarkFlagRequired("output") // fails only for an unknown flag
	return cmd
}
