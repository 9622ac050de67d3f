package triage

import (
	"fmt"
	"html"
	"io"
	"strings"

	"gpudbg/internal/base/terminal"
)

// WriteMarkdown prints the report for a bug tracker, with each bucket's verdict.
func WriteMarkdown(w io.Writer, r *Report) error {
	var text strings.Builder
	fmt.Fprintf(&text, "## GPU triage\n\n**%s**\n\n", prose(r.Headline))
	for _, f := range r.verdictFacts() {
		if f.label == "" {
			text.WriteString("  - " + prose(f.value) + "\n")
		} else {
			fmt.Fprintf(&text, "- **%s:** %s\n", f.label, prose(f.value))
		}
	}
	for _, finding := range r.laterFindings() {
		text.WriteString("- " + prose(finding.Text) + "\n")
	}
	text.WriteString("- " + r.totals() + "\n")
	for i, b := range r.Buckets {
		fmt.Fprintf(&text, "\n### %d. %s (%s)\n\n", i+1, prose(b.Summary), prose(b.tags()))
		for _, f := range b.facts() {
			fmt.Fprintf(&text, "- **%s:** %s\n", f.label, prose(f.value))
		}
		text.WriteString(codeBlock(b.verdictText()))
	}
	if len(r.Gone) > 0 {
		text.WriteString("\n### In the baseline, but not seen now\n\n")
		for _, signature := range r.Gone {
			text.WriteString("- " + prose(signature) + "\n")
		}
	}
	if len(r.Unreadable) > 0 {
		text.WriteString("\n### Unreadable\n\n")
		for _, u := range r.Unreadable {
			text.WriteString("- " + prose(u.Path+": "+u.Error) + "\n")
		}
	}
	for _, f := range r.withOutput() {
		text.WriteString("\n### " + prose(f.place()) + "\n" + codeBlock(string(f.Output)))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// prose keeps untrusted text from becoming markup. Trackers also make links of
// addresses, @names and #numbers, even escaped ones, but not inside code.
func prose(text string) string {
	words := strings.Split(terminal.Clean(text), " ")
	for i, word := range words {
		if strings.ContainsAny(word, "@#") || strings.Contains(word, "://") || strings.Contains(word, "www.") {
			if !strings.ContainsAny(word, "<`") {
				words[i] = "`" + word + "`"
				continue
			}
		}
		var escaped strings.Builder
		for _, c := range word {
			switch {
			case c == '<', c == '>', c == '&':
				escaped.WriteString(html.EscapeString(string(c)))
			case c == '@':
				escaped.WriteString("&#64;")
			case strings.ContainsRune("\\`*_[]|~$!#", c), i == 0 && strings.ContainsRune("-+", c) && len(word) == 1:
				escaped.WriteString(`\` + string(c))
			default:
				escaped.WriteRune(c)
			}
		}
		words[i] = escaped.String()
	}
	return strings.Join(words, " ")
}

// codeBlock fences text with more backticks than it has in a row.
func codeBlock(text string) string {
	if text == "" {
		return ""
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return "\n" + fence + "\n" + strings.TrimRight(terminal.CleanLines(text), "\n") + "\n" + fence + "\n"
}
