// Command gpudbg catches faults and hangs in live GPU processes, and dumps them.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
)

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gpudbg",
		Short: "Catch faults and hangs in live GPU processes",
		Long: `gpudbg watches live processes on AMD and NVIDIA GPUs. It needs no ROCm or CUDA
of its own. gpucore reads the dumps that it writes.

Exit status: 0 done, 1 failed, 2 bad usage. watch exits as its program does.`,
	}
	root.AddCommand(
		watchCommand(),
		snapshotCommand(),
		runCommand(),
		attachCommand(),
		dapCommand(),
		sampleCommand(),
		psCommand(),
		rescueCommand(),
		selftestCommand(),
	)
	root.SetArgs(cli.AcceptGDBFlags(root, os.Args[1:]))
	return root
}
