//go:build linux

// Command gpusim runs programs against a simulated AMD GPU driver.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/sim"
)

// The exit codes of gpusim's own, from sysexits.h and the shell.
const (
	exitUnavailable cli.ExitStatus = 69
	exitMistake     cli.ExitStatus = 70
	exitNotFound    cli.ExitStatus = 127
)

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	var machine machineFlags
	var trace string
	var strict bool
	root := &cobra.Command{
		Use:   "gpusim [flags] -- COMMAND...",
		Short: "Run programs against a simulated AMD GPU driver",
		Long: `gpusim runs COMMAND, and all that it starts, with a simulated /dev/kfd.
'gpusim app' is a GPU program to debug there. It is a test bench, not a GPU.

Exit status: that of COMMAND, once every process has ended; 69 if seccomp user
notification is unavailable; 70 after a mistake under --strict.`,
		Example: `  gpusim -- gpusim app saxpy
  gpusim --arch gfx90a -- gpudbg watch -o dumps -- gpusim app oob-store`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
				return errors.New("give the command to run after '--', as in 'gpusim -- gpusim app saxpy'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := machine.options()
			if err != nil {
				return err
			}
			if trace != "" {
				file, err := os.Create(trace)
				if err != nil {
					return err
				}
				defer file.Close()
				options.Driver.Trace = file
			}
			return supervise(cmd, options, args, strict)
		},
	}
	machine.register(root.Flags())
	root.Flags().StringVar(&trace, "trace", "", "write each debug call, exception and bad access to `FILE`")
	root.Flags().BoolVar(&strict, "strict", false, "fail if a debugger makes a mistake that the real driver would not report")
	root.AddCommand(appCommand())
	return root
}

func supervise(cmd *cobra.Command, options sim.Options, command []string, strict bool) error {
	var mistaken atomic.Bool
	options.Driver.Mistake = func(text string) {
		mistaken.Store(true)
		fmt.Fprintln(cmd.ErrOrStderr(), "gpusim: debugger's mistake:", text)
	}
	fail := func(err error, status cli.ExitStatus) error {
		fmt.Fprintln(cmd.ErrOrStderr(), "gpusim:", err)
		return status
	}
	status, err := sim.Run(options, command)
	_, notFound := errors.AsType[*exec.Error](err)
	switch {
	case errors.Is(err, sim.ErrUnavailable):
		return fail(err, exitUnavailable)
	case notFound:
		return fail(err, exitNotFound)
	case err != nil:
		return fmt.Errorf("running %s: %w", command[0], err)
	case strict && mistaken.Load():
		return exitMistake
	}
	return cli.ExitStatus(status)
}
