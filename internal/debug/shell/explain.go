package shell

import (
	"context"
	"strings"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/report"
)

func explain(_ context.Context, c *Call) error {
	var text strings.Builder
	options := report.Options{Palette: terminal.Palette{Enabled: true}, Width: c.Width, Sources: c.View, Full: c.Args == "full"}
	if err := report.Text(&text, c.Verdict(), options); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		c.Print(unpaint(strings.TrimSuffix(line, "\n"))...)
	}
	c.Result = c.Verdict()
	return nil
}

// unpaint turns the colours of a report's line back into roles, so that the TUI can show it in its own.
func unpaint(text string) []Span {
	const escape = "\x1b["
	pieces := strings.Split(text, escape)
	spans := []Span{Plain.Text(pieces[0])}
	for _, piece := range pieces[1:] {
		code, rest, _ := strings.Cut(piece, "m")
		span := Plain.Text(rest)
		for _, role := range []Role{Bad, Notice, Good, Name, Heading, Faint} {
			if strings.HasPrefix(paint(terminal.Palette{Enabled: true}, role.Text(".")), escape+code+"m") {
				span.Role = role
			}
		}
		spans = append(spans, span)
	}
	return spans
}
