package screen

import (
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/shell"
)

// wrapSpans is [terminal.Wrap] for styled text. It returns at least one row.
func wrapSpans(spans []shell.Span, width int) (rows [][]shell.Span) {
	text, at := shell.NewLine(spans...).String(), 0
	for _, line := range terminal.Wrap(text, width, "") {
		start := at + strings.Index(text[at:], line)
		at = start + len(line)
		var row []shell.Span
		offset := 0
		for _, span := range spans {
			if from, to := max(start-offset, 0), min(at-offset, len(span.Text)); from < to {
				row = append(row, shell.Span{Text: span.Text[from:to], Role: span.Role})
			}
			offset += len(span.Text)
		}
		rows = append(rows, row)
	}
	return rows
}
