package shell

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"gpudbg/internal/store/output"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
)

func changeCommands() []*Command {
	return []*Command{
		{Name: "set amdgpu precise-memory", Group: Running, Usage: "on|off", Needs: NeedsStop, Run: setPreciseMemory,
			Summary: "Make waves wait for each access, so that faults and watchpoints stop right at it",
			Help:    "It slows kernels down, and every GPU that the process can see must have it: gfx90a, gfx942, gfx950 and gfx1250 do."},
		{Name: "show amdgpu precise-memory", Group: Running, Needs: NeedsStop, Run: showPreciseMemory, Summary: "Say whether precise memory is asked for"},
		{Name: "gcore", Aliases: []string{"generate-core-file"}, Group: Running, Usage: "[-mini|-args|-full] [FILE]", Needs: NeedsSnapshot, Run: gcore,
			Summary: "Write a dump of the stopped process", Help: "The levels are those of gpucore shrink. An existing file is never replaced."},
	}
}

func setPreciseMemory(_ context.Context, c *Call) error {
	return c.Debugger.SetPreciseMemory(c.Args == "on")
}

func showPreciseMemory(_ context.Context, c *Call) error {
	on := c.Debugger.PreciseMemory()
	c.Result = struct {
		On bool `json:"on"`
	}{on}
	c.Printf("Precise memory is %s.", map[bool]string{true: "on", false: "off"}[on])
	return nil
}

func gcore(_ context.Context, c *Call) error {
	var options shrink.Options
	path := c.Args
	if rest, ok := strings.CutPrefix(path, "-"); ok {
		var level string
		if level, path, _ = strings.Cut(rest, " "); options.Level.Set(level) != nil {
			return c.UsageError()
		}
	}
	image, symbolOptions, err := c.Debugger.Image()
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
	c.Result = savedJSON{path}
	c.Printf("Saved a %s dump in %s.", options.Level.String(), path)
	return nil
}
