package main

import (
	"github.com/spf13/cobra"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/debug/liveshell"
	"gpudbg/internal/debuginfo/symbols"
)

func addDebugFlags(cmd *cobra.Command, options *liveshell.Options) {
	options.Shell.Register(cmd.Flags())
	cmd.Flags().BoolVar(&options.TUI, "tui", false, "use the full screen instead of the prompt")
	addSymbolFlags(cmd, &options.Symbols)
	cmd.MarkFlagsMutuallyExclusive("tui", "batch")
	cmd.MarkFlagsMutuallyExclusive("tui", "json")
}

func runCommand() *cobra.Command {
	var options liveshell.Options
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Debug a program's kernels at a prompt like ROCgdb's (AMD)",
		Long: `Debug a program's kernels at a prompt like ROCgdb's. Set breakpoints, then type
"run". Ctrl-C interrupts the GPU work, and never kills. Quitting kills the program.

The program reads standard input only with --batch, and never from a terminal.
With --json its output goes to standard error.`,
		Example:               "  gpudbg run -- ./app\n  gpudbg run --batch --ex 'break saxpy if i == 70' --ex run --ex 'info locals' -- ./app",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cli.UsageError("name the program: gpudbg run -- PROGRAM")
			}
			if err := onlyAMD(cmd, "use `gpudbg watch -o DIR -- PROGRAM` to catch a fault, or cuda-gdb to step"); err != nil {
				return err
			}
			options.Argv = args
			return liveshell.Main(cmd.Context(), cmd.Root().Name(), control.New, options)
		},
	}
	cli.TakesProgram(cmd)
	addDebugFlags(cmd, &options)
	return cmd
}

func attachCommand() *cobra.Command {
	var (
		options liveshell.Options
		pids    []string
	)
	cmd := &cobra.Command{
		Use:   "attach [flags] PID",
		Short: "Stop a running process's GPU work, and debug it at a prompt like ROCgdb's (AMD)",
		Long: `Stop a running process's GPU work, and debug it at a prompt like ROCgdb's.
Its host threads run on. Quitting detaches, and the process goes on.`,
		Example: "  gpudbg attach 4711\n  gpudbg attach --batch --ex 'info waves' --ex bt 4711",
		Args:    func(cmd *cobra.Command, args []string) error { return onePID(&options.PID)(cmd, append(args, pids...)) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := onlyAMD(cmd, "use `gpudbg snapshot` and `gpucore inspect` to look into a process, or cuda-gdb to step"); err != nil {
				return err
			}
			return liveshell.Main(cmd.Context(), cmd.Root().Name(), control.New, options)
		},
	}
	addDebugFlags(cmd, &options)
	cmd.Flags().StringArrayVarP(&pids, "pid", "p", nil, "name the `PID` as gdb does")
	return cmd
}

func dapCommand() *cobra.Command {
	var options symbols.Options
	cmd := &cobra.Command{
		Use:   "dap",
		Short: "Debug a program's kernels in an editor, over the Debug Adapter Protocol",
		Long: `Speak the Debug Adapter Protocol on standard input and output, for VS Code, Neovim
and other editors. "launch" takes "program", "args", "cwd" and "env", and "attach"
takes "pid". It opens no port.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return liveshell.Serve(cmd.Context(), cmd.Root().Name(), control.New, options)
		},
	}
	addSymbolFlags(cmd, &options)
	return cmd
}
