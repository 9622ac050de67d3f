package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/debuginfo/machine"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/debuginfo/unwind"
	"gpudbg/internal/diagnose"
)

func stackCommands() []*Command {
	return []*Command{
		{Name: "backtrace", Aliases: []string{"bt", "where", "info stack", "info s"}, Group: Focusing, Usage: "[full|brief] [N]", Needs: NeedsThread,
			Run: backtrace, Complete: func(*Shell) []string { return []string{"full", "brief"} },
			Summary: "Show the calls that led the lane to where it stopped",
			Help: `Inlined calls are frames too. "full" adds each frame's variables, and "brief" leaves out addresses and
arguments. N keeps the innermost N frames, and -N the outermost. A memory fault arrives late, so the
guilty instruction's calls follow where they differ.`},
		{Name: "frame", Aliases: []string{"f"}, Group: Focusing, Usage: "[N | function NAME]", Needs: NeedsThread, Run: selectFrame,
			Summary: "Put a frame in focus, or say which is"},
		{Name: "frame apply", Group: Focusing, Usage: "all|COUNT|-COUNT|level N-M... [-q] [-s] COMMAND", Needs: NeedsWave, Run: applyToFrames,
			Summary: "Run a command in all frames, the innermost or outermost few, or some by number",
			Help:    "-q and -s are as for \"wave apply\".\n\n    frame apply all -s print i"},
		{Name: "up", Group: Focusing, Usage: "[N]", Needs: NeedsThread, Repeat: RepeatLine, Run: moveFrame(1),
			Summary: "Put the caller's frame in focus"},
		{Name: "down", Group: Focusing, Usage: "[N]", Needs: NeedsThread, Repeat: RepeatLine, Run: moveFrame(-1),
			Summary: "Put the callee's frame in focus"},
		{Name: "info frame", Aliases: []string{"info f"}, Group: Focusing, Needs: NeedsWave, Run: infoFrame,
			Summary: "Describe the frame in focus, and how it was found"},
	}
}

type frameJSON struct {
	session.Frame
	Locals []variableJSON `json:"locals,omitempty"`
}

func (c *Call) frameLine(number int, f unwind.Frame, brief bool) Line {
	line := Line{Spans: []Span{Faint.Textf("#%-2d ", number)}, Link: fmt.Sprintf("frame %d", number)}
	if number == c.Frame {
		line.Marks = Current
	}
	if brief {
		line.Add(placeCell(f.Place, f.PC)...)
		return line
	}
	if f.Level == 0 {
		line.Add(Addr.Text(f.PC.String()), Plain.Text(" in "))
	}
	line.Add(functionSpan(f.Function), Plain.Text(" ("))
	args, _ := eval.Scope{Table: c.Symbols, Wave: c.Wave, Lane: c.Lane, Frame: &f}.Args()
	for i, arg := range args {
		if i > 0 {
			line.Add(Plain.Text(", "))
		}
		if arg.Value.Note == eval.LaunchNote {
			arg.Name += "@entry" // as gdb says of a value that may have changed since
		}
		line.Add(Name.Text(arg.Name), Plain.Text("="), briefValue(arg))
	}
	line.Add(Plain.Text(")"))
	if f.Position() != "" {
		line.Add(Plain.Text(" at "), Path.Text(f.Position()))
	}
	return line
}

// briefValue keeps a frame to one line: "info args" says why a value is missing.
func briefValue(v eval.Variable) Span {
	if v.Err == nil && (v.Value.Type.Kind == symbols.Struct || v.Value.Type.Kind == symbols.Array) {
		return Faint.Text("...")
	}
	if v.Err == nil {
		if _, err := v.Value.Scalar(); err == nil {
			return Plain.Text(v.Value.Text(eval.Natural))
		}
	}
	return Faint.Text("?")
}

// printFrame shows the frame in focus and its source line.
func (c *Call) printFrame() session.Frame {
	frame := c.SelectedFrame()
	c.Line(c.frameLine(c.Frame, frame, false))
	c.printSourceLine(frame.Place)
	if user := c.UserFrame(); user > c.Frame {
		// Of the toolchain's code, what matters is where it was called.
		caller := c.Stack().Frames[user]
		c.Print(append([]Span{Faint.Textf("    called from #%d, ", user)}, placeCell(caller.Place, caller.PC)...)...)
		c.printSourceLine(caller.Place)
	}
	return session.FrameOf(c.Frame, frame)
}

type backtraceJSON struct {
	Frames    []frameJSON   `json:"frames"`
	Truncated diagnose.Text `json:"truncated"`
}

func backtrace(ctx context.Context, c *Call) error {
	count := c.FrameCount()
	first, end, style := 0, count, ""
	for word := range strings.FieldsSeq(c.Args) {
		switch n, err := strconv.Atoi(word); {
		case err == nil && n >= 0:
			end = min(n, count)
		case err == nil:
			first = max(count+n, 0)
		case word == "full" || word == "-full" || word == "brief":
			style = strings.TrimPrefix(word, "-")
		default:
			return c.UsageError()
		}
	}
	if c.Host != nil {
		c.hostBacktrace(first, end)
		return nil
	}
	trace := c.Stack()
	result := backtraceJSON{[]frameJSON{}, diagnose.Text(trace.Truncated)}
	for n := first; n < end; n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		frame := trace.Frames[n]
		c.Line(c.frameLine(n, frame, style == "brief"))
		described := frameJSON{Frame: session.FrameOf(n, frame)}
		if style == "full" {
			locals, _ := eval.Scope{Table: c.Symbols, Wave: c.Wave, Lane: c.Lane, Frame: &frame}.Locals()
			described.Locals = c.printVariables(locals, eval.Natural, 8)
		}
		result.Frames = append(result.Frames, described)
	}
	c.noteMoreFrames(end, trace.Truncated)
	c.printGuiltyCalls(trace, style == "brief")
	c.Result = result
	return nil
}

func (c *Call) noteMoreFrames(end int, truncated string) {
	switch {
	case end < c.FrameCount():
		c.Print(Faint.Text("(More frames follow.)"))
	case truncated != "":
		c.Print(Notice.Text("Backtrace stopped: " + truncated))
	}
}

// showFrame makes the frame in focus, of a wave or the host, the command's answer.
func (c *Call) showFrame() {
	if c.listing = (listPosition{}); c.Host != nil {
		c.Result = c.printHostFrame()
	} else {
		c.Result = c.printFrame()
	}
}

// printGuiltyCalls keeps the reader from taking the line where a late fault arrived for the guilty one.
func (c *Call) printGuiltyCalls(trace unwind.Trace, brief bool) {
	verdict := c.Blame()
	if verdict == nil || !verdict.FaultPC.Known || verdict.FaultPC.Value == trace.Frames[0].SourcePC || len(verdict.CallStack) == 0 {
		return
	}
	if brief {
		c.Print(Faint.Textf("Guilty, earlier (%s):", verdict.Confidence))
	} else {
		c.Print(Plain.Textf("The guilty instruction (%s) ran earlier, at ", verdict.Confidence), Addr.Text(verdict.FaultPC.String()), Plain.Text(":"))
	}
	for _, frame := range verdict.CallStack {
		place := frame.InSource()
		line := Line{Spans: append([]Span{Bad.Text("!!  ")}, placeCell(place, frame.PC)...), Marks: Guilty}
		if place.Position() != "" {
			line.Link = "list " + place.Position()
		}
		c.Line(line)
	}
}

func selectFrame(_ context.Context, c *Call) error {
	if name, ok := strings.CutPrefix(c.Args, "function "); ok {
		var number int
		if name = strings.TrimSpace(name); c.Host != nil {
			number = slices.IndexFunc(c.Host.Stack, func(f diagnose.HostFrame) bool { return symbols.IsFunction(string(f.Function), name) })
		} else {
			number = slices.IndexFunc(c.Stack().Frames, func(f unwind.Frame) bool { return symbols.IsFunction(f.Function, name) })
		}
		if number < 0 {
			return fmt.Errorf("no frame is of a function %q", name)
		}
		c.Frame = number
	} else if c.Args != "" {
		count := c.FrameCount()
		number, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(c.Args, "level")))
		if err != nil || number < 0 || number >= count {
			return fmt.Errorf("there is no frame %s: the outermost is %d", c.Args, count-1)
		}
		c.Frame = number
	}
	c.showFrame()
	return nil
}

func moveFrame(direction int) func(context.Context, *Call) error {
	return func(_ context.Context, c *Call) error {
		steps := int64(1)
		if c.Args != "" {
			var err error
			if steps, err = strconv.ParseInt(c.Args, 10, 16); err != nil {
				return c.UsageError()
			}
		}
		move := direction * int(steps)
		number := max(0, min(c.Frame+move, c.FrameCount()-1))
		switch {
		case number == c.Frame && move > 0:
			return errors.New("this is the outermost frame: you cannot go up")
		case number == c.Frame && move < 0:
			return errors.New("this is the innermost frame: you cannot go down")
		}
		c.Frame = number
		c.showFrame()
		return nil
	}
}

func infoFrame(_ context.Context, c *Call) error {
	frame := c.SelectedFrame()
	c.Line(c.frameLine(c.Frame, frame, false))
	field := func(name string, value Span) { c.Print(Faint.Textf("  %-9s", name), value) }
	field("pc", Plain.Textf("%v <%s>", frame.PC, c.Symbols.Label(frame.PC)))
	if frame.Function != "" {
		field("function", Function.Text(frame.Function))
	}
	if frame.Code != nil {
		field("symbol", Plain.Text(frame.Code.Symbol))
		field("object", Path.Text(frame.Code.Object.URI))
	}
	if frame.File != "" {
		field("source", Path.Textf("%s:%d", frame.File, frame.Line))
	}
	field("found by", Plain.Text(map[machine.Method]string{
		machine.Stopped:      "the saved PC",
		machine.Inlined:      "debug info on inlined calls",
		machine.CFI:          "call frame information",
		machine.CodeAnalysis: "following the return address through the callee's code",
		machine.Recorded:     "the dump's own list of calls",
	}[frame.Method]))
	c.Result = session.FrameOf(c.Frame, frame)
	return nil
}

func applyToFrames(ctx context.Context, c *Call) error {
	frames := c.Stack().Frames
	word, command := session.CutArgument(c.Args)
	var chosen func(n int) bool
	switch count, err := strconv.Atoi(word); {
	case word == "all", word == "al", word == "a":
		chosen = func(int) bool { return true }
	case err == nil:
		chosen = func(n int) bool { return n < count || n >= len(frames)+count }
	case word == "level":
		var levels session.Ranges
		if levels, command = session.CutRanges(command); len(levels) > 0 {
			chosen = func(n int) bool { return levels.Has(uint64(n)) }
		}
	}
	if chosen == nil || command == "" {
		return c.UsageError()
	}
	var views []session.View
	for v, n := c.View, 0; n < len(frames); n++ {
		if v.Frame = n; chosen(n) {
			views = append(views, v)
		}
	}
	return c.apply(ctx, views, command, func(v session.View) string { return c.frameLine(v.Frame, frames[v.Frame], false).String() })
}
