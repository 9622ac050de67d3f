package shell

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/process"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/store/safefile"
)

func hookCommands() []*Command {
	return []*Command{
		{Name: "commands", Group: Stopping, Usage: "[NUMBER...]", Needs: NeedsStop, Run: beginCommands,
			Summary: `Give a breakpoint commands to run at each stop: the lines up to "end"`,
			Help: `Without a number it is the last one set. If the first line is "silent", the stop is not shown. A command that
runs the program is the last. Each wave that stops runs them once.

    commands
    silent
    print -lanes sum
    continue
    end`},
		{Name: "dprintf", Group: Stopping, Usage: `LOCATION [LIMIT...],"FORMAT"[, EXPRESSION...]`, Needs: NeedsStop, Run: addDprintf, Complete: CompleteLocations,
			Summary: `Print as "printf" does whenever a wave passes a location, and go on`,
			Help: `The limits are those of "break". A wave prints once: for its first active lane, or the first that meets the limits.

    dprintf saxpy.hip:14 if isnan(sum),"%d: %f\n", i, x[i]`},
		{Name: "save breakpoints", Group: Stopping, Usage: "FILE", Needs: NeedsStop, Run: saveBreakpoints,
			Summary: `Write the breakpoints as commands for "source"`, Help: "Only a file that this command wrote is replaced. Addresses and watchpoints do not outlast a run, so they become comments."},
	}
}

// hook is what a breakpoint does besides stopping.
type hook struct {
	commands []string
	// printf is the arguments of a dprintf.
	printf string
}

// block is lines that are collected up to "end", and not run.
type block struct {
	lines []string
	depth int
	done  func(lines []string)
}

// InBlock reports whether lines are being collected up to "end".
func (s *Shell) InBlock() bool { return s.block != nil }

// collect takes a line for the block that is open.
func (s *Shell) collect(line string) {
	switch word, _ := nextWord(line); {
	case line == "end" && s.block.depth == 0:
		s.endBlock()
		return
	case line == "end":
		s.block.depth--
	case opensBlock(word, line):
		s.block.depth++
	}
	s.block.lines = append(s.block.lines, line)
}

func opensBlock(word, line string) bool {
	return slices.Contains([]string{"commands", "if", "while", "define", "document"}, word) || line == "python" || line == "py"
}

func (s *Shell) endBlock() {
	if s.block != nil && s.block.done != nil {
		s.block.done(s.block.lines)
	}
	s.block = nil
}

func beginCommands(_ context.Context, c *Call) error {
	chosen, err := c.chosenBreakpoints(cmp.Or(c.Args, "$bpnum"))
	if err != nil {
		return err
	}
	if c.Interactive {
		c.Printf(`Type its commands, one a line, and then "end".`)
	}
	c.block = &block{done: func(lines []string) {
		for _, b := range chosen {
			c.hooks[b.Number] = hook{lines, c.hooks[b.Number].printf}
		}
	}}
	return nil
}

func (s *Shell) hooksOf(stop process.Stop) []string {
	if stop.Breakpoint == nil {
		return nil
	}
	return s.hooks[stop.Breakpoint.Number].commands
}

// RunHooks runs the commands of a stop's breakpoint, for a client that has run the session itself.
func (s *Shell) RunHooks(ctx context.Context, stop process.Stop, emit func(Line)) error {
	s.due = s.hooksOf(stop)
	return s.runDue(ctx, &Call{Shell: s, Line: emit})
}

// runDue runs the commands of the breakpoint that c stopped at, and of those that they run on to, without nesting.
func (s *Shell) runDue(ctx context.Context, c *Call) error {
	if s.inHook {
		return nil
	}
	s.inHook = true
	defer func() { s.inHook, s.due = false, nil }()
	for len(s.due) > 0 {
		line, runs := s.due[0], s.Runs
		if s.due = s.due[1:]; line == "silent" {
			continue
		}
		result, err := s.run(ctx, line, c.Line)
		if s.Runs != runs { // which has put the next stop's commands in place of the rest
			c.Result = result
		}
		if err != nil || s.Running() || s.answeredInterrupt {
			return err
		}
		if ctx.Err() != nil && len(s.due) > 0 {
			return ctx.Err()
		}
	}
	return nil
}

func addDprintf(_ context.Context, c *Call) error {
	parts := splitCommas(c.Args)
	format := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, `"`) })
	if format < 1 {
		return c.UsageError()
	}
	arguments, logs := strings.Join(parts[format:], ", "), &c.Logs
	if err := eval.Check(arguments); err != nil {
		return err
	}
	b := &process.Breakpoint{}
	b.Log = func(scope eval.Scope) {
		text, err := scope.Printf(arguments)
		if err != nil {
			text = fmt.Sprintf("%s, in wave %d: %v", b.Title(), scope.Wave.ID, err)
		}
		printText(logs.Add, text)
	}
	err := setBreakpoint(c, b, strings.Join(parts[:format], ","))
	if err == nil {
		c.hooks[b.Number] = hook{printf: arguments}
	}
	return err
}

const savedHeading = "# Breakpoints saved by gpudbg.\n"

func saveBreakpoints(_ context.Context, c *Call) error {
	var lines []string
	for _, b := range c.Debugger.Breakpoints() {
		d, h := describe(b), c.hooks[b.Number]
		if b.Watch == nil && !b.Location.Address.Known {
			d.What = quotedLocation(b.Location)
		}
		line := strings.TrimSpace(d.Type + " " + d.What + " " + limits(b))
		if h.printf != "" {
			line += "," + h.printf
		}
		if b.Watch != nil || b.Location.Address.Known || b.Location.AnyKernel {
			lines = append(lines, "# "+line+" ")
			continue
		}
		if lines = append(lines, line); b.Ignore > 0 {
			lines = append(lines, fmt.Sprint("ignore $bpnum ", b.Ignore))
		}
		if len(h.commands) > 0 {
			lines = slices.Concat(lines, []string{"commands"}, h.commands, []string{"end"})
		}
		if b.Disabled {
			lines = append(lines, "disable $bpnum")
		}
	}
	if len(lines) == 0 {
		return errors.New("there are no breakpoints to save")
	}
	path := expandHome(strings.Trim(c.Args, `'"`))
	old, _ := safefile.ReadFile(path, maxScript)
	err := c.save(path, bytes.HasPrefix(old, []byte(savedHeading)), func(w io.Writer) error {
		for i, line := range lines {
			lines[i] = terminal.Clean(line) + "\n" // a file's name comes from the program, and is not to start a line of its own
		}
		_, err := io.WriteString(w, savedHeading+strings.Join(lines, ""))
		return err
	})
	if err == nil {
		c.Printf("Saved in %s.", path)
	}
	return err
}

func quotedLocation(l process.Location) string {
	for _, name := range []*string{&l.File, &l.Function} {
		if strings.Contains(*name, " ") {
			*name = "'" + *name + "'"
		}
	}
	return l.String()
}
