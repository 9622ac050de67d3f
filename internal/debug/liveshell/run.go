package liveshell

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpudbg/internal/amd/live/control"
	"gpudbg/internal/debug/shell"
)

const runUsage = "[& | for DURATION]"

func (l *Live) runCommands() []*shell.Command {
	step := func(stride control.Stride) action {
		return func(ctx context.Context, c *shell.Call) error { return l.step(ctx, c, stride) }
	}
	return []*shell.Command{
		{Name: "run", Aliases: []string{"r"}, Group: shell.Running, Usage: runUsage, Run: l.run,
			Summary: "Start the program, or start it again",
			Help:    `Breakpoints stay; watchpoints do not. It takes what "continue" takes.`},
		{Name: "continue", Aliases: []string{"c", "cont"}, Group: shell.Running, Usage: runUsage, Run: l.resume, Key: "c", Repeat: shell.RepeatLine,
			Summary: "Run until a wave stops, the program ends, or Ctrl-C",
			Help: `When several waves have stopped, each "continue" reports the next. After a fault it passes the fault on, and the program dies as it would have.

With &, the prompt comes back at once, and "interrupt" or another "continue" picks the run up again. With "for 2s", it interrupts by itself.`},
		{Name: "interrupt", Group: shell.Running, Run: l.interrupt,
			Summary: `Stop the GPU work that "continue &" let run`},
		{Name: "step", Aliases: []string{"s"}, Group: shell.Running, Usage: "[COUNT]", Needs: shell.NeedsWave, Key: "s", Repeat: shell.RepeatLine,
			Run: step(control.Stride{Line: true}), Summary: "Move the wave to another source line, into calls",
			Help: `All lanes of the wave move together, and lines that no lane runs are passed. Other waves run meanwhile, but their breakpoints wait for the next "continue", unless this wave waits for them.`},
		{Name: "next", Aliases: []string{"n"}, Group: shell.Running, Usage: "[COUNT]", Needs: shell.NeedsWave, Key: "n", Repeat: shell.RepeatLine,
			Run: step(control.Stride{Line: true, Over: true}), Summary: "Move the wave to another source line, over calls"},
		{Name: "stepi", Aliases: []string{"si"}, Group: shell.Running, Usage: "[COUNT]", Needs: shell.NeedsWave, Key: "i", Repeat: shell.RepeatLine,
			Run: step(control.Stride{}), Summary: "Move the wave by one instruction"},
		{Name: "nexti", Aliases: []string{"ni"}, Group: shell.Running, Usage: "[COUNT]", Needs: shell.NeedsWave, Repeat: shell.RepeatLine,
			Run: step(control.Stride{Over: true}), Summary: "Move the wave by one instruction, over calls"},
		{Name: "finish", Aliases: []string{"fin"}, Group: shell.Running, Needs: shell.NeedsWave, Key: "f", Repeat: shell.RepeatLine, Run: l.finish,
			Summary: "Run the wave until the frame in focus returns"},
		{Name: "until", Aliases: []string{"u"}, Group: shell.Running, Usage: "[LOCATION]", Needs: shell.NeedsWave, Repeat: shell.RepeatLine,
			Run: l.until, Complete: shell.CompleteLocations,
			Summary: "Run the wave to a location in the frame in focus, or out of a loop",
			Help:    `LOCATION is as for "break". The wave also stops when the function returns. Without a location it is "next", but passes the lines whose code lies before the PC: at a loop's jump back, it runs the rest of the loop.`},
		{Name: "advance", Group: shell.Running, Usage: "LOCATION", Needs: shell.NeedsWave, Repeat: shell.RepeatLine,
			Run: l.advance, Complete: shell.CompleteLocations,
			Summary: "Run the wave to a location, or until the function in focus returns",
			Help:    `Unlike "until", it also stops at the location in a function that is called meanwhile.`},
		{Name: "detach", Group: shell.Running, Run: l.detach,
			Summary: "Remove all breakpoints, and let the program go on by itself",
			Help:    `Quitting detaches from a process that was attached to, and kills one that "run" started.`},
		{Name: "kill", Aliases: []string{"k"}, Group: shell.Running, Run: l.kill, Summary: "End the program"},
	}
}

// manner is how long a run holds the prompt.
type manner struct {
	background bool
	limit      time.Duration
}

func parseManner(c *shell.Call) (m manner, err error) {
	if text, ok := strings.CutPrefix(c.Args, "for "); ok {
		if m.limit, err = time.ParseDuration(strings.TrimSpace(text)); err != nil || m.limit <= 0 {
			return m, fmt.Errorf("%q is not a duration such as 500ms or 2s", text)
		}
	} else if m.background = c.Args == "&"; !m.background && c.Args != "" {
		return m, c.UsageError()
	}
	return m, nil
}

func (l *Live) run(ctx context.Context, c *shell.Call) error {
	if _, err := parseManner(c); err != nil {
		return err
	}
	if len(l.argv) == 0 {
		return errors.New(`gpudbg attached to this process, and cannot start it again: "continue" goes on`)
	}
	if l.debugger.PID() != 0 {
		if err := l.debugger.Kill(); err != nil {
			return err
		}
	}
	l.started = false
	return l.resume(ctx, c)
}

type backgroundRun struct {
	cancel context.CancelFunc
	done   chan struct{}
	before shell.View
	stop   control.Stop
	err    error
}

func (l *Live) resume(ctx context.Context, c *shell.Call) error {
	m, err := parseManner(c)
	if err != nil {
		return err
	}
	if !l.started {
		if err := l.debugger.Launch(l.argv); err != nil {
			l.retarget()
			return err
		}
		l.started = true
	}
	if l.background == nil {
		if l.debugger.PID() == 0 {
			return control.ErrNotRunning
		}
		l.startBackground()
	}
	if m.background {
		c.Result = stopJSON{Cause: "running", Displays: []shell.DisplayedJSON{}}
		return nil
	}
	if m.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.limit)
		defer cancel()
	}
	select {
	case <-l.background.done:
	case <-ctx.Done():
	}
	return l.interrupt(ctx, c)
}

func (l *Live) startBackground() {
	ctx, cancel := context.WithCancel(context.Background())
	run := &backgroundRun{cancel: cancel, done: make(chan struct{}), before: l.View}
	l.background, l.Absent = run, errRunning.Error()
	l.SetTarget(nil)
	go func() {
		defer close(run.done)
		run.stop, run.err = l.debugger.Continue(ctx)
	}()
}

func (l *Live) endBackground() (run *backgroundRun) {
	if run, l.background = l.background, nil; run != nil {
		run.cancel()
		<-run.done
	}
	return run
}

func (l *Live) interrupt(ctx context.Context, c *shell.Call) error {
	run := l.endBackground()
	switch {
	case run != nil:
		return l.report(ctx, c, run.before, run.stop, run.err)
	case l.debugger.PID() == 0:
		return control.ErrNotRunning
	}
	c.Printf("The GPU work is already stopped.")
	return nil
}

func (l *Live) step(ctx context.Context, c *shell.Call, stride control.Stride) error {
	count := 1
	if c.Args != "" {
		var err error
		if count, err = strconv.Atoi(c.Args); err != nil || count < 1 {
			return c.UsageError()
		}
	}
	stop, err := l.debugger.Step(ctx, c.Wave.ID, stride, count)
	return l.report(ctx, c, c.View, stop, err)
}

func (l *Live) finish(ctx context.Context, c *shell.Call) error {
	stop, err := l.debugger.Finish(ctx, c.Wave.ID, c.Lane, c.Frame)
	return l.report(ctx, c, c.View, stop, err)
}

func (l *Live) until(ctx context.Context, c *shell.Call) error {
	if c.Args == "" {
		return l.step(ctx, c, control.Stride{Onward: true})
	}
	return l.runTo(ctx, c, control.Destination{Lane: c.Lane, Frame: c.Frame})
}

func (l *Live) advance(ctx context.Context, c *shell.Call) error {
	if c.Args == "" {
		return c.UsageError()
	}
	return l.runTo(ctx, c, control.Destination{Lane: c.Lane, Frame: c.Frame, AnyFrame: true})
}

func (l *Live) runTo(ctx context.Context, c *shell.Call, to control.Destination) (err error) {
	if to.Location, err = parseLocation(c, c.Args); err != nil {
		return err
	}
	stop, err := l.debugger.RunTo(ctx, c.Wave.ID, to)
	return l.report(ctx, c, c.View, stop, err)
}

func (l *Live) detach(_ context.Context, c *shell.Call) error {
	return l.leave(c, "Detached from", l.debugger.Detach)
}

func (l *Live) kill(_ context.Context, c *shell.Call) error {
	return l.leave(c, "Killed", l.debugger.Kill)
}

func (l *Live) leave(c *shell.Call, done string, how func() error) error {
	l.endBackground()
	defer l.retarget()
	pid := l.debugger.PID()
	if pid == 0 {
		return control.ErrNotRunning
	}
	if err := how(); err != nil {
		return err
	}
	c.Printf("%s process %d.", done, pid)
	return nil
}
