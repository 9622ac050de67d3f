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
	root.AddCommand(
		explainCommand(),
		inspectCommand(),
		tuiCommand(),
		dapCommand(),
		wavesCommand(),
		shrinkCommand(),
		mergeCommand(),
		extractCommand(),
		triageCommand(),
		collectCommand(),
		logCommand(),
		doctorCommand(),
	)
	root.SetArgs(cli.AcceptGDBFlags(root, os.Args[1:]))
	return root
}
