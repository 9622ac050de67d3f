package shell

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"gpudbg/internal/base/cli"
)

func supportCommands() []*Command {
	return []*Command{
		{Name: "help", Aliases: []string{"h"}, Group: Support, Usage: "[COMMAND]", Run: help,
			Summary: "List the commands, or describe one"},
		{Name: "apropos", Group: Support, Usage: "WORD", Run: apropos,
			Summary: "List the commands whose help mentions a word"},
		{Name: "source", Group: Support, Usage: "FILE", Required: true, Run: sourceScript,
			Summary: "Run the commands in a file, up to the first that fails, or a Starlark script",
			Help:    "A line that starts with # is a comment, and one that ends in a backslash goes on in the next.\nA file that ends in .star is Starlark, which docs/scripts.md describes."},
		{Name: "echo", Group: Support, Usage: "TEXT", Run: echo,
			Summary: "Print text", Help: `In it, \n starts a new line.`},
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
