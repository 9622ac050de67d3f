package shell

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gpudbg/internal/base/cli"
)

type settings struct{ listSize int }

var defaultSettings = settings{listSize: 10}

func supportCommands() []*Command {
	return []*Command{
		{Name: "help", Aliases: []string{"h"}, Group: Support, Usage: "[COMMAND]", Run: help,
			Summary: "List the commands, or describe one"},
		{Name: "apropos", Group: Support, Usage: "WORD", Run: apropos,
			Summary: "List the commands whose help mentions a word"},
		{Name: "source", Group: Support, Usage: "FILE", Run: sourceScript,
			Summary: "Run the commands in a file, up to the first that fails",
			Help:    "A line that starts with # is a comment, and one that ends in a backslash goes on in the next."},
		{Name: "echo", Group: Support, Usage: "TEXT", Run: echo,
			Summary: "Print text", Help: `In it, \n starts a new line.`},
		{Name: "set listsize", Group: Support, Usage: "N", Run: setListSize,
			Summary: `Set how many lines "list" shows`},
		{Name: "set pagination", Group: Support, Usage: "VALUE", Run: func(context.Context, *Call) error { return nil },
			Aliases: []string{"set confirm", "set height", "set width", "set print pretty"},
			Summary: "Do nothing, so that gdb's scripts run", Help: "Output is never paged, and nothing asks for confirmation."},
		{Name: "quit", Aliases: []string{"q", "exit"}, Group: Support, Usage: "[STATUS]", Run: quit,
			Summary: "End the session"},
	}
}

func echo(_ context.Context, c *Call) error {
	text := strings.TrimSuffix(strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "    ", `\"`, `"`, `\ `, " ").Replace(c.Args), "\n")
	for line := range strings.SplitSeq(text, "\n") {
		c.Print(Plain.Text(line))
	}
	return nil
}

func setListSize(_ context.Context, c *Call) error {
	n, err := strconv.Atoi(c.Args)
	if c.Args == "unlimited" || c.Args == "0" {
		n, err = maxLine, nil
	}
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a number of lines", c.Args)
	}
	c.settings.listSize = min(n, maxLine)
	return nil
}

func quit(_ context.Context, c *Call) error {
	if c.Args == "" || c.Args == "0" {
		return ErrQuit
	}
	status, err := strconv.ParseUint(c.Args, 10, 8)
	if err != nil {
		return errors.New("an exit status is a number from 0 to 255")
	}
	return cli.ExitStatus(status)
}
