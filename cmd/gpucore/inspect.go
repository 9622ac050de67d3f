package main

import (
	"slices"

	"github.com/spf13/cobra"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debug/shell"
)

func inspectCommand() *cobra.Command {
	var (
		source sessionFlags
		flags  shell.Flags
		cores  []string
	)
	cmd := &cobra.Command{
		Use:   "inspect [flags] DUMP...",
		Short: "Look into a dump at a prompt like ROCgdb's, or from a script",
		Long: `Look into a dump at a prompt like ROCgdb's: waves, lanes, stacks, source,
disassembly, registers, variables and memory. It opens on the verdict, with the
blamed wave and lane in focus. Type "help" there for the commands.

Commands also come from --ex, -x and piped input, in that order.`,
		Example: "  gpucore inspect gpucore.1234 core\n  gpucore inspect --batch --ex bt --ex 'print -lanes index[i]' crash.core",
		Args:    func(cmd *cobra.Command, args []string) error { return oneDump(cmd, slices.Concat(cores, args)) },
		RunE: func(cmd *cobra.Command, args []string) error {
			return source.with(cmd, slices.Concat(cores, args), func(session *shell.Shell) error {
				return session.Run(cmd.Context(), flags, shell.Stdio{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()})
			})
		},
	}
	source.addTo(cmd)
	flags.Register(cmd.Flags())
	cmd.Flags().StringArrayVarP(&cores, "core", "c", nil, "name a `DUMP` as gdb does (repeatable)")
	return cmd
}

// sessionFlags are those of the commands that open a shell on a dump.
type sessionFlags struct {
	dumps dumpFlags
	logs  logFlags
}

func (f *sessionFlags) addTo(cmd *cobra.Command) {
	f.dumps.addTo(cmd)
	f.logs.addTo(cmd)
}

// open opens a session on a dump. The caller closes the dump.
func (f *sessionFlags) open(cmd *cobra.Command, paths []string) (*coredump.Dump, *session.Session, error) {
	dump, table, err := f.dumps.open(cmd, paths)
	if err != nil {
		return nil, nil, err
	}
	options, warnings, err := f.logs.options(dump)
	if err != nil {
		dump.Close()
		return nil, nil, err
	}
	cli.Warn(cmd.ErrOrStderr(), warnings...)
	opened := session.Open(table, options)
	opened.Title = dump.Paths[0]
	return dump, opened, nil
}

// with opens a shell on a dump for as long as use runs.
func (f *sessionFlags) with(cmd *cobra.Command, paths []string, use func(*shell.Shell) error) error {
	dump, opened, err := f.open(cmd, paths)
	if err != nil {
		return err
	}
	defer dump.Close()
	return use(shell.New(cmd.Root().Name(), opened))
}
