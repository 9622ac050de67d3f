package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"gpudbg/internal/base/terminal"
)

// Schema is the "schema" of every JSON document. Keys are only ever added, so it stays 1.
const Schema = 1

// Warn prints warnings, one to a line.
func Warn(w io.Writer, warnings ...string) {
	label := terminal.PaletteFor(w).Caution("warning:")
	for _, warning := range warnings {
		fmt.Fprintln(w, label, terminal.Clean(warning))
	}
}

// WriteJSON prints one indented document.
func WriteJSON[T any](w io.Writer, document T) error { return writeJSON(w, document, "  ") }

// WriteJSONLine prints one document on one line.
func WriteJSONLine[T any](w io.Writer, document T) error { return writeJSON(w, document, "") }

func writeJSON[T any](w io.Writer, document T, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeControls(text.String()))
	return err
}

// escapeControls covers what encoding/json lets through although terminals act on it.
func escapeControls(text string) string {
	acts := func(r rune) bool { return r >= 0x7f && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	if !strings.ContainsFunc(text, acts) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if acts(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
