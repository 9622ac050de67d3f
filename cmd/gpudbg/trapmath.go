package main

import (
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

var mathErrors = map[string]wave.StopReasons{
	"invalid": wave.StopFPInvalidOperation, "divide": wave.StopFPDivideByZero, "overflow": wave.StopFPOverflow,
}

// mathFlags turn arithmetic errors into faults.
type mathFlags struct {
	errors []string
	kernel string
}

func (f *mathFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.errors, "trap-math", nil, "on AMD, end the job at the first of these `ERRORS`, with commas between: invalid (a NaN), divide (by zero), overflow")
	cmd.Flags().StringVar(&f.kernel, "kernel", "", "trap arithmetic only in kernels whose name matches the regular expression `PATTERN`")
}

func (f *mathFlags) fill(options *source.Options) (err error) {
	for _, name := range f.errors {
		if mathErrors[name] == 0 {
			return cli.UsageError(fmt.Sprintf("--trap-math takes invalid, divide and overflow, not %q", name))
		}
		options.TrapMath |= mathErrors[name]
	}
	switch {
	case f.kernel == "":
	case options.TrapMath == 0:
		return cli.UsageError("--kernel chooses where arithmetic is trapped: add --trap-math")
	default:
		if options.Kernels, err = regexp.Compile(f.kernel); err != nil {
			return cli.UsageError("--kernel: " + err.Error())
		}
	}
	return nil
}
