package main

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/extract"
	"gpudbg/internal/store/output"
)

type extractFlags struct {
	dumps          dumpFlags
	output         output.Flags
	codeObjects    bool
	address, dtype string
	size           cli.Size
	shape          []uint
	memory         extract.Memory
}

func extractCommand() *cobra.Command {
	var f extractFlags
	cmd := &cobra.Command{
		Use:   "extract [flags] (--code-objects | --address ADDRESS) -o OUT DUMP...",
		Short: "Save a dump's code objects, or a range of its memory",
		Long: `Save a dump's code objects in a folder, or a range of its memory in a file.

Memory is saved as raw bytes, or as a NumPy array if OUT ends in .npy. Without
--size or --shape, the range runs to the end of its mapping. If the dump lacks
any of it, nothing is written.`,
		Example: `  gpucore extract --code-objects -o objects crash.core
  gpucore extract --address 0x7f07c4602000 --dtype float32 --shape 32,64 -o out.npy gpucore.1234 core
  gpucore extract --address 'local#0' --wave 3 -o lds.bin crash.core`,
		Args: oneDump,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.codeObjects {
				return f.saveCodeObjects(cmd, args)
			}
			return f.saveMemory(cmd, args)
		},
	}
	f.dumps.addTo(cmd)
	f.output.AddTo(cmd, "write to `OUT`: a folder for code objects, else a file, or - for standard output")
	flags := cmd.Flags()
	flags.BoolVar(&f.codeObjects, "code-objects", false, "save every code object")
	flags.StringVar(&f.address, "address", "", "save memory from `ADDRESS` on; local#, private_lane#, private_wave# or generic# may lead it")
	flags.Var(&f.size, "size", "how many bytes to save")
	flags.StringVar(&f.dtype, "dtype", "", "the array's element `TYPE`, such as float32, int64 or bfloat16 (default uint8)")
	flags.UintSliceVar(&f.shape, "shape", nil, "the array's `SIZES`, such as 32,64")
	flags.Uint64Var((*uint64)(&f.memory.Wave), "wave", 0, "the wave `N` that local or private memory belongs to")
	flags.IntVar(&f.memory.Lane, "lane", 0, "the lane `N` that private memory belongs to")
	cmd.MarkFlagsOneRequired("code-objects", "address")
	for _, name := range []string{"address", "size", "dtype", "shape", "wave", "lane"} {
		cmd.MarkFlagsMutuallyExclusive("code-objects", name)
	}
	return cmd
}

func (f *extractFlags) saveCodeObjects(cmd *cobra.Command, args []string) error {
	if f.output.Streams() {
		return cli.UsageError("code objects are saved in a folder: name one with -o")
	}
	dump, table, err := f.dumps.open(cmd, args)
	if err != nil {
		return err
	}
	defer dump.Close()
	paths, warnings, err := extract.CodeObjects(table, f.output.Path, f.output.Options(dump.Paths))
	cli.Warn(cmd.ErrOrStderr(), append(dump.Snapshot.Warnings, warnings...)...)
	for _, path := range paths {
		fmt.Fprintln(cmd.OutOrStdout(), terminal.Clean(path))
	}
	if err == nil && len(paths) == 0 {
		return fmt.Errorf("%s: no code object can be read", dump.Paths[0])
	}
	return err
}

func (f *extractFlags) saveMemory(cmd *cobra.Command, args []string) (err error) {
	if f.memory.Location, err = extract.ParseLocation(f.address); err != nil {
		return cli.UsageError(err.Error())
	}
	if f.memory.Size = uint64(f.size); f.size == 0 && cmd.Flags().Changed("size") {
		return cli.UsageError("--size 0 saves nothing")
	}
	switch isArray := filepath.Ext(output.Uncompressed(f.output.Path)) == ".npy"; {
	case f.dtype == "" && !isArray && f.shape == nil:
	case !isArray && !f.output.Streams():
		return cli.UsageError("--dtype and --shape are for an output that ends in .npy")
	default:
		if f.dtype == "" {
			f.dtype = "uint8"
		}
		if f.memory.Array, err = extract.NewArray(f.dtype, f.shape); err != nil {
			return cli.UsageError(err.Error())
		}
	}
	if err := f.output.Check(cmd, args); err != nil {
		return err
	}
	dump, err := f.dumps.openDump(cmd, args)
	if err != nil {
		return err
	}
	defer dump.Close()
	cli.Warn(cmd.ErrOrStderr(), dump.Snapshot.Warnings...)
	return f.output.Save(cmd, dump.Paths, func(w io.Writer, progress func(done, total int64)) error {
		return f.memory.Copy(w, dump.Snapshot, progress)
	})
}
