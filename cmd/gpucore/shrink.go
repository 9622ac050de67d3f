package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/ranges"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/output"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// rewriteFlags are those of shrink and merge.
type rewriteFlags struct {
	dumps   dumpFlags
	output  output.Flags
	level   shrink.Level
	maxSize cli.Size
	log     string
	host    string
	rank    uint32
}

func (f *rewriteFlags) addTo(cmd *cobra.Command) {
	f.dumps.addTo(cmd)
	f.output.AddTo(cmd, "write to `FILE`: compressed if it ends in .zst or .gz, - for standard output")
	cmd.Flags().StringVar(&f.log, "log", "", "store the runtime's fault message from `FILE`, the job's output")
	cmd.Flags().StringVar(&f.host, "host", "", "record `NAME` as the machine that crashed")
	cmd.Flags().Uint32Var(&f.rank, "rank", 0, "record `N` as the rank that crashed")
	cmd.Args, cmd.RunE = oneDump, f.run
}

func shrinkCommand() *cobra.Command {
	flags := rewriteFlags{maxSize: shrink.DefaultMaxSize}
	cmd := &cobra.Command{
		Use:   "shrink [flags] -o OUT DUMP...",
		Short: "Write a small dump that needs no other file",
		Long: `Write a small dump that needs no other file, and explains itself as the original does.

  mini  the waves, their code with its debug info, the kernel arguments, and the
        few other bytes that the diagnosis read. No environment or command line.
  args  also the buffers that the blamed dispatch points into, up to --max-size
  full  everything

An NVIDIA dump stays one that cuda-gdb opens.`,
		Example: "  gpucore shrink -o crash.core.zst gpucore.1234 core",
	}
	flags.addTo(cmd)
	cmd.Flags().Var(&flags.level, "level", "how much to keep: mini, args or full")
	cmd.Flags().Var(&flags.maxSize, "max-size", "the most bytes of buffers that --level args keeps")
	return cmd
}

func mergeCommand() *cobra.Command {
	flags := rewriteFlags{level: shrink.Full}
	cmd := &cobra.Command{
		Use:   "merge [flags] -o OUT DUMP...",
		Short: "Join a GPU core and its host core into one that ROCgdb opens",
		Long: `Join a GPU core and its host core into one that ROCgdb opens, keeping all memory.

A GPU core that went through a pipe is repaired. What a cut-off file lacks is
left out, never filled with zeros. The result holds the process's whole memory,
secrets included: for a file to share, use shrink.`,
		Example: "  gpucore merge -o merged.core gpucore.1234 core",
	}
	flags.addTo(cmd)
	return cmd
}

func (f *rewriteFlags) run(cmd *cobra.Command, args []string) error {
	if f.level == shrink.Args && f.maxSize == 0 {
		return cli.UsageError("--max-size 0 leaves no room for buffers: use --level mini")
	}
	if err := f.output.Check(cmd, append(args, f.log)); err != nil {
		return err
	}
	dump, err := f.dumps.openDump(cmd, args)
	if err != nil {
		return err
	}
	defer dump.Close()
	stderr := cmd.ErrOrStderr()
	cli.Warn(stderr, dump.Snapshot.Warnings...)
	if err := shrink.CheckWhole(dump); err != nil {
		return err
	}

	shrink.CompleteOrigin(dump)
	origin := &dump.Origin
	if f.host != "" {
		origin.Host = f.host
	}
	if cmd.Flags().Changed("rank") {
		origin.Rank = wave.Known(int(f.rank))
	}
	if f.log != "" {
		log, err := readLog(f.log)
		if err != nil {
			return err
		}
		if !shrink.AddLog(origin, log) {
			cli.Warn(stderr, f.log+" has no fault message for this process")
		}
	}
	plan, err := shrink.PrepareDump(dump, shrink.Options{Level: f.level, MaxSize: int64(f.maxSize), Symbols: f.dumps.symbolOptions(dump)})
	if err != nil {
		return err
	}
	cli.Warn(stderr, append(plan.Table.Warnings(), plan.Warnings()...)...)
	if dropped := plan.Origin.Dropped[len(origin.Dropped):]; len(dropped) > 0 {
		cli.Warn(stderr, fmt.Sprintf("%s of buffers is left out; --max-size makes room", terminal.Size(ranges.Size(dropped))))
	}
	return f.output.Save(cmd, append(plan.Programs(), dump.Paths...), plan.Write)
}
