//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/sim/app"
	"gpudbg/internal/sim/gpu"
	"gpudbg/wave"
)

type appFlags struct {
	options     app.Options
	sample      app.SampleOptions
	custom      app.Custom
	grid, block string
	args, cores []string
	raise       bool
}

func appCommand() *cobra.Command {
	f := appFlags{sample: app.SampleOptions{Optimization: 2}}
	var names []string
	var long strings.Builder
	long.WriteString("app is a GPU program to debug. Run it under gpusim. It runs a built-in sample,\nor any kernel, or it presents the frozen waves of a dump until it is killed.\n\nSamples:")
	for _, sample := range app.Samples {
		names = append(names, sample.Name)
		fmt.Fprintf(&long, "\n  %-15s %s", sample.Name, sample.Summary)
	}
	cmd := &cobra.Command{
		Use:   "app (SAMPLE | --code FILE --kernel NAME --grid N --block N [--arg VALUE]... | --core DUMP)",
		Short: "Be a GPU program to debug",
		Long:  long.String(),
		Example: `  gpusim -- gpusim app oob-store
  gpusim -- gpusim app --code fill.co --kernel fill --grid 1024 --block 256 --arg buf:4096 --arg i32:1024`,
		Args: cobra.MaximumNArgs(1), ValidArgs: names, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.options.Output = cmd.OutOrStdout()
			switch given := slices.Index(names, strings.Join(args, "")); {
			case len(args) == 0 && f.custom.Path != "":
				return f.runCustom()
			case len(args) == 0 && len(f.cores) > 0:
				return app.Present(f.options, f.cores, f.raise)
			case given >= 0 && f.custom.Path == "" && len(f.cores) == 0:
				return app.Samples[given].Run(f.options, f.sample)
			}
			return cli.UsageError("give either --code, --core or one of these samples: " + strings.Join(names, ", "))
		},
	}
	f.register(cmd)
	return cmd
}

func (f *appFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(choice[int]{&f.sample.Optimization, map[string]int{"0": 0, "2": 2}}, "optimize", "O", "run the sample as built at this level")
	flags.IntVar(&f.sample.Rounds, "rounds", 0, "make the sample's loop `N` rounds long")
	flags.StringVar(&f.custom.Path, "code", "", "run a kernel from `FILE`: a code object, an offload bundle or a HIP program")
	flags.StringVar(&f.custom.Kernel, "kernel", "", "the kernel's symbol or plain `NAME`, if there are several")
	flags.StringArrayVar(&f.custom.Libraries, "load", nil, "also load the code objects in `FILE`, as a library's user would (repeatable)")
	flags.StringVar(&f.grid, "grid", "64", "the grid's work-items, as `X[,Y[,Z]]`")
	flags.StringVar(&f.block, "block", "64", "a workgroup's work-items, as `X[,Y[,Z]]`")
	flags.Uint32Var(&f.custom.Shape.DynamicLDS, "lds", 0, "`BYTES` of dynamic LDS")
	flags.StringArrayVar(&f.args, "arg", nil, "the next argument's `VALUE`: buf:BYTES (zeroed), self:BYTES (full of pointers to itself), file:PATH (a buffer with its bytes), i32:N, u32:N, i64:N, u64:N, f32:X or f64:X")
	flags.StringArrayVar(&f.cores, "core", nil, "present `DUMP`; give it twice for a GPU core and its host core")
	flags.BoolVar(&f.raise, "raise", false, "let the dump's faulted waves raise their exceptions")
	flags.IntVar(&f.options.GPU, "gpu", 0, "use the `N`th GPU of --arch, counting from 0")
	flags.BoolVar(&f.options.Hold, "hold", false, "launch waves, but execute them only once a debugger has attached")
	flags.DurationVar(&f.options.Delay, "delay", 0, "wait this long between starting the runtime and the work")
	flags.StringVar(&f.options.After, "after", "", "after starting the runtime, wait with the work until `FILE` exists")
	flags.IntVar(&f.options.Repeat, "repeat", 1, "do the work `N` times, each with a new queue and code object")
	flags.StringVar(&f.options.Until, "until", "", "repeat the work until `FILE` exists")
	cmd.MarkFlagsMutuallyExclusive("code", "core")
	cmd.MarkFlagsMutuallyExclusive("repeat", "until")
}

func (f *appFlags) runCustom() (err error) {
	shape := &f.custom.Shape
	if shape.Grid, err = parseSize("--grid", f.grid); err != nil {
		return err
	}
	if shape.Workgroup, err = parseSize("--block", f.block); err != nil {
		return err
	}
	if max(uint64(slices.Max(shape.Workgroup[:])), shape.Workgroup.Volume()) > gpu.MaxWorkgroupSize {
		return cli.UsageError(fmt.Sprintf("--block %s: a workgroup has at most %d work-items", f.block, gpu.MaxWorkgroupSize))
	}
	for _, text := range f.args {
		arg, err := app.ParseArg(text)
		if err != nil {
			return cli.UsageError(err.Error())
		}
		f.custom.Args = append(f.custom.Args, arg)
	}
	return f.custom.Run(f.options)
}

func parseSize(flag, text string) (wave.Dim3, error) {
	size := wave.Dim3{1, 1, 1}
	for axis, field := range strings.Split(text, ",") {
		n, err := strconv.ParseUint(field, 10, 32)
		if err != nil || n == 0 || axis >= len(size) {
			return size, cli.UsageError(fmt.Sprintf("%s %q: give one to three positive numbers, with commas between", flag, text))
		}
		size[axis] = uint32(n)
	}
	return size, nil
}
