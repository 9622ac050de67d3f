package shell

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/store/safefile"
)

func settingCommands() []*Command {
	return []*Command{
		{Name: "set listsize", Group: Support, Usage: "N", Run: setListSize, Summary: `Set how many lines "list" shows`},
		{Name: "set print elements", Group: Support, Usage: "N|unlimited", Run: setElements,
			Summary: "Set how many elements or characters of a value are shown", Help: "It starts at 200, and is at most 1,048,576."},
		{Name: "set substitute-path", Group: Support, Usage: "FROM TO", Run: substitutePath, Summary: "Look under TO for sources that were compiled under FROM"},
		{Name: "directory", Aliases: []string{"dir"}, Group: Support, Usage: "DIR[:DIR]...", Required: true, Run: directory,
			Summary: "Look in more folders for sources", Help: "Programs and libraries are found by --search-path alone."},
		{Name: "set logging", Group: Support, Usage: "[enabled] on|off | file FILE | overwrite on|off | redirect on|off", Run: setLogging,
			Complete: func(*Shell) []string { return []string{"enabled", "file", "overwrite", "redirect", "on", "off"} },
			Summary:  "Copy what commands print to a file",
			Help:     `The file is gdb.txt unless one is named, and is added to unless "overwrite" is on. With "redirect", only the file gets the output.`},
		{Name: "set pagination", Group: Support, Usage: "VALUE", Run: func(context.Context, *Call) error { return nil },
			Aliases: []string{"set confirm", "set height", "set width", "set print pretty"},
			Summary: "Do nothing, so that gdb's scripts run", Help: "Output is never paged, and nothing asks for confirmation."},
	}
}

// parseLimit reads a count, for which 0 and "unlimited" mean the most.
func parseLimit(text string, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if text == "unlimited" || text == "0" {
		return most, nil
	} else if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a count", text)
	}
	return min(n, most), nil
}

func setListSize(_ context.Context, c *Call) error {
	n, err := parseLimit(c.Args, maxLine)
	c.listSize = cmp.Or(n, c.listSize)
	return err
}

func setElements(_ context.Context, c *Call) error {
	n, err := parseLimit(c.Args, eval.MaxElements)
	c.Elements = cmp.Or(n, c.Elements)
	return err
}

func substitutePath(_ context.Context, c *Call) error {
	from, rest := session.CutArgument(c.Args)
	to, rest := session.CutArgument(rest)
	if from == "" || to == "" || rest != "" {
		return c.UsageError()
	}
	return c.substitute(from, to)
}

func directory(_ context.Context, c *Call) error {
	for rest := c.Args; rest != ""; {
		var list string
		list, rest = session.CutArgument(rest)
		for _, dir := range filepath.SplitList(list) {
			if err := c.substitute("", dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Call) substitute(from, to string) error {
	if to = expandHome(to); !safefile.IsFolder(to) {
		return fmt.Errorf("%s is not a folder", to)
	}
	c.Substitutions = slices.Concat([]session.Substitution{{From: from, To: to}}, c.Substitutions)
	return nil
}

// logging is the state of "set logging". Its file is nil while that is off.
type logging struct {
	path                string
	overwrite, redirect bool
	file                *os.File
}

func setLogging(_ context.Context, c *Call) error {
	l := &c.logging
	setting, value := session.CutArgument(c.Args)
	if setting == "on" || setting == "off" {
		setting, value = "enabled", setting
	}
	switch on := value != "off"; {
	case setting == "file" && value != "":
		l.path = expandHome(strings.Trim(value, `'"`))
	case value != "on" && value != "off" && value != "":
		return c.UsageError()
	case setting == "overwrite":
		l.overwrite = on
	case setting == "redirect":
		l.redirect = on
	case setting == "enabled":
		return l.enable(on)
	default:
		return c.UsageError()
	}
	return nil
}

func (l *logging) enable(on bool) (err error) {
	if on == (l.file != nil) {
		return nil
	}
	if !on {
		l.file, err = nil, l.file.Close()
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if l.overwrite {
		flags |= os.O_TRUNC
	}
	l.file, err = os.OpenFile(cmp.Or(l.path, "gdb.txt"), flags, 0o600)
	return err
}

// tee returns emit with the log added. A line that the log does not take is shown, with the reason.
func (l *logging) tee(emit func(Line)) func(Line) {
	return func(line Line) {
		if l.file == nil {
			emit(line)
		} else if _, err := fmt.Fprintln(l.file, line); err != nil {
			_ = l.enable(false)
			emit(NewLine(Notice.Textf("Logging has stopped: %v", err)))
			emit(line)
		} else if !l.redirect {
			emit(line)
		}
	}
}
