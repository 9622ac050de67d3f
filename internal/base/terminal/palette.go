package terminal

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Palette colours text by its role. The zero value leaves text plain. It uses the
// terminal's own colours, which suit both light and dark backgrounds.
type Palette struct{ Enabled bool }

// PaletteFor colours only a terminal, and honours NO_COLOR.
func PaletteFor(w io.Writer) Palette {
	return Palette{IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Width returns the columns of the terminal w, or fallback if it is not one.
func Width(w io.Writer, fallback int) int {
	if f, ok := w.(*os.File); ok {
		if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			return columns
		}
	}
	return fallback
}

func (p Palette) paint(code, s string) string {
	if !p.Enabled || s == "" {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}

// Bad marks a fault.
func (p Palette) Bad(s string) string { return p.paint("1;31", s) }

// Caution marks a warning or a doubt.
func (p Palette) Caution(s string) string { return p.paint("33", s) }

// Good marks what is well or sure.
func (p Palette) Good(s string) string { return p.paint("32", s) }

// Name marks a function, file or argument.
func (p Palette) Name(s string) string { return p.paint("36", s) }

// Strong marks a heading.
func (p Palette) Strong(s string) string { return p.paint("1", s) }

// Faint marks detail.
func (p Palette) Faint(s string) string { return p.paint("2", s) }
