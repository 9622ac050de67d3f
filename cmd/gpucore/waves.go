package main

import (
	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/wavelist"
)

func wavesCommand() *cobra.Command {
	var (
		dumps   dumpFlags
		options wavelist.Options
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "waves [flags] DUMP...",
		Short: "List a dump's GPUs, queues, dispatches and waves",
		Long: `List a dump's GPUs, queues, dispatches and waves.

As text, waves in the same state at the same place share a line. As JSON, each
wave has its own entry. On NVIDIA GPUs a warp is a wave and a block a workgroup.`,
		Example: "  gpucore waves gpucore.1234 core\n  gpucore waves --json --registers crash.core",
		Args:    oneDump,
		RunE: func(cmd *cobra.Command, args []string) error {
			dump, table, err := dumps.open(cmd, args)
			if err != nil {
				return err
			}
			defer dump.Close()
			out := cmd.OutOrStdout()
			cli.Warn(cmd.ErrOrStderr(), dump.Snapshot.Warnings...)
			if asJSON {
				return wavelist.JSON(out, dump.Snapshot, options)
			}
			options.Palette, options.Width = terminal.PaletteFor(out), terminal.Width(out, 100)
			err = wavelist.Text(out, table, options)
			cli.Warn(cmd.ErrOrStderr(), table.Warnings()...)
			return err
		},
	}
	dumps.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&options.Registers, "registers", false, "add every wave's registers")
	cmd.Flags().BoolVar(&options.LDS, "lds", false, "add the SHA-256 of each workgroup's LDS")
	cmd.Flags().BoolVar(&options.All, "all", false, "show every line, and finished dispatches")
	return cmd
}
