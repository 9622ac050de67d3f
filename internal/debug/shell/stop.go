package shell

import (
	"context"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// stopJSON is the result of every command that runs the program.
type stopJSON struct {
	Cause      process.Cause                 `json:"cause"`
	Breakpoint wave.Optional[process.Number] `json:"breakpoint"`
	Wave       wave.Optional[wave.ID]        `json:"wave"`
	Lane       wave.Optional[int]            `json:"lane"`
	PC         wave.Optional[wave.Address]   `json:"pc"`
	Function   wave.Optional[string]         `json:"function"`
	File       wave.Optional[string]         `json:"file"`
	Line       wave.Optional[int]            `json:"line"`
	OldValue   wave.Optional[string]         `json:"old_value"`
	NewValue   wave.Optional[string]         `json:"new_value"`
	Waiting    int                           `json:"waiting"`
	ExitCode   wave.Optional[int]            `json:"exit_code"`
	Signal     wave.Optional[string]         `json:"signal"`
	Displays   []displayedJSON               `json:"displays"`
}

// move runs the program, and says how that ended. The commands of a breakpoint that it ended at are then due.
func (c *Call) move(ctx context.Context, run func() (process.Stop, error)) error {
	before := c.Logs.Attach(c.Line)
	stop, err := run()
	if c.Logs.Attach(before); err != nil {
		return err
	}
	if c.due = c.hooksOf(stop); len(c.due) > 0 && c.due[0] == "silent" {
		defer func(emit func(Line)) { c.Line = emit }(c.Line)
		c.Line = func(Line) {}
	}
	return c.report(ctx, stop)
}

func (c *Call) report(ctx context.Context, stop process.Stop) error {
	result := stopJSON{Cause: stop.Cause, Waiting: stop.Waiting, Displays: []displayedJSON{}}
	defer func() { c.Result = result }()
	if stop.Cause == process.Exited {
		result.Signal = wave.Optional[string]{Value: stop.Signal, Known: stop.Signal != ""}
		result.ExitCode = wave.Optional[int]{Value: stop.ExitCode, Known: stop.Signal == ""}
		c.ExplainExit(stop, c.Line)
		return nil
	}
	if stop.Breakpoint != nil {
		result.Breakpoint = wave.Known(stop.Breakpoint.Number)
	}
	switch stop.Cause {
	case process.Faulted:
		c.Print(Bad.Textf("GPU fault%s.", parenthesized(stop.Exceptions, stop.Exceptions != "")))
		if _, err := c.Do(context.WithoutCancel(ctx), "explain"); err != nil {
			return err
		}
	case process.HitBreakpoint:
		c.Print(Notice.Textf("%s, %s", stop.Breakpoint.Title(), stop.Breakpoint.Location))
	case process.HitWatchpoint:
		reportTouch(c, stop, &result)
	case process.Trapped:
		c.Print(Notice.Text("The program's own debug trap."))
	case process.Interrupted:
		c.answeredInterrupt = true
		c.Print(Notice.Text("Interrupted."))
	case process.WaveEnded:
		c.Printf("Wave %d has ended.", stop.Wave)
	case process.Stepped, process.Exited:
	}
	if stop.Problem != nil {
		c.Print(Bad.Textf("Its condition cannot be evaluated: %v", stop.Problem))
	}
	if c.Wave == nil {
		c.Printf("No wave is on the GPU.")
		return nil
	}
	c.printFocus()
	result.locate(c.View)
	result.Displays = c.showDisplays(context.WithoutCancel(ctx), c.displays)
	if stop.Waiting > 0 && stop.Cause != process.Stepped && stop.Cause != process.Faulted {
		c.Print(Faint.Textf(`%s stopped too, which "continue" reports next.`, terminal.Count(stop.Waiting, "other wave")))
	}
	return nil
}

// ExplainExit says how the program ended, and why a breakpoint may never have been reached.
func (s *Shell) ExplainExit(stop process.Stop, emit func(Line)) {
	c := &Call{Shell: s, Line: emit}
	switch {
	case stop.Signal != "":
		c.Print(Notice.Textf("[The program was ended by %s]", stop.Signal))
	case stop.ExitCode == 0:
		c.Print(Good.Text("[The program exited normally]"))
	default:
		c.Print(Notice.Textf("[The program exited with code %d]", stop.ExitCode))
	}
	if stop.NoRuntime {
		c.Print(Faint.Text(`It never started the ROCm runtime itself, and its children are not debugged: run the GPU program directly, have a script "exec" it, or attach to it.`))
		return
	}
	for _, b := range c.Debugger.Breakpoints() {
		if b.Watch == nil && !b.Found {
			c.Print(Faint.Textf("%s was never set: no GPU code that was loaded has %s. Host code needs gdb.", b.Title(), b.Location))
		}
	}
}

func parenthesized(text string, wanted bool) string {
	if !wanted {
		return ""
	}
	return " (" + text + ")"
}

func (r *stopJSON) locate(v session.View) {
	frame := v.SelectedFrame()
	r.Wave, r.Lane, r.PC = wave.Known(v.Wave.ID), wave.Known(v.Lane), wave.Known(v.Wave.PC)
	r.Function = wave.Optional[string]{Value: frame.Function, Known: frame.Function != ""}
	if frame.Line > 0 {
		r.File, r.Line = wave.Known(frame.File), wave.Known(frame.Line)
	}
}

func reportTouch(c *Call, stop process.Stop, result *stopJSON) {
	watch, touch := stop.Breakpoint.Watch, stop.Touch
	old, now := eval.FromBytes(watch.Type, touch.Old).Text(eval.Natural), eval.FromBytes(watch.Type, touch.New).Text(eval.Natural)
	result.OldValue, result.NewValue = wave.Known(old), wave.Known(now)
	c.Print(Notice.Textf("%s: %s", stop.Breakpoint.Title(), watch.Expression))
	if string(touch.Old) == string(touch.New) {
		c.Printf("Value = %s", now)
	} else {
		c.Printf("Old value = %s", old)
		c.Printf("New value = %s", now)
	}
	pc, known := touch.Instruction.Get()
	if !known {
		c.Print(Faint.Textf("This wave accessed the %s around it, but its registers do not show which part.", terminal.Size(touch.Block.Size())))
		if !c.Diagnosis.PreciseMemory {
			c.Print(Faint.Text(`On Instinct GPUs, "set amdgpu precise-memory on" stops waves right at the access.`))
		}
		return
	}
	c.Printf("Accessed at %s", c.codeText(pc))
}
