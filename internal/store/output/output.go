// Package output is the flags -o and --force of a command that writes one file, and the
// writing of that file. It knows nothing of what is in it.
package output

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
)

// standardOutput, as the name of the output, streams it.
const standardOutput = "-"

// Flags are those of every command that writes a file.
type Flags struct {
	// Path is the name given with -o.
	Path  string
	force bool
}

// AddTo adds the flags to a command.
func (f *Flags) AddTo(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVarP(&f.Path, "output", "o", "", usage)
	cmd.Flags().BoolVarP(&f.force, "force", "f", false, "replace the output if it exists")
	_ = cmd.MarkFlagRequired("output") // fails only for an unknown flag
}

// Options says what a write may replace.
func (f *Flags) Options(inputs []string) safefile.WriteOptions {
	return safefile.WriteOptions{Replace: f.force, Inputs: inputs}
}

// Check refuses a bad output before any long work.
func (f *Flags) Check(cmd *cobra.Command, inputs []string) error {
	switch {
	case f.Path == "":
		return cli.UsageError("the output's name is empty")
	case f.Path != standardOutput:
		if err := CheckName(f.Path); err != nil {
			return cli.UsageError(err.Error())
		}
		return safefile.Check(f.Path, f.Options(inputs))
	case terminal.IsTerminal(cmd.OutOrStdout()):
		return cli.UsageError("standard output is a terminal: redirect it, or name a file with -o")
	}
	return nil
}

// Save writes the output with a progress bar, and says how large it is.
func (f *Flags) Save(cmd *cobra.Command, inputs []string, write func(w io.Writer, progress func(done, total int64)) error) error {
	bar := terminal.NewProgress(cmd.ErrOrStderr())
	defer bar.Clear()
	progress := func(done, total int64) { bar.Bytes("writing "+f.Path, done, total) }
	if f.Path == standardOutput {
		return write(cmd.OutOrStdout(), progress)
	}
	if err := shrink.Save(f.Path, f.Options(inputs), func(w io.Writer) error { return write(w, progress) }); err != nil {
		return err
	}
	info, err := os.Stat(f.Path)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "wrote %s (%s)\n", terminal.Clean(f.Path), terminal.Size(info.Size()))
	return nil
}

// Streams reports whether the output takes up standard output.
func (f *Flags) Streams() bool { return f.Path == standardOutput }
