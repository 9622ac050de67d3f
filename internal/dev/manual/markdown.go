package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

var markdownEscapes = strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`)

// markdown returns a program's section of docs/cli.md.
func markdown(root *cobra.Command) string {
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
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
		for i, child := range children(cmd) {
			if i == 0 {
				line("\n| Command | Purpose |\n|---|---|")
			}
			line("| [%s](#%s) | %s |", child.Name(), pageName(child), markdownEscapes.Replace(child.Short))
		}
		for i, o := range options(cmd) {
			if i == 0 {
				line("\n| Flag | Meaning |\n|---|---|")
			}
			line("| `%s` | %s |", strings.ReplaceAll(strings.TrimSpace(o.names+" "+o.value), "|", `\|`), markdownEscapes.Replace(o.meaning))
		}
		if cmd.Example != "" {
			line("\n```sh\n%s\n```", unindent(cmd.Example))
		}
	}
	return page.String()
}
