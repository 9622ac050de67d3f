package screen

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"gpudbg/internal/debug/shell"
)

// wrapSpans breaks a line between words, or inside one that is too long. It returns at least one row.
func wrapSpans(spans []shell.Span, width int) [][]shell.Span {
	if width = max(width, 2); shell.Width(spans...) <= width {
		return [][]shell.Span{spans}
	}
	rows, used := [][]shell.Span{nil}, 0
	for _, span := range spans {
		for word := range strings.SplitAfterSeq(span.Text, " ") {
			for word != "" {
				if used > 0 && used+ansi.StringWidth(strings.TrimSuffix(word, " ")) > width {
					rows, used = append(rows, nil), 0
				}
				part := word
				if ansi.StringWidth(strings.TrimSuffix(word, " ")) > width {
					if cut := ansi.Truncate(word, width, ""); cut != "" && strings.HasPrefix(word, cut) {
						part = cut
					}
				}
				rows[len(rows)-1] = append(rows[len(rows)-1], shell.Span{Text: part, Role: span.Role})
				used, word = used+ansi.StringWidth(part), word[len(part):]
			}
		}
	}
	return rows
}
