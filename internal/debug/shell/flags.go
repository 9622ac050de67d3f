package shell

import (
	"github.com/spf13/pflag"

	"gpudbg/internal/debug/script"
)

// Flags are the command-line options of every program that has a shell.
type Flags struct {
	// Steps are run in order, before the prompt.
	Steps              []Step
	Batch, JSON, Quiet bool
}

// Step is a command, or else the path of a script.
type Step struct{ Command, Script string }

// Register adds all the options to a command's flags.
func (f *Flags) Register(set *pflag.FlagSet) {
	f.RegisterSteps(set)
	set.BoolVar(&f.Batch, "batch", false, "show no prompt: exit after the commands, with status 1 at the first that fails")
	set.BoolVar(&f.JSON, "json", false, "print one JSON object on one line for each command")
	set.BoolVarP(&f.Quiet, "quiet", "q", false, "do not start with the verdict")
	set.Bool("nx", false, "do nothing, as no start-up file is read; for gdb's command lines")
}

// RegisterSteps adds only --ex, -x and --script.
func (f *Flags) RegisterSteps(set *pflag.FlagSet) {
	set.Func("ex", "run `COMMAND` (repeatable)", func(command string) error {
		f.Steps = append(f.Steps, Step{Command: command})
		return nil
	})
	set.Func("script", "run the Starlark script `FILE.star` (repeatable)", func(path string) error {
		f.Steps = append(f.Steps, Step{Command: "source " + path})
		return script.Check(path)
	})
	set.FuncP("command", "x", "run the commands in `FILE`; - is standard input (repeatable)", func(path string) error {
		f.Steps = append(f.Steps, Step{Script: path})
		return nil
	})
}
