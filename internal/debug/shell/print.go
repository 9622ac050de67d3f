package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/wave"
)

func printCommands() []*Command {
	return []*Command{
		{Name: "print", Aliases: []string{"p", "inspect"}, Group: Data, Usage: "[/FORMAT] [-lanes] EXPRESSION",
			Run: printValue, Complete: CompleteExpressions,
			Summary: "Show the value of an expression in the lane in focus, or in every lane",
			Help: `Expressions are C, over variables, kernel arguments, registers ($v3, $s[4:5], $exec), threadIdx, blockIdx,
blockDim, gridDim, $lane, $wave and earlier values ($1, or $ for the last). EXPRESSION@N makes an array,
and SPACE#ADDRESS is an address in the spaces of "x". A value that cannot be recovered says why.

Casts are C's and C++'s, and {TYPE}ADDRESS is the value there. isnan, isinf and isfinite also take
an array, for any of its elements (isfinite: all). $_exitcode or $_exitsignal is set when the program has ended; see $_isvoid.

ROCgdb's $_thread, $_lane and $_lane_count are numbers. Its positions are strings, which $_streq(A, B) compares:

    $_wave_id, $_dispatch_pos   "(1,0,0)/2"   the workgroup, and the wave's number in it
    $_thread_workgroup_pos      "2"           that number alone
    $_lane_workgroup_pos        "[165,0,0]"   threadIdx

The formats are x, d, u, o, t (binary), c, a and f, and f16, bf16, f32 and f64, which read the bits as
such numbers. With -lanes, neighbours that have the same value share a row.

    print out[i]
    print *in@4
    print *(float (*)[4])in
    print/bf16 $v3
    print/x -lanes $v[2:3]`},
		{Name: "output", Group: Data, Usage: "[/FORMAT] EXPRESSION", Run: printValue, Complete: CompleteExpressions,
			Summary: `Show a value alone, without "$1 ="`},
		{Name: "whatis", Group: Data, Usage: "EXPRESSION", Required: true, Needs: NeedsSnapshot, Run: printType, Complete: CompleteExpressions,
			Summary: "Show the type of an expression"},
		{Name: "ptype", Group: Data, Usage: "EXPRESSION", Required: true, Needs: NeedsSnapshot, Run: printType, Complete: CompleteExpressions,
			Summary: "Show the type of an expression with its members, their offsets and their sizes"},
		{Name: "set", Aliases: []string{"set var", "set variable"}, Group: Data, Usage: "TARGET = EXPRESSION", Run: assign, Complete: CompleteExpressions,
			Summary: "Keep a value under a $name; in a live process, also change a variable, register or memory",
			Help: `A variable or vector register is changed for the lane in focus only.

    set $best = out[3]
    set $count += 1
    set var sum = 0
    set $v2 = 0x7f
    set *(int *)local#16 = 1`},
	}
}

func valueSpan(v session.Shown) Span {
	if v.Error.Known {
		return Faint.Text("<" + v.Error.Value + ">")
	}
	return Plain.Text(string(v.Text))
}

func noteSpan(v session.Shown) Span {
	if v.Note == "" {
		return Span{}
	}
	return Faint.Textf(" (%s)", v.Note)
}

func printValue(ctx context.Context, c *Call) error {
	expression, allLanes := c.Args, false
	if word, rest := nextWord(expression); word == "-lanes" || word == "--lanes" {
		expression, allLanes = rest, true
		if format, ok := strings.CutPrefix(rest, "/"); ok {
			c.Format, expression = nextWord(format)
		}
	}
	format, err := eval.ParseFormat(c.Format)
	if err != nil {
		return err
	}
	if expression == "" {
		if _, printed := c.Scope().Convenience(""); !printed || allLanes {
			return c.UsageError()
		}
		expression = "$"
	}
	if option, _ := nextWord(expression); strings.HasPrefix(option, "-") && strings.Contains(expression, " -- ") {
		return fmt.Errorf(`gdb's option %s is absent here: there are -lanes and "set print elements"`, option)
	}
	if allLanes {
		return c.printLanes(ctx, expression, format)
	}
	value, err := c.Evaluate(expression)
	result := c.Describe(value, err, format)
	if result.Error.Known {
		return errors.New(result.Error.Value + c.otherFrameHint(expression))
	}
	var line Line
	if c.Command.Name == "print" {
		line.Add(Name.Textf("$%d", c.Remember(value)), Plain.Text(" = "))
	}
	if value.Type.Kind == symbols.Pointer && format == eval.Natural && !strings.HasPrefix(string(result.Text), "(") {
		line.Add(Faint.Text("(" + value.Type.Name + ") "))
	}
	line.Add(valueSpan(result))
	if value.Type.Kind == symbols.Pointer && c.Target != nil {
		if space, address, err := value.Target(); err == nil && space == wave.Global && c.Symbols.FunctionAt(address) != nil {
			line.Add(Function.Text(" <" + c.Symbols.Label(address) + ">"))
		}
	}
	line.Add(noteSpan(result))
	c.Line(line)
	c.Result = result
	return nil
}

// otherFrameHint helps in a frame of the toolchain's, where none of the user's names are known.
func (c *Call) otherFrameHint(expression string) string {
	v := c.View
	if v.Frame = v.UserFrame(); v.Frame > c.Frame {
		if _, err := c.ScopeOf(v).Evaluate(expression); err == nil {
			return fmt.Sprintf(" (try \"frame %d\", which is your code)", v.Frame)
		}
	}
	return ""
}

type laneValueJSON struct {
	Lane     int  `json:"lane"`
	Active   bool `json:"active"`
	Faulting bool `json:"faulting"`
	session.Shown
}

func (c *Call) printLanes(ctx context.Context, expression string, format eval.Format) error {
	if c.Wave == nil {
		return c.NoWave()
	}
	lanes, err := c.Lanes()
	if err != nil {
		return err
	}
	result, anyValue := make([]laneValueJSON, len(lanes)), false
	for i, lane := range lanes {
		if err := ctx.Err(); err != nil {
			return err
		}
		value, err := c.ScopeOf(c.WithLane(lane.Lane)).Evaluate(expression)
		result[i] = laneValueJSON{lane.Lane, lane.Active, lane.Faulting, c.Describe(value, err, format)}
		anyValue = anyValue || !result[i].Error.Known
	}
	if !anyValue && len(result) > 0 {
		return errors.New(result[0].Error.Value)
	}
	table := NewTable("Lane", "State", expression)
	for start, end := 0, 0; start < len(lanes); start = end {
		var numbers []int
		for ; end < len(lanes) && laneState(lanes[end]) == laneState(lanes[start]) && valueSpan(result[end].Shown) == valueSpan(result[start].Shown); end++ {
			numbers = append(numbers, lanes[end].Lane)
		}
		table.Row(numbers[0] <= c.Lane && c.Lane <= lanes[end-1].Lane, fmt.Sprintf("lane %d", numbers[0]),
			Plain.cell(terminal.Ranges(numbers)), Cell{laneState(lanes[start])}, Cell{valueSpan(result[start].Shown), noteSpan(result[start].Shown)})
	}
	table.Print(c)
	c.Result = result
	return nil
}

func assign(_ context.Context, c *Call) error {
	if assigns, _ := eval.IsAssignment(c.Args); !assigns {
		return cmp.Or(eval.Check(c.Args), c.UsageError())
	}
	_, err := c.Evaluate(c.Args)
	return err
}
