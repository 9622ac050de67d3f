// Package report shows a verdict as one screen of text or as JSON. It draws no
// conclusions of its own, and makes all text from a dump safe to print.
package report

import (
	"io"

	"gpudbg/internal/base/cli"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
)

// Options says how to lay text out. The zero value gives plain text without source lines.
type Options struct {
	Palette terminal.Palette
	// Width is the number of columns. It is kept between 60 and 100; 0 means 100.
	Width int
	// Sources gives the lines around the guilty one. It may be nil.
	Sources Sources
	// Full lists every frame, argument and group, and leaves names whole.
	Full bool
}

// Sources finds the text of source files. A *symbols.Table is one.
type Sources interface {
	Source(file string) (*symbols.Source, error)
}

// OptionsFor returns the colours and width that suit w.
func OptionsFor(w io.Writer, sources Sources) Options {
	return Options{Palette: terminal.PaletteFor(w), Width: terminal.Width(w, widest), Sources: sources}
}

// Text writes the answer, then what supports it. It leaves out the verdict's warnings.
func Text(w io.Writer, v *diagnose.Verdict, options Options) error {
	s := screen{page: newPage(options), verdict: v, terms: v.Vendor.Terms(), options: options}
	s.draw()
	_, err := io.WriteString(w, s.String())
	return err
}

// Document is a verdict as `gpucore explain --json` prints it.
type Document struct {
	Schema int `json:"schema"`
	*diagnose.Verdict
}

// JSON writes the verdict's document.
func JSON(w io.Writer, v *diagnose.Verdict) error {
	return cli.WriteJSON(w, Document{cli.Schema, v})
}
