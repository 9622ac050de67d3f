package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// roffEscapes keeps commands fit to be copied: roff would print curly quotes and hyphens.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func roff(text string) string { return roffEscapes.Replace("\n" + text)[1:] }

func manPage(cmd *cobra.Command) string {
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	line(`.\" -*- coding: UTF-8 -*-`)
	line(`.TH %s 1 "" "gpudbg %s"`, roff(strings.ToUpper(pageName(cmd))), roff(cmd.Root().Version))
	line(".nh\n.ad l")
	line(".SH NAME\n%s \\- %s", roff(pageName(cmd)), roff(cmd.Short))
	line(".SH SYNOPSIS\n\\fB%s\\fR%s", roff(cmd.CommandPath()), roff(strings.TrimPrefix(synopsis(cmd), cmd.CommandPath())))
	line(".SH DESCRIPTION")
	for i, p := range description(cmd) {
		if i > 0 {
			line(".PP")
		}
		if p.aligned {
			line(".nf\n%s\n.fi", roff(p.text))
		} else {
			line("%s", roff(p.text))
		}
	}
	for i, child := range children(cmd) {
		if i == 0 {
			line(".SH COMMANDS")
		}
		line(".TP\n.BR %s (1)\n%s", roff(pageName(child)), roff(child.Short))
	}
	for i, o := range options(cmd) {
		if i == 0 {
			line(".SH OPTIONS")
		}
		line(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s", roff(o.names), roff(o.value), roff(o.meaning))
	}
	if cmd.Example != "" {
		line(".SH EXAMPLES\n.nf\n%s\n.fi", roff(unindent(cmd.Example)))
	}
	if cmd.HasParent() {
		line(".SH SEE ALSO\n.BR %s (1)", roff(pageName(cmd.Parent())))
	}
	return page.String()
}

func unindent(text string) string { return strings.ReplaceAll("\n"+text, "\n  ", "\n")[1:] }
