package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func symbolCommands() []*Command {
	return []*Command{
		{Name: "info address", Group: Code, Usage: "NAME", Required: true, Needs: NeedsSnapshot, Run: infoAddress, Complete: CompleteExpressions,
			Summary: "Say where a function or variable lies"},
		{Name: "info scope", Group: Code, Usage: "[LOCATION]", Needs: NeedsSnapshot, Run: infoScope, Complete: CompleteLocations,
			Summary: "List the variables in scope at a location, and whether the compiler keeps each there"},
		{Name: "info source", Group: Code, Needs: NeedsWave, Run: infoSource, Summary: "Describe the source file in focus"},
		{Name: "info types", Group: Code, Usage: "[REGEXP]", Needs: NeedsWave, Run: infoTypes, Summary: "List the types of the compilation unit in focus"},
	}
}

type addressJSON struct {
	Space    diagnose.Text               `json:"space"`
	Address  wave.Optional[wave.Address] `json:"address"`
	Register diagnose.Text               `json:"register"`
}

func infoAddress(_ context.Context, c *Call) error {
	value, err := c.ScopeOf(c.View).Evaluate(c.Args)
	at, where := value.Location, "has no one place here: it is a constant, or in pieces"
	switch functions := c.Symbols.FunctionsNamed(strings.Trim(c.Args, `'"`)); {
	case value.Type == nil && len(functions) > 0:
		at, where = eval.Location{Space: wave.Global, Address: functions[0].Start}, "is a function at "+functions[0].Start.String()
	case at.Register != "":
		where = "is in register $" + at.Register
	case at.Space != "":
		where = "is at " + session.SpaceAddress(at.Space, at.Address)
	case err != nil:
		return err
	}
	c.Print(Name.Text(c.Args), Plain.Text(" "+where), noteSpan(session.Shown{Note: diagnose.Text(value.Note)}), Plain.Text("."))
	c.Result = addressJSON{diagnose.Text(at.Space), wave.Optional[wave.Address]{Value: at.Address, Known: at.Space != ""}, diagnose.Text(at.Register)}
	return nil
}

type scopedJSON struct {
	Name string `json:"name"`
	typeJSON
	Argument bool `json:"argument"`
	Kept     bool `json:"kept"`
}

func infoScope(_ context.Context, c *Call) error {
	location, err := c.Location(c.Args)
	if err != nil {
		return err
	}
	addresses := []wave.Address{location.Address.Value}
	if !location.Address.Known {
		if addresses = location.Find(c.Symbols); len(addresses) == 0 {
			return fmt.Errorf("no code that is loaded has %s", location)
		}
	}
	// The first instruction of a function or line is often that of a call inlined into it.
	places := c.Symbols.Places(addresses[0])
	level := max(0, slices.IndexFunc(places, func(p symbols.Place) bool {
		return symbols.IsFunction(p.Function, location.Function) || location.Line > 0 && p.Line >= location.Line && symbols.IsFile(p.File, location.File)
	}))
	variables, described := c.Symbols.Variables(addresses[0], level, addresses[0])
	if !described || len(places) == 0 {
		return fmt.Errorf("%s has no debug info on its variables: compile with -g (nvcc: -G)", c.Symbols.Label(addresses[0]))
	}
	table, result := NewTable("Name", "Kind", "Size", "Type", "Here"), []scopedJSON{}
	for _, v := range variables {
		kind, here := "local", Faint.cell("optimised out")
		if v.Parameter {
			kind = "argument"
		}
		kept := v.Constant != nil || len(v.Location.Code) > 0
		if kept {
			here = Plain.cell("kept")
		} else if v.Static {
			here = Faint.cell("static, without an address")
		}
		table.Row(false, "", Name.cell(v.Name), Plain.cell(kind), Number.cellf("%d", v.Type.Size), Plain.cell(v.Type.Name), here)
		result = append(result, scopedJSON{v.Name, typeJSON{Name: v.Type.Name, Size: v.Type.Size}, v.Parameter, kept})
	}
	c.Printf("Scope of %s at %v:", places[level].Function, addresses[0])
	table.PrintOr(c, "It has no variables.")
	c.Result = result
	return nil
}

type sourceJSON struct {
	File     string             `json:"file"`
	Path     diagnose.Text      `json:"path"`
	Lines    wave.Optional[int] `json:"line_count"`
	Embedded bool               `json:"embedded"`
	Changed  bool               `json:"changed"`
}

func infoSource(_ context.Context, c *Call) error {
	file, err := c.sourceFile("")
	if err != nil {
		return err
	}
	c.Print(Plain.Text("The source file is "), Path.Text(file), Plain.Text("."))
	result := sourceJSON{File: file}
	defer func() { c.Result = result }()
	source, err := c.Source(file)
	switch {
	case err != nil:
		c.Print(Notice.Textf("%v.", err))
		return nil
	case source.Embedded:
		c.Printf("It is embedded in the code object.")
	default:
		result.Path = diagnose.Text(source.Path)
		c.Print(Plain.Text("It was found at "), Path.Text(source.Path), Plain.Text("."))
	}
	if result.Lines, result.Embedded, result.Changed = wave.Known(len(source.Lines)), source.Embedded, source.Changed; source.Changed {
		c.Print(Notice.Text("It has changed since it was compiled."))
	}
	c.Printf("It has %s.", terminal.Count(len(source.Lines), "line"))
	return nil
}

type functionJSON struct {
	Name   string        `json:"name"`
	Symbol string        `json:"symbol"`
	Range  wave.Range    `json:"range"`
	Kernel bool          `json:"kernel"`
	Object diagnose.Text `json:"code_object"`
}

func describeFunction(f *symbols.Function) functionJSON {
	return functionJSON{f.Name, f.Symbol, f.Range, f.IsKernel, diagnose.Text(f.Object.URI)}
}

func infoSymbol(_ context.Context, c *Call) error {
	_, address, err := c.Address(c.Args)
	if err != nil {
		return err
	}
	function := c.Symbols.FunctionAt(address)
	if function == nil {
		return fmt.Errorf("no function holds %v", address)
	}
	c.Print(Function.Text(function.Name), Plain.Textf(" + %d in ", address-function.Start), Path.Text(function.Object.Name()))
	c.Result = describeFunction(function)
	return nil
}

func infoFunctions(ctx context.Context, c *Call) error {
	table := NewTable("Address", "Kind", "Name")
	result := []functionJSON{}
	for _, object := range c.Symbols.Objects() {
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, f := range object.Functions() {
			if strings.Contains(f.Name, c.Args) || strings.Contains(f.Symbol, c.Args) {
				result = append(result, describeFunction(f))
			}
		}
	}
	c.Result = result
	shown := c.shown(len(result), c.Args != "")
	for _, f := range result[:shown] {
		kind := Faint.cell("function")
		if f.Kernel {
			kind = Plain.cell("kernel")
		}
		table.Row(false, "disassemble "+f.Range.Start.String(), Addr.cell(f.Range.Start.String()), kind, Function.cell(f.Name))
	}
	table.PrintOr(c, "No function matches.")
	c.noteCut(len(result), shown, "give part of a name")
	return nil
}
