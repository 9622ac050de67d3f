package shell

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"

	"gpudbg/internal/store/safefile"
	"gpudbg/wave"
)

func programCommands() []*Command {
	return []*Command{
		{Name: "set args", Group: Running, Usage: "[ARG...]", Run: func(_ context.Context, c *Call) error { return c.setArguments(c.Args) },
			Summary: "Set the arguments of the next run", Help: "Quotes and backslashes are read as a shell reads them. Redirections, $NAME and patterns are refused."},
		{Name: "show args", Group: Running, Run: showArguments, Summary: "Show the arguments of the next run"},
		{Name: "set environment", Group: Running, Usage: "NAME[=VALUE]", Run: setEnvironment, Summary: "Set a variable in the environment of the next run"},
		{Name: "unset environment", Group: Running, Usage: "NAME", Run: setEnvironment, Summary: "Take a variable out of the environment of the next run"},
		{Name: "set cwd", Group: Running, Usage: "[DIR]", Run: setFolder, Summary: "Set the folder that the next run starts in"},
	}
}

var errAttached = errors.New("gpudbg attached to this process, and cannot start it again")

func (c *Call) setArguments(text string) error {
	if len(c.Program.Argv) == 0 {
		return errAttached
	}
	unquoted := regexp.MustCompile(`\\.|'[^']*'|"[^"$\\]*"`).ReplaceAllString(text, "")
	if i := strings.IndexAny(unquoted, "<>|;$`*?"); i >= 0 {
		return fmt.Errorf("no shell starts the program, so %c does not work as in gdb: quote it, or use gpudbg run -- sh -c 'exec PROGRAM …'", unquoted[i])
	}
	args, err := shellquote.Split(text)
	if err == nil {
		c.Program.Argv = append(c.Program.Argv[:1:1], args...)
	}
	return err
}

func showArguments(_ context.Context, c *Call) error {
	if len(c.Program.Argv) == 0 {
		return errAttached
	}
	c.Result = c.Program.Argv[1:]
	c.Printf("The program's arguments are: %s", shellquote.Join(c.Program.Argv[1:]...))
	return nil
}

func setEnvironment(_ context.Context, c *Call) error {
	end := strings.IndexAny(c.Args+"=", "= \t")
	if end == 0 {
		return c.UsageError()
	}
	value := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(c.Args[end:]), "="))
	c.Program.Setenv(c.Args[:end], wave.Optional[string]{Value: value, Known: c.Command.Name == "set environment"})
	return nil
}

func setFolder(_ context.Context, c *Call) error {
	dir := expandHome(strings.Trim(c.Args, `'"`))
	if dir != "" && !safefile.IsFolder(dir) {
		return fmt.Errorf("%s is not a folder", dir)
	}
	c.Program.Dir = dir
	return nil
}
