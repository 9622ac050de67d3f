package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	amd "gpudbg/internal/amd/live/driver"
	amdtest "gpudbg/internal/amd/live/selftest"
	nvidia "gpudbg/internal/nvidia/live"
	"gpudbg/internal/watch/ps"
	"gpudbg/internal/watch/selftest"
	"gpudbg/internal/watch/source"
)

// vendor is one maker's driver, for the commands that work with any.
type vendor struct {
	present   func() bool
	open      func(source.Options) (source.Driver, error)
	processes ps.Lister
	selftest  func(context.Context, []string, selftest.Options) *selftest.Report
}

// NVIDIA's comes first, as it can tell without attaching that a process is none of its own.
var vendors = []vendor{
	{nvidia.Present, nvidia.Open, nvidia.Processes, nvidia.Selftest},
	{amd.Present, amd.Open, amd.Processes, amdtest.Run},
}

var errNoGPU = errors.New("this machine has no AMD or NVIDIA GPU driver: run where the job runs, " +
	"and start a container with --gpus all, or with --device=/dev/kfd --device=/dev/dri")

func vendorsHere() ([]vendor, error) {
	here := slices.DeleteFunc(slices.Clone(vendors), func(v vendor) bool { return !v.present() })
	if len(here) == 0 {
		return nil, errNoGPU
	}
	return here, nil
}

// withDrivers opens the machine's drivers for the time of a call. One that opens is
// enough: an integrated GPU is often another vendor's than the job's.
func withDrivers(options source.Options, call func([]source.Driver) error) error {
	here, err := vendorsHere()
	var drivers []source.Driver
	for _, v := range here {
		driver, refusal := v.open(options)
		if err = errors.Join(err, refusal); refusal == nil {
			defer driver.Close()
			drivers = append(drivers, driver)
		}
	}
	if len(drivers) == 0 {
		return err
	}
	return call(drivers)
}

// onlyAMD refuses a command that needs AMD's driver, and says what does its job on NVIDIA.
func onlyAMD(cmd *cobra.Command, instead string) error {
	switch {
	case amd.Present():
		return nil
	case nvidia.Present():
		return fmt.Errorf("%s is for AMD GPUs, and this machine has NVIDIA's: %s", cmd.Name(), instead)
	}
	return errNoGPU
}
