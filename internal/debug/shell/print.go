package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func printCommands() []*Command {
	return []*Command{
		{Name: "print", Aliases: []string{"p"}, Group: Data, Usage: "[/FORMAT] [-lanes] EXPRESSION", Needs: NeedsSnapshot,
			Run: printValue, Complete: CompleteExpressions,
			Summary: "Show the value of an expression in the lane in focus, or in every lane",
			Help: `Expressions are C, over variables, kernel arguments, registers ($v3, $s[4:5], $exec), threadIdx, blockIdx,
blockDim, gridDim, $lane, $wave and earlier values ($1, or $ for the last). EXPRESSION@N makes an array,
and SPACE#ADDRESS is an address in the spaces of "x". A value that cannot be recovered says why.

ROCgdb's $_thread, $_lane and $_lane_count are numbers. Its positions are strings, which $_streq(A, B) compares:

    $_wave_id, $_dispatch_pos   "(1,0,0)/2"   the workgroup, and the wave's number in it
    $_thread_workgroup_pos      "2"           that number alone
    $_lane_workgroup_pos        "[165,0,0]"   threadIdx

The formats are x, d, u, o, t (binary), c, a and f, and f16, bf16, f32 and f64, which read the bits as
such numbers. With -lanes, neighbours that have the same value share a row.

    print out[i]
    print *in@4
    print/bf16 $v3
    print/x -lanes $v[2:3]`},
		{Name: "output", Group: Data, Usage: "[/FORMAT] EXPRESSION", Needs: NeedsSnapshot, Run: printValue, Complete: CompleteExpressions,
			Summary: `Show a value alone, without "$1 ="`},
		{Name: "whatis", Group: Data, Usage: "EXPRESSION", Needs: NeedsSnapshot, Run: printType, Complete: CompleteExpressions,
			Summary: "Show the type of an expression"},
		{Name: "ptype", Group: Data, Usage: "EXPRESSION", Needs: NeedsSnapshot, Run: printType, Complete: CompleteExpressions,
			Summary: "Show the type of an expression with its members, their offsets and their sizes"},
		{Name: "set", Group: Data, Usage: "$NAME = EXPRESSION", Needs: NeedsSnapshot, Run: setInDump, Complete: CompleteExpressions,
			Summary: "Keep a value under a name of your own"},
	}
}

// Scope returns where the names of an expression are looked up.
func (s *Session) Scope() eval.Scope { return s.scopeOf(s.View) }

func (s *Session) scopeOf(v View) eval.Scope {
	scope := v.scope()
	scope.Convenience = func(name string) (eval.Value, bool) {
		name = strings.TrimPrefix(name, "$")
		n, err := strconv.Atoi(name)
		if name == "" {
			n, err = len(s.values), nil
		}
		if err == nil && 0 < n && n <= len(s.values) {
			return s.values[n-1], true
		}
		value, ok := s.named[name]
		return value, ok
	}
	return scope
}

// address evaluates an expression to the memory that it leads to.
func (s *Session) address(expression string) (wave.Space, wave.Address, error) {
	value, err := s.Scope().Evaluate(expression)
	if err != nil {
		if functions := s.Symbols.FunctionsNamed(strings.Trim(expression, `'"`)); len(functions) > 0 {
			return wave.Global, functions[0].Start, nil
		}
		return "", 0, err
	}
	return value.Target()
}

// frozen returns a copy that keeps its bytes when the process runs on.
func frozen(value eval.Value) eval.Value {
	const small = 64 << 10
	if value.Type.Size <= small {
		if bytes, err := value.Bytes(); err == nil {
			return eval.FromBytes(value.Type, bytes)
		}
	}
	return value
}

// valueJSON has a number or pointer in Value, and any value as it is shown in Text.
type valueJSON struct {
	Type  diagnose.Text         `json:"type"`
	Value json.Marshaler        `json:"value"`
	Text  diagnose.Text         `json:"text"`
	Note  diagnose.Text         `json:"note"`
	Error wave.Optional[string] `json:"error"`
}

func describeValue(value eval.Value, err error, format eval.Format) valueJSON {
	var result valueJSON
	if value.Type != nil {
		result.Type = diagnose.Text(value.Type.Name)
	}
	if err == nil && isScalar(value.Type) {
		var scalar symbols.Scalar
		if scalar, err = value.Scalar(); err == nil {
			result.Value = scalar
		}
	}
	if err != nil {
		result.Error = wave.Known(err.Error())
	} else {
		result.Text, result.Note = diagnose.Text(value.Text(format)), diagnose.Text(value.Note)
	}
	return result
}

func isScalar(t *symbols.Type) bool {
	return t.Size <= 8 && (t.IsInteger() || t.IsFloat() || t.Kind == symbols.Pointer)
}

func (v valueJSON) span() Span {
	if v.Error.Known {
		return Faint.Text("<" + v.Error.Value + ">")
	}
	return Plain.Text(string(v.Text))
}

func (v valueJSON) note() Span {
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
		if len(c.values) == 0 || allLanes {
			return c.UsageError()
		}
		expression = "$" + strconv.Itoa(len(c.values))
	}
	if eval.IsAssignment(expression) && !allLanes {
		// As in gdb, it is carried out and the new value shown.
		if _, err := c.Do(ctx, "set var "+expression); err != nil {
			return err
		}
		expression = strings.TrimRight(expression[:strings.IndexByte(expression, '=')], "+-*/%&|^<> ")
	}
	if allLanes {
		return c.printLanes(ctx, expression, format)
	}
	value, err := c.Scope().Evaluate(expression)
	result := describeValue(value, err, format)
	if result.Error.Known {
		return errors.New(result.Error.Value + c.otherFrameHint(expression))
	}
	var line Line
	if c.Command.Name == "print" {
		c.values = append(c.values, frozen(value))
		line.Add(Name.Textf("$%d", len(c.values)), Plain.Text(" = "))
	}
	if value.Type.Kind == symbols.Pointer && format == eval.Natural && !strings.HasPrefix(string(result.Text), "(") {
		line.Add(Faint.Text("(" + value.Type.Name + ") "))
	}
	line.Add(result.span())
	if value.Type.Kind == symbols.Pointer {
		if space, address, err := value.Target(); err == nil && space == wave.Global && c.Symbols.FunctionAt(address) != nil {
			line.Add(Function.Text(" <" + c.Symbols.Label(address) + ">"))
		}
	}
	line.Add(result.note())
	c.Line(line)
	c.Result = result
	return nil
}

// otherFrameHint helps in a frame of the toolchain's, where none of the user's names are known.
func (c *Call) otherFrameHint(expression string) string {
	v := c.View
	if v.Frame = v.UserFrame(); v.Frame > c.Frame {
		if _, err := c.scopeOf(v).Evaluate(expression); err == nil {
			return fmt.Sprintf(" (try \"frame %d\", which is your code)", v.Frame)
		}
	}
	return ""
}

type laneValueJSON struct {
	Lane     int  `json:"lane"`
	Active   bool `json:"active"`
	Faulting bool `json:"faulting"`
	valueJSON
}

func (c *Call) printLanes(ctx context.Context, expression string, format eval.Format) error {
	if c.Wave == nil {
		return c.noWave()
	}
	lanes, err := c.lanes()
	if err != nil {
		return err
	}
	result, anyValue := make([]laneValueJSON, len(lanes)), false
	for i, lane := range lanes {
		if err := ctx.Err(); err != nil {
			return err
		}
		value, err := c.scopeOf(c.WithLane(lane.Lane)).Evaluate(expression)
		result[i] = laneValueJSON{lane.Lane, lane.Active, lane.Faulting, describeValue(value, err, format)}
		anyValue = anyValue || !result[i].Error.Known
	}
	if !anyValue && len(result) > 0 {
		return errors.New(result[0].Error.Value)
	}
	table := NewTable("Lane", "State", expression)
	for start, end := 0, 0; start < len(lanes); start = end {
		var numbers []int
		for ; end < len(lanes) && lanes[end].state() == lanes[start].state() && result[end].span() == result[start].span(); end++ {
			numbers = append(numbers, lanes[end].Lane)
		}
		table.Row(numbers[0] <= c.Lane && c.Lane <= lanes[end-1].Lane, fmt.Sprintf("lane %d", numbers[0]),
			Plain.cell(terminal.Ranges(numbers)), Cell{lanes[start].state()}, Cell{result[start].span(), result[start].note()})
	}
	table.Print(c)
	c.Result = result
	return nil
}

type typeJSON struct {
	Name    string       `json:"type"`
	Size    uint64       `json:"size"`
	Members []memberJSON `json:"members,omitempty"`
}

type memberJSON struct {
	Name   string `json:"name"`
	Offset uint64 `json:"offset"`
	typeJSON
}

func printType(_ context.Context, c *Call) error {
	if c.Args == "" {
		return c.UsageError()
	}
	t := symbols.Builtin(c.Args)
	if t == nil {
		value, err := c.Scope().Evaluate(c.Args)
		if err != nil {
			// It may be a type's name.
			pointer, castErr := c.Scope().Evaluate("(" + c.Args + " *)0")
			if castErr != nil {
				return err
			}
			value.Type = pointer.Type.Elem()
		}
		t = value.Type
	}
	result := typeJSON{Name: t.Name, Size: t.Size}
	c.Print(Plain.Text("type = "), Name.Text(t.Name))
	for depth := 0; (t.IsPointer() || t.Kind == symbols.Array) && depth < maxNesting; depth++ {
		t = t.Elem()
	}
	if members := t.Members(); c.Command.Name == "ptype" && len(members) > 0 {
		table := NewTable("Offset", "Size", "Type", "Member of "+t.Name)
		for _, m := range members {
			name := m.Name
			if m.BitSize > 0 {
				name += fmt.Sprintf(" : %d", m.BitSize)
			} else if m.Base {
				name = "(base class)"
			}
			table.Row(false, "", Number.cellf("%d", m.Offset), Number.cellf("%d", m.Type.Size), Plain.cell(m.Type.Name), Name.cell(name))
			result.Members = append(result.Members, memberJSON{m.Name, m.Offset, typeJSON{Name: m.Type.Name, Size: m.Type.Size}})
		}
		table.Print(c)
	}
	c.Result = result
	return nil
}

// SetConvenience carries out "$name = expression", and reports whether the statement was that.
// A register's name is not the user's to take.
func (s *Session) SetConvenience(statement string) (bool, error) {
	target, expression, assigns := strings.Cut(statement, "=")
	name, isDollar := strings.CutPrefix(strings.TrimSpace(target), "$")
	if !assigns || !isDollar || name == "" || wordLength(name) != len(name) || name[0] <= '9' {
		return false, nil
	}
	if _, err := s.scope().Evaluate("$" + name); err == nil || slices.Contains(eval.IdentityNames(), name) {
		return false, nil
	}
	value, err := s.Scope().Evaluate(expression)
	if err == nil {
		s.named[name] = frozen(value)
	}
	return true, err
}

func setInDump(_ context.Context, c *Call) error {
	statement := c.Args
	if word, rest := nextWord(statement); word == "var" || word == "variable" {
		statement = rest
	}
	if done, err := c.SetConvenience(statement); done {
		return err
	}
	if strings.Contains(statement, "=") {
		return errors.New("a dump cannot be changed: only a $name of your own can be set")
	}
	return fmt.Errorf("there is no setting %q", c.Args)
}
