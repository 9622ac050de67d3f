package liveshell

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/store/output"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
)

func (l *Live) changeCommands() []*shell.Command {
	return []*shell.Command{
		{Name: "set", Aliases: []string{"set var", "set variable"}, Group: shell.Data, Usage: "TARGET = EXPRESSION", Needs: shell.NeedsSnapshot,
			Run: l.assign, Complete: shell.CompleteExpressions,
			Summary: "Keep a value under a $name; in a live process, also change a variable, register or memory",
			Help: `A variable or vector register is changed for the lane in focus only.

    set $best = out[3]
    set var sum = 0
    set $v2 = 0x7f
    set *(int *)local#16 = 1`},
		{Name: "set amdgpu precise-memory", Group: shell.Running, Usage: "on|off", Run: l.setPreciseMemory,
			Summary: "Make waves wait for each access, so that faults and watchpoints stop right at it",
			Help:    "It slows kernels down, and every GPU that the process can see must have it: gfx90a, gfx942, gfx950 and gfx1250 do."},
		{Name: "show amdgpu precise-memory", Group: shell.Running, Run: l.showPreciseMemory, Summary: "Say whether precise memory is asked for"},
		{Name: "gcore", Aliases: []string{"generate-core-file"}, Group: shell.Running, Usage: "[-mini|-args|-full] [FILE]", Needs: shell.NeedsSnapshot, Run: l.gcore,
			Summary: "Write a dump of the stopped process", Help: "The levels are those of gpucore shrink. An existing file is never replaced."},
	}
}

func (l *Live) assign(_ context.Context, c *shell.Call) error {
	if done, err := c.SetConvenience(c.Args); done || err != nil {
		return err
	}
	if !eval.IsAssignment(c.Args) {
		return c.UsageError()
	}
	writes, err := c.Scope().Assignment(c.Args)
	if err != nil {
		return err
	}
	frame := c.Frame
	err = l.debugger.Write(c.Wave, writes)
	if l.retarget(); l.Wave != nil && frame < len(l.Stack().Frames) {
		l.Frame = frame
	}
	return err
}

func (l *Live) setPreciseMemory(_ context.Context, c *shell.Call) error {
	if c.Args != "on" && c.Args != "off" {
		return c.UsageError()
	}
	return l.debugger.SetPreciseMemory(c.Args == "on")
}

func (l *Live) showPreciseMemory(_ context.Context, c *shell.Call) error {
	on := l.debugger.PreciseMemory()
	c.Result = struct {
		On bool `json:"on"`
	}{on}
	c.Printf("Precise memory is %s.", map[bool]string{true: "on", false: "off"}[on])
	return nil
}

func (l *Live) gcore(_ context.Context, c *shell.Call) error {
	var options shrink.Options
	path := c.Args
	if rest, ok := strings.CutPrefix(path, "-"); ok {
		var level string
		if level, path, _ = strings.Cut(rest, " "); options.Level.Set(level) != nil {
			return c.UsageError()
		}
	}
	image, symbolOptions, err := l.debugger.Image()
	if err != nil {
		return err
	}
	if path = strings.TrimSpace(path); path == "" {
		path = shrink.FreePath(".", shrink.FileName(image.Origin))
	}
	if err := output.CheckName(path); err != nil {
		return err
	}
	options.Symbols = symbolOptions
	plan, err := shrink.Prepare(image, options)
	if err != nil {
		return err
	}
	if err := plan.WriteFile(path, safefile.WriteOptions{}, nil); errors.Is(err, fs.ErrExist) {
		return errors.New(path + " exists: choose another name")
	} else if err != nil {
		return err
	}
	c.Result = struct {
		Path string `json:"path"`
	}{path}
	c.Printf("Saved a %s dump in %s.", options.Level.String(), path)
	return nil
}
