package selftest

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"gpudbg/internal/base/terminal"
)

// Report is the outcome of a self-test.
type Report struct {
	// Machine describes the software and the GPUs.
	Machine []string
	Checks  []Check
}

// Check is one step.
type Check struct {
	Name string
	// Detail is what was seen. Err is nil if that was right.
	Detail  string
	Err     error
	Skipped bool
}

// Passed reports whether every step was made and went well.
func (r *Report) Passed() bool {
	return !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Err != nil || c.Skipped })
}

// WriteText prints the report.
func (r *Report) WriteText(w io.Writer) error {
	palette := terminal.PaletteFor(w)
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n", palette.Strong("gpudbg self-test"))
	for _, line := range r.Machine {
		fmt.Fprintf(&out, "  %s\n", terminal.Clean(line))
	}
	out.WriteString("\n")
	for _, check := range r.Checks {
		mark, detail := palette.Good("ok  "), check.Detail
		switch {
		case check.Skipped:
			mark, detail = palette.Faint("skip"), "not reached"
		case check.Err != nil:
			mark, detail = palette.Bad("FAIL"), check.Err.Error()
		}
		fmt.Fprintf(&out, "  %s  %-12s %s\n", mark, check.Name, terminal.Clean(detail))
	}
	if r.Passed() {
		out.WriteString("\nAll checks passed.\n")
	} else {
		out.WriteString("\nThe self-test failed. If the cause above is not one of this machine, please send us this report.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
