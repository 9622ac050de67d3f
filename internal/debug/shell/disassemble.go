package shell

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func disassemblyCommands() []*Command {
	return []*Command{
		{Name: "disassemble", Aliases: []string{"disas"}, Group: Code, Usage: "[/MODIFIERS] [FUNCTION | ADDRESS | START,END | START,+BYTES]",
			Needs: NeedsSnapshot, Run: disassemble, Complete: CompleteLocations,
			Summary: "Show machine code, with its source lines between",
			Help: `Alone, it shows the function of the frame in focus; at the prompt, only the part of a long one that is
near the PC. "=>" marks the PC, "!!" the guilty instruction, and "B" a breakpoint. The modifiers are r (add the
bytes), n (no source) and c (compact: offsets for addresses); gdb's s and m are the default.`},
		{Name: "set disassembler", Group: Code, Usage: "builtin|external", Run: setDisassembler,
			Complete: func(*Shell) []string { return []string{"builtin", "external"} },
			Summary:  "Choose whose words instructions are shown in",
			Help: `The built-in text is the same on every machine, and leaves out some of AMD's modifiers and the operands of most of
NVIDIA's arithmetic. "external" gives all, from llvm-objdump (ROCm's, or one on PATH) or nvdisasm (on PATH, or in $CUDA_HOME/bin).`},
	}
}

func setDisassembler(_ context.Context, c *Call) error {
	c.ExternalText = c.Args == "external"
	return nil
}

// codeStyle is the modifiers of disassemble.
type codeStyle struct{ raw, noSource, compact, named bool }

type instructionJSON struct {
	Address wave.Address `json:"address"`
	Bytes   string       `json:"bytes"`
	Text    string       `json:"text"`
	diagnose.Place
	Current bool `json:"current"`
	Guilty  bool `json:"guilty"`
}

func disassemble(ctx context.Context, c *Call) error {
	if strings.Trim(c.Format, "smrbnc") != "" {
		return c.UsageError()
	}
	style := codeStyle{raw: strings.ContainsAny(c.Format, "rb"), noSource: strings.Contains(c.Format, "n"), compact: strings.Contains(c.Format, "c")}
	r, function, err := c.codeRange()
	if err != nil {
		return err
	}
	list, err := c.Instructions(ctx, r)
	if len(list) == 0 {
		return cmp.Or(err, errors.New("the range is empty"))
	}
	whole := len(list)
	if c.Interactive && c.Args == "" {
		list = c.nearFocus(list, style.compact)
	}
	switch style.named = function == nil; {
	case style.compact:
	case function != nil:
		c.Print(Plain.Text("Code of "), functionSpan(function.Name), Plain.Text(":"))
	default:
		c.Printf("Code from %v to %v:", r.Start, r.End)
	}
	if printErr := c.printCode(ctx, list, style); printErr != nil {
		return printErr
	}
	c.noteCut(whole, len(list), `"disassemble $pc" shows the whole function`)
	return err
}

// nearFocus cuts a long function down to what is around the PC and the guilty instruction.
func (c *Call) nearFocus(list []machine.Instruction, generous bool) []machine.Instruction {
	margin := 40
	if generous {
		margin = 400
	}
	index := func(address wave.Address) int {
		i, _ := slices.BinarySearchFunc(list, address, func(in machine.Instruction, a wave.Address) int { return cmp.Compare(in.Address, a) })
		return i
	}
	last := index(c.SelectedFrame().PC)
	first := last
	if verdict := c.Blame(); verdict != nil && verdict.FaultPC.Known {
		if guilty := index(verdict.FaultPC.Value); guilty < first && first-guilty < 400 {
			first = guilty
		}
	}
	if len(list) <= 3*margin {
		return list
	}
	return list[max(first-margin, 0):min(last+margin, len(list))]
}

// codeRange works out what the arguments of disassemble ask for.
func (c *Call) codeRange() (wave.Range, *symbols.Function, error) {
	if c.Args == "" {
		if c.Wave == nil {
			return wave.Range{}, nil, c.NoWave()
		}
		frame := c.SelectedFrame()
		if frame.Code == nil {
			// Only the PC is known to start an instruction.
			return wave.RangeOf(frame.SourcePC, 64), nil, nil
		}
		return frame.Code.Range, frame.Code, nil
	}
	if functions := c.Symbols.FunctionsNamed(strings.Trim(c.Args, `'"`)); len(functions) > 0 {
		return functions[0].Range, functions[0], nil
	}
	from, to, ranged := strings.Cut(c.Args, ",")
	_, start, err := c.Address(from)
	if err != nil {
		return wave.Range{}, nil, err
	}
	if !ranged {
		function := c.Symbols.FunctionAt(start)
		if function == nil {
			return wave.Range{}, nil, fmt.Errorf("no function holds %v: give a range, such as %v,+64", start, start)
		}
		return function.Range, function, nil
	}
	to, isLength := strings.CutPrefix(strings.TrimSpace(to), "+")
	_, end, err := c.Address(to)
	if isLength {
		return wave.RangeOf(start, uint64(end)), nil, err
	}
	return wave.Range{Start: start, End: end}, nil, err
}

func (c *Call) codeMarks() map[wave.Address]Mark {
	marks := map[wave.Address]Mark{}
	if c.Wave != nil {
		marks[c.SelectedFrame().PC] |= Current
	}
	if verdict := c.Guilt(); verdict != nil {
		marks[verdict.FaultPC.Value] |= Guilty
	}
	for _, address := range c.Breakpoints {
		marks[address] |= Breakpoint
	}
	return marks
}

func (c *Call) printCode(ctx context.Context, list []machine.Instruction, style codeStyle) error {
	marks := c.codeMarks()
	labelWidth := len(c.codeLabel(list[len(list)-1].Address, style))
	var shown symbols.Place
	result := make([]instructionJSON, len(list))
	for i, in := range list {
		if err := ctx.Err(); err != nil {
			return err
		}
		chain := c.Symbols.Places(in.Address)
		place, _ := symbols.UserPlace(chain)
		if !style.noSource && place.Line > 0 && (place.Line != shown.Line || place.File != shown.File) {
			c.Line(c.sourceHeading(place))
			shown = place
		}
		line := Line{Spans: gutter(marks[in.Address]), Marks: marks[in.Address], Link: "list *" + in.Address.String()}
		if !style.compact {
			line.Add(Addr.Text(" " + in.Address.String()))
		}
		line.Add(Faint.Textf(" %-*s ", labelWidth, c.codeLabel(in.Address, style)))
		if style.raw {
			line.Add(Faint.Textf("% -24x ", in.Bytes))
		}
		line.Add(highlightInstruction(in.Text)...)
		if in.Target.Known {
			line.Add(Faint.Text("  → " + strings.Trim(c.codeLabel(in.Target.Value, c.branchStyle(in, style)), ":")))
		}
		c.Line(line)
		result[i] = instructionJSON{in.Address, hex.EncodeToString(in.Bytes), in.Text, diagnose.PlaceOf(place), line.Marks&Current != 0, line.Marks&Guilty != 0}
	}
	c.Result = result
	return nil
}

// branchStyle names the function of a branch's target if it is another.
func (c *Call) branchStyle(in machine.Instruction, style codeStyle) codeStyle {
	if c.Symbols.FunctionAt(in.Target.Value) != c.Symbols.FunctionAt(in.Address) {
		return codeStyle{named: true}
	}
	return style
}

// codeLabel says where an instruction is in its function, in decimal as gdb does.
func (c *Call) codeLabel(address wave.Address, style codeStyle) string {
	switch function := c.Symbols.FunctionAt(address); {
	case function == nil && style.compact:
		return address.String()
	case function == nil:
		return ""
	case style.compact:
		return fmt.Sprintf("+%d", address-function.Start)
	case style.named:
		return fmt.Sprintf("<%s+%d>:", symbols.Shorten(function.Name, 32), address-function.Start)
	default:
		return fmt.Sprintf("<+%d>:", address-function.Start)
	}
}

func (c *Call) sourceHeading(place symbols.Place) Line {
	line := Line{Spans: []Span{Path.Text(place.Position())}, Link: "list " + place.Position()}
	if source, err := c.Source(place.File); err == nil && place.Line <= len(source.Lines) && !source.Changed {
		line.Add(spaces(2))
		for _, span := range highlight(strings.TrimSpace(source.Lines[place.Line-1])) {
			line.Add(Span{span.Text, Faint})
		}
	}
	return line
}

// examineCode is x/i. It returns the address after the last instruction.
func (c *Call) examineCode(ctx context.Context, at examinePosition) (wave.Address, error) {
	list, err := c.Instructions(ctx, wave.RangeOf(at.address, uint64(min(at.count*machine.MaxInstruction, session.MaxCode))))
	if len(list) >= at.count {
		list, err = list[:at.count], nil
	}
	if len(list) == 0 {
		return at.address, err
	}
	last := list[len(list)-1]
	return last.Address + wave.Address(len(last.Bytes)), errors.Join(c.printCode(ctx, list, codeStyle{noSource: true, named: true}), err)
}
