package main

import (
	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/watch/ps"
)

func psCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List the processes that use a GPU",
		Long: `List the processes that have a queue or memory on a GPU, without attaching to them.

GPUS are node numbers, as in ROCm's "GPU node-2", or those of nvidia-smi. DEBUGGER
names the program that traces the process, or says that it needs gpudbg rescue.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			here, err := vendorsHere()
			if err != nil {
				return err
			}
			var listers []ps.Lister
			for _, v := range here {
				listers = append(listers, v.processes)
			}
			list, err := ps.Read(listers)
			if err != nil {
				return err
			}
			cli.Warn(cmd.ErrOrStderr(), list.Warnings...)
			if asJSON {
				return cli.WriteJSON(cmd.OutOrStdout(), list)
			}
			return list.WriteText(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
