package main

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpudbg/coredump"
	"gpudbg/internal/debug/adapter"
	"gpudbg/internal/debug/session"
)

func dapCommand() *cobra.Command {
	var defaults sessionFlags
	cmd := &cobra.Command{
		Use:   "dap",
		Short: "Show a dump in an editor, over the Debug Adapter Protocol",
		Long: `Speak the Debug Adapter Protocol on standard input and output, for VS Code, Neovim
and other editors. "launch" takes "dump", a list of one or two files. It opens no port.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var dump *coredump.Dump
			defer func() {
				if dump != nil {
					dump.Close()
				}
			}()
			defer cmd.SetErr(nil)
			return adapter.Serve(cmd.Context(), cmd.Root().Name(), cmd.InOrStdin(), cmd.OutOrStdout(), func(config adapter.Config, output *os.File) (opened *session.Session, err error) {
				if config.Attach || len(config.Dump) == 0 {
					return nil, errors.New(`gpucore dap takes "launch" with "dump", a list of files; gpudbg dap runs programs`)
				}
				if err := oneDump(cmd, config.Dump); err != nil {
					return nil, err
				}
				flags := defaults
				flags.dumps.searchPath, flags.logs = slices.Concat(config.SearchPath, flags.dumps.searchPath), slices.Concat(config.Log, flags.logs)
				flags.dumps.sysroot = cmp.Or(config.Sysroot, flags.dumps.sysroot)
				cmd.SetErr(output)
				dump, opened, err = flags.open(cmd, config.Dump)
				return opened, err
			})
		},
	}
	defaults.addTo(cmd)
	return cmd
}
