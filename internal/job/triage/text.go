package triage

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
)

// shownAlike is how many unreadable files are listed for one reason.
const shownAlike = 10

// WriteVerdict prints only the answer, with which the whole report opens.
func WriteVerdict(w io.Writer, r *Report) error {
	_, err := io.WriteString(w, r.verdictText(terminal.PaletteFor(w)))
	return err
}

func (r *Report) verdictText(palette terminal.Palette) string {
	var text strings.Builder
	text.WriteString(palette.Strong(terminal.Clean(r.Headline)) + "\n")
	for _, f := range r.verdictFacts() {
		fmt.Fprintf(&text, "  %s  %s\n", palette.Faint(fmt.Sprintf("%-10s", f.label)), terminal.Clean(f.value))
	}
	for _, finding := range r.laterFindings() {
		text.WriteString(terminal.Clean(finding.Text) + "\n")
	}
	return text.String()
}

// WriteText prints the report for a terminal. Its first line is the headline.
func WriteText(w io.Writer, r *Report) error {
	palette, clean := terminal.PaletteFor(w), terminal.Clean
	var text strings.Builder
	text.WriteString(r.verdictText(palette))
	text.WriteString(palette.Faint(r.totals()) + "\n")
	for i, b := range slices.DeleteFunc(slices.Clone(r.Buckets), r.isFolded) {
		summary := clean(b.Summary)
		if b.Role.isFault() {
			summary = palette.Bad(summary)
		}
		fmt.Fprintf(&text, "\n%d. %s [%s]\n", i+1, summary, clean(b.tags()))
		for _, f := range b.facts() {
			fmt.Fprintf(&text, "   %s %s\n", palette.Faint(fmt.Sprintf("%-11s", f.label)), clean(f.value))
		}
	}
	if len(r.Gone) > 0 {
		text.WriteString("\n" + palette.Strong("In the baseline, but not seen now") + "\n")
		for _, signature := range r.Gone {
			text.WriteString("   " + clean(signature) + "\n")
		}
	}
	if len(r.Unreadable) > 0 {
		text.WriteString("\n" + palette.Strong("Unreadable") + "\n")
		alike, unlisted := map[string]int{}, 0
		for _, u := range r.Unreadable {
			if alike[u.Error]++; alike[u.Error] > shownAlike {
				unlisted++
			} else {
				text.WriteString("   " + clean(u.Path+": "+u.Error) + "\n")
			}
		}
		if unlisted > 0 {
			fmt.Fprintf(&text, "   and %s more for the same reasons, which --json and --csv list\n", terminal.Number(unlisted))
		}
	}
	for _, f := range r.withOutput() {
		fmt.Fprintf(&text, "\n%s\n%s", palette.Strong("== "+clean(f.place())), terminal.CleanLines(string(f.Output)))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
