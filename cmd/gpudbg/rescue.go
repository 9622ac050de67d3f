package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	amd "gpudbg/internal/amd/live/driver"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/watch/listen"
)

func rescueCommand() *cobra.Command {
	var pid procfs.PID
	return &cobra.Command{
		Use:   "rescue PID",
		Short: "Put a process right after its debugger was killed (AMD)",
		Long: `Put a process and its workers right after their debugger was killed: release
halted waves, remove breakpoints and arithmetic traps, and deliver a fault or
acknowledgement that was owed. The process goes on, or aborts as it would have.

Run it as the user who ran the debugger. It does no harm to a healthy process.`,
		Args: onePID(&pid),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := onlyAMD(cmd, "there a killed gpudbg leaves nothing to put right"); err != nil {
				return err
			}
			_, stop := listen.Interruptible(cmd.Context())
			defer stop()
			var errs []error
			for _, result := range amd.Rescue(pid) {
				if errs = append(errs, result.Err); result.Err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), result)
				}
			}
			return errors.Join(errs...)
		},
	}
}
