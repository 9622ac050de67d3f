package main

import (
	"errors"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	amd "gpudbg/internal/amd/checkup"
	"gpudbg/internal/base/cli"
	nvidia "gpudbg/internal/nvidia/checkup"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/watch/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON, strict bool
	var vendor, library string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether a GPU crash here would leave a usable dump",
		Long: `Doctor checks the limits, variables, folders, GPUs and permissions that decide
whether a crash leaves a dump, and says how to fix what is wrong. It changes
nothing. Run it as the job runs: in its container, folder and environment.`,
		Example: `  gpucore doctor
  srun gpucore doctor --strict && srun ./train`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checkups := []doctor.Checkup{amd.AMD, nvidia.NVIDIA}
			if vendor != "" {
				checkups = slices.DeleteFunc(checkups, func(c doctor.Checkup) bool { return string(c.Vendor) != vendor })
			}
			if len(checkups) == 0 {
				return cli.UsageError("--vendor is amd or nvidia")
			}
			machine, err := machineToExamine(library)
			if err != nil {
				return err
			}
			found := doctor.Examine(machine, checkups...)
			if asJSON {
				err = cli.WriteJSON(cmd.OutOrStdout(), struct {
					Schema   int                  `json:"schema"`
					Vendors  []doctor.Examination `json:"vendors"`
					Warnings []string             `json:"warnings"`
				}{cli.Schema, found, []string{}})
			} else {
				err = doctor.WriteText(cmd.OutOrStdout(), found)
			}
			if err == nil && strict && slices.ContainsFunc(found, func(e doctor.Examination) bool { return e.Usable == doctor.No }) {
				return cli.ExitFailed
			}
			return err
		},
	}
	flags := command.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.BoolVar(&strict, "strict", false, "exit with 1 if a crash would leave no usable dump")
	flags.StringVar(&vendor, "vendor", "", "check for `amd` or nvidia, whichever GPUs are here")
	flags.StringVar(&library, "runtime", "", "the libhsa-runtime64.so `FILE` that the job loads")
	return command
}

func machineToExamine(library string) (*doctor.Machine, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("doctor examines the Linux machine on which the job runs")
	}
	machine, err := doctor.ThisMachine()
	if err != nil || library == "" {
		return machine, err
	}
	file, _, err := safefile.Open(library)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	machine.Runtime, err = filepath.Abs(library)
	return machine, err
}
