package liveshell

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/wave"
)

// stopJSON is the result of every command that runs the program.
type stopJSON struct {
	Cause      control.Cause                 `json:"cause"`
	Breakpoint wave.Optional[control.Number] `json:"breakpoint"`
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
	Displays   []shell.DisplayedJSON         `json:"displays"`
}

// report moves the focus to the stop, and says what happened.
func (l *Live) report(ctx context.Context, c *shell.Call, before shell.View, stop control.Stop, err error) error {
	if l.retarget(); err != nil {
		return err
	}
	result := stopJSON{Cause: stop.Cause, Waiting: stop.Waiting, Displays: []shell.DisplayedJSON{}}
	defer func() { c.Result = result }()
	if stop.Cause == control.Exited {
		reportExit(c, stop.Status, &result)
		l.explainSilence(c, stop)
		return nil
	}
	l.focus(stop, before)
	if stop.Breakpoint != nil {
		result.Breakpoint = wave.Known(stop.Breakpoint.Number)
	}
	switch stop.Cause {
	case control.Faulted:
		c.Print(shell.Bad.Textf("GPU fault%s.", parenthesized(stop.Exceptions.String(), stop.Exceptions != 0)))
		if _, err := c.Do(context.WithoutCancel(ctx), "explain"); err != nil {
			return err
		}
	case control.HitBreakpoint:
		c.Print(shell.Notice.Textf("%s, %s", title(stop.Breakpoint), stop.Breakpoint.Location))
	case control.HitWatchpoint:
		reportTouch(c, stop, &result)
	case control.Trapped:
		c.Print(shell.Notice.Text("The program's own debug trap."))
	case control.Interrupted:
		c.AnsweredInterrupt = true
		c.Print(shell.Notice.Text("Interrupted."))
	case control.WaveEnded:
		c.Printf("Wave %d has ended.", stop.Wave)
	case control.Stepped, control.Exited:
	}
	if stop.Problem != nil {
		c.Print(shell.Bad.Textf("Its condition cannot be evaluated: %v", stop.Problem))
	}
	if c.Wave == nil {
		c.Printf("No wave is on the GPU.")
		return nil
	}
	c.PrintFocus()
	result.locate(c.View)
	result.Displays = c.ShowDisplays(context.WithoutCancel(ctx))
	if stop.Waiting > 0 && stop.Cause != control.Stepped && stop.Cause != control.Faulted {
		c.Print(shell.Faint.Textf(`%s stopped too, which "continue" reports next.`, terminal.Count(stop.Waiting, "other wave")))
	}
	return nil
}

// explainSilence says why a breakpoint may never have been reached.
func (l *Live) explainSilence(c *shell.Call, stop control.Stop) {
	if stop.NoRuntime {
		c.Print(shell.Faint.Text(`It never started the ROCm runtime itself, and its children are not debugged: run the GPU program directly, have a script "exec" it, or attach to it.`))
		return
	}
	for _, b := range l.debugger.Breakpoints() {
		if b.NeverFound() {
			c.Print(shell.Faint.Textf("%s was never set: no code that was loaded has %s.", title(b), b.Location))
		}
	}
}

func parenthesized(text string, wanted bool) string {
	if !wanted {
		return ""
	}
	return " (" + text + ")"
}

// focus keeps the user's lane through steps for as long as it is active.
func (l *Live) focus(stop control.Stop, before shell.View) {
	if l.Target == nil {
		return
	}
	w := l.WaveByID(stop.Wave)
	switch {
	case stop.Cause == control.Faulted, w == nil && before.Wave == nil:
		l.FocusBlamed()
	case w != nil:
		view := l.WithWave(w)
		if stop.Lane.Known {
			view = view.WithLane(stop.Lane.Value)
		} else if before.Wave != nil && before.Wave.ID == w.ID && w.Exec.Has(before.Lane) {
			view = view.WithLane(before.Lane)
		}
		view.Frame = view.UserFrame()
		l.SetView(view)
	}
}

func (r *stopJSON) locate(v shell.View) {
	frame := v.SelectedFrame()
	r.Wave, r.Lane, r.PC = wave.Known(v.Wave.ID), wave.Known(v.Lane), wave.Known(v.Wave.PC)
	r.Function = wave.Optional[string]{Value: frame.Function, Known: frame.Function != ""}
	if frame.Line > 0 {
		r.File, r.Line = wave.Known(frame.File), wave.Known(frame.Line)
	}
}

func reportExit(c *shell.Call, status unix.WaitStatus, result *stopJSON) {
	switch {
	case status.Signaled():
		result.Signal = wave.Known(unix.SignalName(status.Signal()))
		c.Print(shell.Notice.Textf("[The program was ended by %s]", result.Signal))
	case status.ExitStatus() == 0:
		result.ExitCode = wave.Known(0)
		c.Print(shell.Good.Text("[The program exited normally]"))
	default:
		result.ExitCode = wave.Known(status.ExitStatus())
		c.Print(shell.Notice.Textf("[The program exited with code %d]", status.ExitStatus()))
	}
}

func reportTouch(c *shell.Call, stop control.Stop, result *stopJSON) {
	watch, touch := stop.Breakpoint.Watch, stop.Touch
	old, now := eval.FromBytes(watch.Type, touch.Old).Text(eval.Natural), eval.FromBytes(watch.Type, touch.New).Text(eval.Natural)
	result.OldValue, result.NewValue = wave.Known(old), wave.Known(now)
	c.Print(shell.Notice.Textf("%s: %s", title(stop.Breakpoint), watch.Expression))
	if string(touch.Old) == string(touch.New) {
		c.Printf("Value = %s", now)
	} else {
		c.Printf("Old value = %s", old)
		c.Printf("New value = %s", now)
	}
	pc, known := touch.Instruction.Get()
	if !known {
		c.Print(shell.Faint.Textf("This wave accessed the %s around it, but its registers do not show which part.", terminal.Size(touch.Block.Size())))
		if !c.Diagnosis.PreciseMemory {
			c.Print(shell.Faint.Text(`"set amdgpu precise-memory on" stops waves right at the access.`))
		}
		return
	}
	where := []string{c.Symbols.Label(pc)}
	if places := c.Symbols.Places(pc); len(places) > 0 && places[0].Line > 0 {
		where = append(where, places[0].Position())
	}
	c.Printf("Accessed at %s", strings.Join(where, ", "))
}

func title(b *control.Breakpoint) string {
	switch {
	case b.Watch != nil:
		return fmt.Sprintf("Watchpoint %d", b.Number)
	case b.Temporary:
		return fmt.Sprintf("Temporary breakpoint %d", b.Number)
	}
	return fmt.Sprintf("Breakpoint %d", b.Number)
}
