package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/debuginfo/symbols"
)

func skipCommands() []*Command {
	change := func(how func(*session.Skip)) action {
		return func(_ context.Context, c *Call) error { return changeSkips(c, how) }
	}
	return []*Command{
		{Name: "skip", Group: Running, Usage: "[FUNCTION | function [NAME] | file [FILE] | -function NAME -rfunction REGEXP -file FILE -gfile GLOB]",
			Run: addSkip, Complete: CompleteLocations, Summary: `Keep "step" out of a function or file, inlined or not`,
			Help: "Without a name it is the one in focus. The compiler's own headers are always skipped.\n\n    skip -rfunction ^thrust::"},
		{Name: "skip delete", Group: Running, Usage: "[NUMBER...]", Run: change(func(k *session.Skip) { k.Number = 0 }), Summary: "Delete skips, or all of them"},
		{Name: "skip disable", Group: Running, Usage: "[NUMBER...]", Run: change(func(k *session.Skip) { k.Disabled = true }), Summary: "Keep skips, but step into them"},
		{Name: "skip enable", Group: Running, Usage: "[NUMBER...]", Run: change(func(k *session.Skip) { k.Disabled = false }), Summary: "Skip them again"},
		{Name: "info skip", Group: Running, Run: listSkips, Summary: "List the skips"},
	}
}

func addSkip(_ context.Context, c *Call) (err error) {
	k := session.Skip{Number: c.lastSkip + 1}
	var here symbols.Place
	if c.Wave != nil {
		here = c.SelectedFrame().Place
	}
	for rest, first := c.Args, true; first || rest != ""; first = false {
		var word, value string
		word, rest = session.CutArgument(rest)
		value, rest = session.CutArgument(rest)
		switch isOption := func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) }; {
		case word == "function", isOption("-function"):
			k.Function = cmp.Or(value, here.Function)
		case word == "file", isOption("-file"):
			k.File = cmp.Or(value, here.File)
		case isOption("-gfile") && value != "":
			k.FileGlob = value
			_, err = path.Match(value, "")
		case isOption("-rfunction") && value != "":
			k.FunctionPattern, err = regexp.Compile(value)
		case value == "" && !strings.HasPrefix(word, "-"):
			k.Function = cmp.Or(word, here.Function)
		default:
			err = c.UsageError()
		}
		if err != nil {
			return err
		}
	}
	if k == (session.Skip{Number: k.Number}) {
		return errors.New("nothing is in focus: name the function or file")
	}
	c.Skips, c.lastSkip = append(c.Skips, k), k.Number
	c.Printf("Skip %d: %s.", k.Number, skipText(k))
	return nil
}

func skipText(k session.Skip) string {
	var parts []string
	add := func(kind, name string) {
		if name != "" {
			parts = append(parts, kind+" "+name)
		}
	}
	if add("function", k.Function); k.FunctionPattern != nil {
		add("functions that match", k.FunctionPattern.String())
	}
	add("file", k.File)
	add("files that match", k.FileGlob)
	return strings.Join(parts, " in ")
}

func changeSkips(c *Call, change func(*session.Skip)) error {
	numbers, rest := session.CutRanges(c.Args)
	chosen := func(k session.Skip) bool { return numbers.Has(uint64(k.Number)) }
	if rest != "" || len(numbers) > 0 && !slices.ContainsFunc(c.Skips, chosen) {
		return fmt.Errorf(`there is no skip %q: "info skip" lists them`, c.Args)
	}
	for i := range c.Skips {
		if chosen(c.Skips[i]) {
			change(&c.Skips[i])
		}
	}
	c.Skips = slices.DeleteFunc(c.Skips, func(k session.Skip) bool { return k.Number == 0 })
	return nil
}

func listSkips(_ context.Context, c *Call) error {
	table := NewTable("Num", "Enabled", "What")
	for _, k := range c.Skips {
		table.Row(false, "", Number.cellf("%d", k.Number), Plain.cell(yesNo(!k.Disabled)), Plain.cell(skipText(k)))
	}
	table.PrintOr(c, "Nothing is skipped.")
	return nil
}

func yesNo(yes bool) string { return map[bool]string{true: "y", false: "n"}[yes] }
