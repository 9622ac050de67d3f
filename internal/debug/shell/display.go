package shell

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func displayCommands() []*Command {
	return []*Command{
		{Name: "display", Group: Data, Usage: "[/FORMAT] [EXPRESSION]", Run: addDisplay, Complete: CompleteExpressions,
			Summary: "Show an expression now, and whenever a live process stops",
			Help: `It is shown as "output" shows it, or as "x" does if the format is i or s, or has a count or a size. One that names
variables of a function is shown only where those are in scope. Without an expression, all are shown now.

    display sum
    display/i $pc`},
		{Name: "undisplay", Group: Data, Usage: "[NUMBER...]", Run: undisplay, Summary: "Stop showing some of those expressions, or all"},
		{Name: "info display", Group: Data, Run: listDisplays, Summary: `List the expressions of "display"`},
	}
}

// display is an expression that is shown at each stop.
type display struct {
	Number     int    `json:"number"`
	Format     string `json:"format"`
	Expression string `json:"expression"`
	// Function is whose variables it names, if it names any.
	Function  diagnose.Text `json:"function"`
	variables []string
}

// displayedJSON is what a display showed. Result is that of "output" or "x".
type displayedJSON struct {
	display
	Result any                   `json:"result"`
	Error  wave.Optional[string] `json:"error"`
}

func (d display) examines() bool {
	_, err := eval.ParseFormat(d.Format)
	return err != nil
}

// text is the expression after its format.
func (d display) text() string {
	if d.Format == "" {
		return d.Expression
	}
	return "/" + d.Format + " " + d.Expression
}

func (s *Shell) inScope(d display) bool {
	if s.Wave == nil {
		return false
	}
	variables, err := s.Scope().FrameVariables(d.Expression)
	return err == nil && slices.Equal(variables, d.variables) && (d.Function == "" || string(d.Function) == s.SelectedFrame().Function)
}

func addDisplay(ctx context.Context, c *Call) (err error) {
	if c.Args == "" {
		if c.Format != "" {
			return c.UsageError()
		}
		c.Result = c.showDisplays(ctx, c.displays)
		return nil
	}
	d := display{Number: c.lastDisplay + 1, Format: c.Format, Expression: c.Args}
	if d.examines() {
		if _, err := firstExamine.withFormat(d.Format); err != nil {
			return err
		}
	}
	if assigns, _ := eval.IsAssignment(d.Expression); assigns {
		return eval.Check(d.Expression)
	}
	if d.variables, err = c.Scope().FrameVariables(d.Expression); err != nil {
		return err
	}
	if len(d.variables) > 0 {
		d.Function = diagnose.Text(c.SelectedFrame().Function)
	}
	c.displays, c.lastDisplay = append(c.displays, d), d.Number
	c.Result = c.showDisplays(ctx, []display{d})
	return nil
}

// showDisplays prints those that are in scope. One that fails says why in its place.
func (c *Call) showDisplays(ctx context.Context, displays []display) []displayedJSON {
	shown := []displayedJSON{}
	for _, d := range displays {
		if c.inScope(d) {
			shown = append(shown, c.showDisplay(ctx, d))
		}
	}
	return shown
}

func (c *Call) showDisplay(ctx context.Context, d display) displayedJSON {
	shown, line := displayedJSON{display: d}, NewLine(Name.Textf("%d", d.Number), Plain.Text(": "))
	var err error
	if d.examines() {
		c.Print(append(line.Spans, Plain.Text("x"+d.text()))...)
		// The user's own "x" keeps its place and format.
		before := c.examined
		c.examined = firstExamine
		shown.Result, err = c.Do(ctx, "x"+d.text())
		c.examined, line = before, Line{}
	} else {
		line.Add(Plain.Text(d.text() + " = "))
		shown.Result, err = c.run(ctx, "output "+d.text(), func(value Line) { line.Add(value.Spans...) })
	}
	if err != nil {
		shown.Error = wave.Known(err.Error())
		line.Add(Faint.Textf("<%v>", err))
	}
	if len(line.Spans) > 0 {
		c.Line(line)
	}
	return shown
}

func undisplay(_ context.Context, c *Call) error {
	numbers := strings.Fields(c.Args)
	for _, number := range numbers {
		if !slices.ContainsFunc(c.displays, func(d display) bool { return strconv.Itoa(d.Number) == number }) {
			return fmt.Errorf(`there is no display %q: "info display" lists them`, number)
		}
	}
	c.displays = slices.DeleteFunc(c.displays, func(d display) bool {
		return len(numbers) == 0 || slices.Contains(numbers, strconv.Itoa(d.Number))
	})
	return nil
}

func listDisplays(_ context.Context, c *Call) error {
	c.Result = append([]display{}, c.displays...)
	table := NewTable("Num", "Expression", "Function", "Here")
	for _, d := range c.displays {
		var here Cell
		if !c.inScope(d) {
			here = Faint.cell("not in scope")
		}
		table.Row(false, "", Number.cellf("%d", d.Number), Plain.cell(d.text()), Function.cell(string(d.Function)), here)
	}
	table.PrintOr(c, "Nothing is displayed.")
	return nil
}
