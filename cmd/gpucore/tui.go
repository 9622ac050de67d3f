package main

import (
	"github.com/spf13/cobra"

	"gpudbg/internal/debug/screen"
	"gpudbg/internal/debug/shell"
)

func tuiCommand() *cobra.Command {
	var (
		source sessionFlags
		flags  shell.Flags
	)
	cmd := &cobra.Command{
		Use:   "tui [flags] DUMP...",
		Short: "Look into a dump on a full screen",
		Long: `Look into a dump on a full screen: the verdict, a tree and a map of the waves,
source and disassembly, registers by lane, stack, variables and memory. Press ?
there for the keys, and : for the prompt of "gpucore inspect".

The colours follow the terminal's background. GPUDBG_THEME=dark, light or basic
overrides that, and NO_COLOR turns them off.`,
		Example: "  gpucore tui gpucore.1234 core",
		Args:    oneDump,
		RunE: func(cmd *cobra.Command, args []string) error {
			options := screen.Options{Steps: flags.Steps}
			if err := options.Check(); err != nil {
				return err
			}
			return source.with(cmd, args, func(session *shell.Shell) error { return screen.Run(cmd.Context(), session, options) })
		},
	}
	source.addTo(cmd)
	flags.RegisterSteps(cmd.Flags())
	return cmd
}
