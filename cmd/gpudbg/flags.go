package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/output"
	"gpudbg/internal/store/shrink"
)

func addSymbolFlags(cmd *cobra.Command, options *symbols.Options) {
	cmd.Flags().StringArrayVar(&options.SearchPath, "search-path", nil, "look for programs and sources in `DIR` too (repeatable)")
	cmd.Flags().StringVar(&options.Sysroot, "sysroot", "", "look for the process's files under `DIR` (default: its own root)")
	_ = cmd.MarkFlagDirname("search-path") // fails only for an unknown flag
	_ = cmd.MarkFlagDirname("sysroot")
}

// dumpFlags say what a dump keeps.
type dumpFlags struct {
	chosen  shrink.Options
	maxSize cli.Size
}

func (f *dumpFlags) addTo(cmd *cobra.Command) {
	f.maxSize = shrink.DefaultMaxSize
	cmd.Flags().Var(&f.chosen.Level, "level", "how much to keep: mini, args (also the blamed kernel's buffers) or full")
	cmd.Flags().Var(&f.maxSize, "max-size", "the most bytes of buffers that --level args keeps")
	addSymbolFlags(cmd, &f.chosen.Symbols)
}

func (f *dumpFlags) options() (shrink.Options, error) {
	if f.chosen.Level == shrink.Args && f.maxSize == 0 {
		return f.chosen, cli.UsageError("--max-size 0 leaves no room for buffers: use --level mini")
	}
	f.chosen.MaxSize = int64(f.maxSize)
	return f.chosen, nil
}

// checkFileName is for the -o of a command that prints a report too.
func checkFileName(path string) error {
	if path == "-" {
		return cli.UsageError("standard output has the report, so -o must name a file")
	}
	if err := output.CheckName(path); err != nil {
		return cli.UsageError(err.Error())
	}
	return nil
}

func parsePID(text string) (procfs.PID, error) {
	pid, err := strconv.ParseInt(text, 10, 32)
	if err != nil || pid <= 0 {
		return 0, cli.UsageError(fmt.Sprintf("%q is not a process id: `gpudbg ps` lists them", text))
	}
	return procfs.PID(pid), nil
}

// onePID accepts the argument PID, and stores it.
func onePID(pid *procfs.PID) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) (err error) {
		if len(args) != 1 {
			return cli.UsageError("name one process id: `gpudbg ps` lists them")
		}
		*pid, err = parsePID(args[0])
		return err
	}
}
