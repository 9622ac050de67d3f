package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var markdownEscapes = strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`)

// markdown returns a program's section of docs/cli.md.
func markdown(root *cobra.Command) string {
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	shared := sharedOptions(root)
	table := func(options []option) {
		for i, o := range options {
			if i == 0 {
				line("\n| Flag | Meaning |\n|---|---|")
			}
			line("| `%s` | %s |", strings.ReplaceAll(strings.TrimSpace(o.names+" "+o.value), "|", `\|`), markdownEscapes.Replace(o.meaning))
		}
	}
	for _, cmd := range family(root) {
		heading := "###"
		if cmd == root {
			heading = "##"
		}
		line("\n%s %s\n\n```\n%s\n```", heading, cmd.CommandPath(), synopsis(cmd))
		for _, p := range description(cmd) {
			if p.aligned {
				line("\n```\n%s\n```", p.text)
			} else {
				line("\n%s", markdownEscapes.Replace(p.text))
			}
		}
		var links, borrowed []string
		for _, child := range children(cmd) {
			links = append(links, fmt.Sprintf("[%s](#%s)", child.Name(), pageName(child)))
		}
		if len(links) > 0 {
			line("\nCommands: %s.", strings.Join(links, ", "))
		}
		table(slices.DeleteFunc(options(cmd), func(o option) bool {
			if slices.Contains(shared, o) {
				_, long, _ := strings.Cut(o.names, "--")
				borrowed = append(borrowed, "--"+long)
				return true
			}
			return false
		}))
		if len(borrowed) > 0 {
			line("\n[Shared](#%s): `%s`.", root.Name(), strings.Join(borrowed, "`, `"))
		}
		if cmd == root && len(shared) > 0 {
			line("\nFlags that commands share:")
			table(shared)
		}
		if cmd.Example != "" {
			line("\n```sh\n%s\n```", unindent(cmd.Example))
		}
	}
	return page.String()
}

// sharedOptions returns the flags that several commands have alike, so that the page describes each once.
// Where one name has several meanings, the commonest is shared.
func sharedOptions(root *cobra.Command) (shared []option) {
	uses := map[option]int{}
	for _, cmd := range family(root) {
		for _, o := range options(cmd) {
			if uses[o]++; uses[o] == 2 {
				shared = append(shared, o)
			}
		}
	}
	slices.SortStableFunc(shared, func(a, b option) int { return cmp.Or(cmp.Compare(a.names, b.names), uses[b]-uses[a]) })
	return slices.CompactFunc(shared, func(a, b option) bool { return a.names == b.names })
}
