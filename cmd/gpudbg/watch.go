package main

import (
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/watch/listen"
	"gpudbg/internal/watch/source"
)

func watchCommand() *cobra.Command {
	var (
		options  listen.Options
		wanted   source.Options
		dumps    dumpFlags
		pid      string
		noFollow bool
		math     mathFlags
	)
	cmd := &cobra.Command{
		Use:   "watch [flags] -o DIR (--pid PID | -- PROGRAM [ARG...])",
		Short: "Run or attach to a job, and dump and explain its GPU faults",
		Long: `Run or attach to a job, and sleep until a GPU faults. Then write a dump, print
the verdict, and pass the fault on, so that the job dies as it would have.

Each worker that the job starts is watched too, and gets its own dump, named by
host, rank and pid. The job keeps its input, output and signals, and watch exits
with its status. With --pid, Ctrl-C detaches and leaves the job running.

A small library in each process records launches and buffers, so that the verdict
names your own line and tensor.

On NVIDIA it sets the driver's variables that you have not set. A running job
must have been started with them.`,
		Example: `  gpudbg watch -o dumps -- torchrun --nproc-per-node 8 train.py
  gpudbg watch -o dumps --hang-after 10m --pid 4711`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case cmd.Flags().Changed("pid") == (len(args) > 0):
				return cli.UsageError("give either --pid PID or -- PROGRAM")
			case options.Dir == "":
				return cli.UsageError("the name of the folder for dumps is empty")
			case options.EndJob && options.HangAfter == 0:
				return cli.UsageError("--end-job is for the dump of a hang: add --hang-after")
			case options.HangAfter < 0:
				return cli.UsageError("--hang-after cannot be negative")
			}
			if options.Dump, err = dumps.options(); err != nil {
				return err
			}
			if err := math.fill(&wanted); err != nil {
				return err
			}
			options.Stdout, options.Stderr, options.Scope = cmd.OutOrStdout(), cmd.ErrOrStderr(), tracer.Tree
			options.ExplainJob = explainJob
			if noFollow {
				options.Scope = tracer.MainThread
			}
			wanted.Level, wanted.Dir, wanted.Hangs = options.Dump.Level, options.Dir, options.HangAfter > 0
			var status unix.WaitStatus
			err = withDrivers(wanted, func(drivers []source.Driver) (err error) {
				if options.Drivers = drivers; len(args) == 0 {
					return watchRunning(pid, options)
				}
				status, err = listen.Launch(args, options)
				return err
			})
			if err != nil || len(args) == 0 {
				return err
			}
			tracer.DieAs(status)
			return cli.ExitStatus(tracer.ExitCode(status))
		},
	}
	flags := cmd.Flags()
	cli.TakesProgram(cmd)
	flags.StringVarP(&options.Dir, "output", "o", "", "write dumps into `DIR`, which is created if need be")
	flags.StringVar(&pid, "pid", "", "attach to the running process `PID` and its workers")
	flags.DurationVar(&options.HangAfter, "hang-after", 0, "also dump when a queue with work makes no progress for `DURATION`, such as 10m")
	flags.BoolVar(&options.EndJob, "end-job", false, "at a hang, allow a dump that the job does not survive: on NVIDIA the only one with warps")
	flags.BoolVar(&wanted.PreciseMemory, "precise-memory", false, "stop right at a bad access, which slows kernels down (gfx90a, gfx942, gfx950, gfx1250)")
	flags.BoolVar(&options.NoRecord, "no-record", false, "do not record which lines launch kernels, and allocate and free buffers")
	flags.BoolVar(&noFollow, "no-follow", false, "watch only the process itself, and trace only its main thread")
	flags.BoolVar(&options.JSON, "json", false, "print each verdict as one line of JSON")
	math.addTo(cmd)
	dumps.addTo(cmd)
	_ = cmd.MarkFlagRequired("output") // fails only for an unknown flag
	_ = cmd.MarkFlagDirname("output")
	return cmd
}

func watchRunning(text string, options listen.Options) error {
	pid, err := parsePID(text)
	if err != nil {
		return err
	}
	status, err := listen.Attach(pid, options)
	if err != nil || !status.Known {
		return err
	}
	return cli.ExitStatus(tracer.ExitCode(status.Value))
}
