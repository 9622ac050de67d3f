package shell

import (
	"cmp"
	"context"
	"fmt"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
)

func variableCommands() []*Command {
	return []*Command{
		{Name: "info args", Group: Data, Usage: "[/FORMAT]", Needs: NeedsWave, Run: infoArgs,
			Summary: "Show the arguments of the frame in focus",
			Help:    `Where there is no debug info for them, it shows the kernel's, as "info kernargs" does.`},
		{Name: "info locals", Group: Data, Usage: "[/FORMAT]", Needs: NeedsWave, Run: infoLocals,
			Summary: "Show the variables of the frame in focus"},
		{Name: "info kernargs", Group: Data, Usage: "[/FORMAT] [hidden]", Needs: NeedsWave, Run: infoKernargs,
			Complete: func(*Shell) []string { return []string{"hidden"} },
			Summary:  "Show the arguments that the wave's kernel was launched with",
			Help:     `This works in any frame, and needs no debug info. "hidden" adds those that the runtime passes.`},
	}
}

type variableJSON struct {
	Name string `json:"name"`
	session.Shown
}

func (c *Call) printVariables(variables []eval.Variable, format eval.Format, indent int) []variableJSON {
	result := make([]variableJSON, len(variables))
	for i, v := range variables {
		result[i] = variableJSON{v.Name, c.Describe(v.Value, v.Err, format)}
		line := NewLine(spaces(indent), Name.Text(v.Name), Faint.Text(" = "), valueSpan(result[i].Shown), noteSpan(result[i].Shown))
		if !result[i].Error.Known && v.Value.Type.Kind == symbols.Pointer {
			if space, address, err := v.Value.Target(); err == nil {
				line.Link = fmt.Sprintf("x/16%s %s", formatFor(v.Value.Type.Elem()), session.SpaceAddress(space, address))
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
	case !known || !session.IsScalar(t):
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

// showVariables prints a list, unless getting it failed.
func (c *Call) showVariables(variables []eval.Variable, failure error, none string) error {
	format, err := eval.ParseFormat(c.Format)
	if err = cmp.Or(failure, err); err != nil {
		return err
	}
	if c.Result = c.printVariables(variables, format, 0); len(variables) == 0 {
		c.Print(Faint.Text(none))
	}
	return nil
}

func infoArgs(_ context.Context, c *Call) error {
	args, kernel, err := c.View.Args()
	if kernel != nil {
		c.Print(Faint.Text("This frame's are not known. The kernel "), functionSpan(kernel.Name), Faint.Text(" was given:"))
	}
	return c.showVariables(args, err, "No arguments.")
}

func infoLocals(_ context.Context, c *Call) error {
	locals, err := c.Scope().Locals()
	return c.showVariables(locals, err, "No locals.")
}

func infoKernargs(_ context.Context, c *Call) error {
	args, _, err := c.Kernargs(c.Args == "hidden")
	return c.showVariables(args, err, "No arguments.")
}
