package doctor

import (
	"fmt"
	"io"
	"strings"

	"gpudbg/internal/base/terminal"
)

// WriteText prints each examination's answer, then its checks.
func WriteText(w io.Writer, examinations []Examination) error {
	palette := terminal.PaletteFor(w)
	colours := map[Status]func(string) string{OK: palette.Good, Note: palette.Faint, Warn: palette.Caution, Fail: palette.Bad}
	answers := map[Outlook]string{Yes: "would leave a", Maybe: "may not leave a", No: "would leave no"}
	var text strings.Builder
	for i, e := range examinations {
		if i > 0 {
			text.WriteString("\n")
		}
		answer := fmt.Sprintf("An %s GPU crash here %s usable dump.", strings.ToUpper(string(e.Vendor)), answers[e.Usable])
		text.WriteString(palette.Strong(answer) + "\n")
		for _, check := range e.Checks {
			fmt.Fprintf(&text, "  %s  %s\n", colours[check.Status](fmt.Sprintf("%-4s", check.Status)), terminal.Clean(check.Finding))
			if check.Fix != "" {
				fmt.Fprintf(&text, "        %s %s\n", palette.Faint("fix:"), terminal.Clean(check.Fix))
			}
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
