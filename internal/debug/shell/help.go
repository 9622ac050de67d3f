package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
)

func help(_ context.Context, c *Call) error {
	if c.Args == "" {
		c.listCommands(c.commands)
		c.Print(Faint.Text(`Any command may be cut short while it stays unique. "help COMMAND" says more.`))
		return nil
	}
	command, rest, err := c.Resolve(c.Args)
	if err != nil {
		// "help info" lists the family.
		word, _ := nextWord(c.Args)
		family := c.matching(func(command *Command) bool { return strings.HasPrefix(command.Name, word+" ") })
		if len(family) == 0 {
			return err
		}
		c.listCommands(family)
		return nil
	}
	if rest != "" {
		return fmt.Errorf("%s has no subcommand %q", command.Name, rest)
	}
	if command.Name == "set" {
		defer c.listCommands(c.matching(func(command *Command) bool { return strings.HasPrefix(command.Name, "set ") }))
		defer c.Print()
	}
	c.Print(Heading.Text(command.synopsis()))
	if len(command.Aliases) > 0 {
		c.Print(Faint.Text("Also: " + strings.Join(command.Aliases, ", ")))
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(command.Summary+".\n\n"+command.Help), "\n\n") {
		c.Print()
		lines := strings.Split(paragraph, "\n")
		if !strings.HasPrefix(paragraph, " ") {
			lines = terminal.Wrap(strings.Join(lines, " "), min(c.Width, 80), "")
		}
		for _, line := range lines {
			c.Print(Plain.Text(line))
		}
	}
	return nil
}

func apropos(_ context.Context, c *Call) error {
	word := strings.ToLower(c.Args)
	found := c.matching(func(command *Command) bool {
		return strings.Contains(strings.ToLower(strings.Join(command.names(), " ")+" "+command.Summary+" "+command.Help), word)
	})
	if len(found) == 0 {
		return fmt.Errorf("no command's help mentions %q", c.Args)
	}
	c.listCommands(found)
	return nil
}

func (s *Shell) matching(keep func(*Command) bool) []*Command {
	return slices.DeleteFunc(slices.Clone(s.commands), func(command *Command) bool { return !keep(command) })
}

func (c *Call) listCommands(commands []*Command) {
	width := 0
	for _, command := range commands {
		width = max(width, len(command.Name))
	}
	for _, group := range groups {
		first := true
		for _, command := range commands {
			if command.Group != group {
				continue
			}
			if first {
				c.Print(Heading.Text(string(group)))
			}
			first = false
			c.Line(Line{
				Spans: []Span{spaces(2), Name.Textf("%-*s  ", width, command.Name), Plain.Text(command.Summary)},
				Link:  "help " + command.Name,
			})
		}
	}
}
