package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	amd "gpudbg/internal/amd/live/driver"
	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/listen"
	"gpudbg/internal/watch/source"
)

func sampleCommand() *cobra.Command {
	var (
		pid     procfs.PID
		options sample.Options
		files   symbols.Options
		path    string
		writing safefile.WriteOptions
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "sample [flags] PID",
		Short: "Show where a process's waves are, and whether they are stuck or slow (AMD)",
		Long: `Show where a process's waves spend their time, and whether they are stuck or
only slow. It prints a table of hot lines and writes a pprof profile.

Sampling ends after --count or --duration, at Ctrl-C, or with the process. Each
sample suspends the process's queues for a moment.`,
		Example: "  gpudbg sample --duration 10s 4711",
		Args:    onePID(&pid),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := options.Check(); err != nil {
				return cli.UsageError(err.Error())
			}
			if path == "" {
				path = shrink.FreePath(".", fmt.Sprintf("gpu.%d.pprof", pid))
			}
			if err := checkFileName(path); err != nil {
				return err
			}
			if err := safefile.Check(path, writing); err != nil {
				return err
			}
			if err := onlyAMD(cmd, "use `gpudbg snapshot` to look into a hang, or Nsight Systems to profile"); err != nil {
				return err
			}
			ctx, stop := listen.Interruptible(cmd.Context())
			defer stop()
			stderr := cmd.ErrOrStderr()
			if options.Count == 0 && options.Duration == 0 {
				fmt.Fprintf(stderr, "sampling process %d; Ctrl-C ends it\n", pid)
			}
			profile, err := takeSamples(ctx, pid, options, files, stderr)
			if err != nil {
				return err
			}
			cli.Warn(stderr, profile.Warnings...)
			if asJSON {
				err = cli.WriteJSON(cmd.OutOrStdout(), profile)
			} else {
				err = profile.WriteText(cmd.OutOrStdout())
			}
			if saveErr := safefile.Write(path, writing, func(f *os.File) error { return profile.WritePprof(f) }); saveErr != nil {
				return errors.Join(err, saveErr)
			}
			fmt.Fprintf(stderr, "wrote %s, for `go tool pprof`\n", terminal.Clean(path))
			return err
		},
	}
	flags := cmd.Flags()
	flags.Float64Var(&options.Rate, "rate", sample.DefaultRate, "take up to `N` samples a second")
	flags.IntVarP(&options.Count, "count", "n", 0, "stop after `N` samples")
	flags.DurationVarP(&options.Duration, "duration", "d", 0, "stop after `DURATION`, such as 30s")
	flags.StringVarP(&path, "output", "o", "", "write the pprof profile to `FILE` (default gpu.PID.pprof)")
	flags.BoolVarP(&writing.Replace, "force", "f", false, "replace the output if it exists")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	addSymbolFlags(cmd, &files)
	return cmd
}

func takeSamples(ctx context.Context, pid procfs.PID, options sample.Options, files symbols.Options, warnings io.Writer) (profile *sample.Profile, err error) {
	driver, err := amd.Open(source.Options{})
	if err != nil {
		return nil, err
	}
	defer driver.Close()
	message, err := json.Marshal(options)
	if err == nil {
		message, err = listen.Sample(ctx, driver, pid, message, files, warnings)
	}
	if err == nil {
		err = json.Unmarshal(message, &profile)
	}
	return profile, err
}
