package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func variableCommands() []*Command {
	return []*Command{
		{Name: "info args", Group: Data, Usage: "[/FORMAT]", Needs: NeedsWave, Run: infoArgs,
			Summary: "Show the arguments of the frame in focus",
			Help:    `Where there is no debug info for them, it shows the kernel's, as "info kernargs" does.`},
		{Name: "info locals", Group: Data, Usage: "[/FORMAT]", Needs: NeedsWave, Run: infoLocals,
			Summary: "Show the variables of the frame in focus"},
		{Name: "info kernargs", Group: Data, Usage: "[/FORMAT] [hidden]", Needs: NeedsWave, Run: infoKernargs,
			Complete: func(*Session) []string { return []string{"hidden"} },
			Summary:  "Show the arguments that the wave's kernel was launched with",
			Help:     `This works in any frame, and needs no debug info. "hidden" adds those that the runtime passes.`},
	}
}

type variableJSON struct {
	Name string `json:"name"`
	valueJSON
}

func (c *Call) printVariables(variables []eval.Variable, format eval.Format, indent int) []variableJSON {
	result := make([]variableJSON, len(variables))
	for i, v := range variables {
		result[i] = variableJSON{v.Name, describeValue(v.Value, v.Err, format)}
		line := NewLine(spaces(indent), Name.Text(v.Name), Faint.Text(" = "), result[i].span(), result[i].note())
		if !result[i].Error.Known && v.Value.Type.Kind == symbols.Pointer {
			if space, address, err := v.Value.Target(); err == nil {
				line.Link = fmt.Sprintf("x/16%s %s", formatFor(v.Value.Type.Elem()), spaceAddress(space, address))
			}
		}
		c.Line(line)
	}
	return result
}

// formatFor returns the letters with which x shows memory of a type.
func formatFor(t *symbols.Type) string {
	unit, known := map[uint64]string{1: "b", 2: "h", 4: "w", 8: "g"}[t.Size]
	switch {
	case !known || !isScalar(t):
		return "xw"
	case t.Kind == symbols.BFloat:
		return "bf16"
	case t.Kind == symbols.Float:
		return "f" + unit
	case t.Kind == symbols.Signed:
		return "d" + unit
	}
	return "x" + unit
}

func (c *Call) showVariables(variables []eval.Variable, none string) error {
	format, err := eval.ParseFormat(c.Format)
	if err != nil {
		return err
	}
	if c.Result = c.printVariables(variables, format, 0); len(variables) == 0 {
		c.Print(Faint.Text(none))
	}
	return nil
}

func infoArgs(_ context.Context, c *Call) error {
	if c.Args != "" {
		return c.UsageError()
	}
	args, err := c.Scope().Args()
	if len(args) == 0 {
		frame := c.SelectedFrame()
		isKernel := frame.Code != nil && frame.Code.IsKernel && !frame.Inlined
		if kernargs, kernel, kernelErr := c.kernargs(false); kernelErr == nil && (isKernel || err != nil) {
			if args, err = kernargs, nil; !isKernel {
				c.Print(Faint.Text("This frame's are not known. The kernel "), functionSpan(kernel.Name), Faint.Text(" was given:"))
			}
		}
	}
	if err != nil {
		return err
	}
	return c.showVariables(args, "No arguments.")
}

func infoLocals(_ context.Context, c *Call) error {
	if c.Args != "" {
		return c.UsageError()
	}
	locals, err := c.Scope().Locals()
	if err != nil {
		return err
	}
	return c.showVariables(locals, "No locals.")
}

func infoKernargs(_ context.Context, c *Call) error {
	if c.Args != "" && c.Args != "hidden" {
		return c.UsageError()
	}
	args, _, err := c.kernargs(c.Args == "hidden")
	if err != nil {
		return err
	}
	return c.showVariables(args, "No arguments.")
}

func (v View) kernargs(hidden bool) ([]eval.Variable, *symbols.Kernel, error) {
	if v.Wave.Dispatch == nil {
		return nil, nil, fmt.Errorf("the GPU did not record which %s this %s belongs to", v.Terms().Dispatch, v.Terms().Wave)
	}
	kernel := v.Symbols.KernelOf(v.Wave.Dispatch)
	if kernel == nil {
		return nil, nil, errors.New("the kernel's code object was not found: try --search-path")
	}
	args := kernel.Args
	if hidden {
		args = slices.Concat(args, kernel.Hidden)
	}
	bytes, err := v.Symbols.Kernargs(v.Wave.Dispatch)
	variables := make([]eval.Variable, len(args))
	for i, arg := range args {
		variable := &variables[i]
		if variable.Name = eval.ArgumentName(arg.Name, i); i >= len(kernel.Args) {
			variable.Name = arg.Kind
		}
		end := uint64(arg.Offset) + uint64(arg.Size)
		if end > uint64(len(bytes)) {
			variable.Err = cmp.Or(err, wave.ErrNotSaved)
			continue
		}
		variable.Value = eval.FromArgument(arg, bytes[arg.Offset:end])
	}
	return variables, kernel, nil
}
