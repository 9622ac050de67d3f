// Package cli is what the programs' command lines share: exit codes, the version,
// and how errors, warnings and JSON are printed. It knows none of their commands.
package cli

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/terminal"
)

// ExitStatus is a process's exit code. Returned as an error, it ends the program
// with that code and no message.
type ExitStatus int

// The exit codes that every command shares.
const (
	ExitDone   ExitStatus = 0
	ExitFailed ExitStatus = 1
	ExitUsage  ExitStatus = 2
)

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// UsageError is a mistake on the command line.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// version is set by the Makefile.
var version string

// Version names this build, with its commit where that is known.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// execute is replaced under the build tag "manual".
var execute = (*cobra.Command).ExecuteC

// Run executes a program's root command and returns its exit code.
func Run(root *cobra.Command) int {
	root.Version, root.SilenceErrors, root.SilenceUsage = Version(), true, true
	// Whatever fails before a command's own code starts is a mistake in the command line.
	started := false
	markStart(root, &started)

	cmd, err := execute(root)
	if err == nil {
		return int(ExitDone)
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), terminal.CleanLines(err.Error()))
	if _, usage := errors.AsType[UsageError](err); usage || !started {
		fmt.Fprintf(root.ErrOrStderr(), "Run '%s --help' for usage.\n", cmd.CommandPath())
		return int(ExitUsage)
	}
	return int(ExitFailed)
}

func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		markStart(child, started)
	}
}
