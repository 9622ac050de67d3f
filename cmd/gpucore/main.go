// Command gpucore explains, inspects, shrinks and triages GPU core dumps.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
)

func main() {
	status := cli.Run(rootCommand())
	opened.Close()
	os.Exit(status)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gpucore",
		Short: "Explain, inspect, shrink and triage GPU core dumps",
		Long: `gpucore reads core dumps of AMD and NVIDIA GPUs. It needs no ROCm or CUDA.

DUMP is one self-contained dump, or a GPU core and its host core in either
order. Each may be compressed with zstd, gzip, xz, lz4 or bzip2. A tar or zip
archive stands for the dump or log in it, and reads like a folder:
job.tar.gz/node3/core.

Exit status: 0 done (a dump that shows a crash is a success), 1 failed, 2 bad usage.`,
	}
	commands := map[string]func() *cobra.Command{
		"explain": explainCommand, "inspect": inspectCommand, "tui": tuiCommand, "dap": dapCommand,
		"waves": wavesCommand, "shrink": shrinkCommand, "merge": mergeCommand, "extract": extractCommand,
		"triage": triageCommand, "collect": collectCommand, "log": logCommand, "doctor": doctorCommand,
	}
	// Making the others would take a twentieth of the time for a small dump.
	if len(os.Args) > 1 && commands[os.Args[1]] != nil {
		root.AddCommand(commands[os.Args[1]]())
		root.CompletionOptions.DisableDefaultCmd = true
	} else {
		for _, command := range commands {
			root.AddCommand(command())
		}
	}
	root.SetArgs(cli.AcceptGDBFlags(root, os.Args[1:]))
	return root
}
