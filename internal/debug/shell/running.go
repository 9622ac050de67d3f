package shell

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpudbg/internal/debug/process"
)

const runUsage = "[& | for DURATION]"

func runCommands() []*Command {
	step := func(stride process.Stride) action {
		return func(ctx context.Context, c *Call) error { return stepBy(ctx, c, stride) }
	}
	return []*Command{
		{Name: "run", Aliases: []string{"r"}, Group: Running, Usage: "[ARG...] " + runUsage, Needs: NeedsStop, Run: runProgram,
			Summary: "Start the program, or start it again",
			Help:    `Breakpoints stay; watchpoints do not. Arguments replace the earlier ones; "&" and "for" are those of "continue".`},
		{Name: "start", Group: Running, Usage: "[ARG...]", Needs: NeedsStop, Run: start, Summary: "Start the program, and stop at the start of its first kernel"},
		{Name: "continue", Aliases: []string{"c", "cont", "fg"}, Group: Running, Usage: runUsage, Run: resume, Key: "c", Repeat: RepeatLine,
			Summary: "Run until a wave stops, the program ends, or Ctrl-C",
			Help: `When several waves have stopped, each "continue" reports the next. After a fault it passes the fault on, and the program dies as it would have.

With &, the prompt comes back at once, and "interrupt" or another "continue" picks the run up again. With "for 2s", it interrupts by itself.`},
		{Name: "interrupt", Group: Running, Run: interrupt,
			Summary: `Stop the GPU work that "continue &" let run`},
		{Name: "step", Aliases: []string{"s"}, Group: Running, Usage: "[COUNT]", Needs: NeedsWave, Key: "s", Repeat: RepeatLine,
			Run: step(process.Stride{Line: true}), Summary: "Move the wave to another source line, into calls",
			Help: `All lanes of the wave move together, and lines that no lane runs are passed. Other waves run meanwhile, but their breakpoints wait for the next "continue", unless this wave waits for them.`},
		{Name: "next", Aliases: []string{"n"}, Group: Running, Usage: "[COUNT]", Needs: NeedsWave, Key: "n", Repeat: RepeatLine,
			Run: step(process.Stride{Line: true, Over: true}), Summary: "Move the wave to another source line, over calls"},
		{Name: "stepi", Aliases: []string{"si"}, Group: Running, Usage: "[COUNT]", Needs: NeedsWave, Key: "i", Repeat: RepeatLine,
			Run: step(process.Stride{}), Summary: "Move the wave by one instruction"},
		{Name: "nexti", Aliases: []string{"ni"}, Group: Running, Usage: "[COUNT]", Needs: NeedsWave, Repeat: RepeatLine,
			Run: step(process.Stride{Over: true}), Summary: "Move the wave by one instruction, over calls"},
		{Name: "finish", Aliases: []string{"fin"}, Group: Running, Needs: NeedsWave, Key: "f", Repeat: RepeatLine, Run: finish,
			Summary: "Run the wave until the frame in focus returns"},
		{Name: "until", Aliases: []string{"u"}, Group: Running, Usage: "[LOCATION]", Needs: NeedsWave, Repeat: RepeatLine,
			Run: runTo, Complete: CompleteLocations,
			Summary: "Run the wave to a location in the frame in focus, or out of a loop",
			Help:    `LOCATION is as for "break". The wave also stops when the function returns. Without a location it is "next", but passes the lines whose code lies before the PC: at a loop's jump back, it runs the rest of the loop.`},
		{Name: "advance", Group: Running, Usage: "LOCATION", Required: true, Needs: NeedsWave, Repeat: RepeatLine,
			Run: runTo, Complete: CompleteLocations,
			Summary: "Run the wave to a location, or until the function in focus returns",
			Help:    `Unlike "until", it also stops at the location in a function that is called meanwhile.`},
		{Name: "detach", Group: Running, Run: leave("Detached from", false),
			Summary: "Remove all breakpoints, and let the program go on by itself",
			Help:    `Quitting detaches from a process that was attached to, and kills one that "run" started.`},
		{Name: "kill", Aliases: []string{"k"}, Group: Running, Run: leave("Killed", true), Summary: "End the program"},
	}
}

// manner is how long a run holds the prompt.
type manner struct {
	background bool
	limit      time.Duration
}

func parseManner(c *Call) (m manner, err error) {
	if text, ok := strings.CutPrefix(c.Args, "for "); ok {
		if m.limit, err = time.ParseDuration(strings.TrimSpace(text)); err != nil || m.limit <= 0 {
			return m, fmt.Errorf("%q is not a duration such as 500ms or 2s", text)
		}
	} else if _, err := strconv.Atoi(c.Args); err == nil {
		return m, errors.New(`gdb's "continue COUNT" is absent here: "ignore NUMBER COUNT" passes a breakpoint's next hits`)
	} else if m.background = c.Args == "&"; !m.background && c.Args != "" {
		return m, c.UsageError()
	}
	return m, nil
}

func stepBy(ctx context.Context, c *Call, stride process.Stride) error {
	count := 1
	if c.Args != "" {
		var err error
		if count, err = strconv.Atoi(c.Args); err != nil || count < 1 {
			return c.UsageError()
		}
	}
	return c.move(ctx, func() (process.Stop, error) { return c.Step(ctx, stride, count) })
}

func runProgram(ctx context.Context, c *Call) error {
	args := strings.TrimSuffix(c.Args, "&")
	if rest, limit, ok := cutClause(args, "for"); ok && limit != "" && limit[0] <= '9' {
		args = rest
	}
	args, c.Args = strings.TrimSpace(args), strings.TrimSpace(c.Args[len(args):])
	if _, err := parseManner(c); err != nil {
		return err
	}
	if args != "" {
		if err := c.setArguments(args); err != nil {
			return err
		}
	}
	if err := c.Restart(); err != nil {
		return err
	}
	return resume(ctx, c)
}

func start(ctx context.Context, c *Call) error {
	if err := c.Restart(); err != nil {
		return err
	}
	if err := c.BreakAtFirstKernel(); err != nil {
		return err
	}
	return runProgram(ctx, c)
}

func resume(ctx context.Context, c *Call) error {
	m, err := parseManner(c)
	if err != nil {
		return err
	}
	if m.background {
		c.Result = stopJSON{Cause: "running", Displays: []displayedJSON{}}
		_, err := c.Resume()
		return err
	}
	if m.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, m.limit)
		defer cancel()
	}
	return c.move(ctx, func() (process.Stop, error) { return c.Continue(ctx) })
}

func interrupt(ctx context.Context, c *Call) error {
	switch {
	case c.Running():
		return c.move(ctx, c.Halt)
	case c.Debugger.PID() == 0:
		return process.ErrNotRunning
	}
	c.Printf("The GPU work is already stopped.")
	return nil
}

func finish(ctx context.Context, c *Call) error {
	return c.move(ctx, func() (process.Stop, error) { return c.Finish(ctx) })
}

// runTo is "until" and "advance".
func runTo(ctx context.Context, c *Call) error {
	if c.Args == "" {
		return stepBy(ctx, c, process.Stride{Onward: true})
	}
	location, err := c.Location(c.Args)
	if err != nil {
		return err
	}
	return c.move(ctx, func() (process.Stop, error) { return c.RunTo(ctx, location, c.Command.Name == "advance") })
}

func leave(done string, kill bool) action {
	return func(_ context.Context, c *Call) error {
		pid, err := c.Leave(kill)
		if err == nil {
			c.Printf("%s process %d.", done, pid)
		}
		return err
	}
}
