package shell

import (
	"context"
	"fmt"
	"strings"

	"gpudbg/internal/debug/process"
	"gpudbg/wave"
)

type breakpointJSON struct {
	Number    process.Number           `json:"number"`
	Type      string                   `json:"type"`
	What      string                   `json:"what"`
	Enabled   bool                     `json:"enabled"`
	Addresses []wave.Address           `json:"addresses"`
	Condition wave.Optional[string]    `json:"condition"`
	Workgroup wave.Optional[wave.Dim3] `json:"workgroup"`
	Wave      wave.Optional[wave.ID]   `json:"wave"`
	Lane      wave.Optional[int]       `json:"lane"`
	Hits      int                      `json:"hits"`
	Ignore    int                      `json:"ignore"`
}

// describe gives as the type the command that made it.
func describe(b *process.Breakpoint) breakpointJSON {
	d := breakpointJSON{
		Number: b.Number, Type: "break", What: b.Location.String(), Enabled: !b.Disabled, Addresses: append([]wave.Address{}, b.Addresses...),
		Condition: wave.Optional[string]{Value: b.Condition, Known: b.Condition != ""}, Workgroup: b.Workgroup, Wave: b.Wave, Lane: b.Lane, Hits: b.Hits, Ignore: b.Ignore,
	}
	if b.Temporary {
		d.Type = "tbreak"
	} else if b.Log != nil {
		d.Type = "dprintf"
	}
	if w := b.Watch; w != nil {
		d.Type = string(w.Mode)
		d.What, d.Addresses = w.Expression, []wave.Address{w.Start}
	}
	return d
}

func listBreakpoints(_ context.Context, c *Call) error {
	result, table := []breakpointJSON{}, NewTable("Num", "Type", "Enabled", "Hits", "What", "Where", "Only", "Does")
	for _, b := range c.Debugger.Breakpoints() {
		d, where := describe(b), "pending"
		if b.Watch != nil {
			where = b.Watch.String()
		} else if len(d.Addresses) > 0 {
			where = addressesText(c, d.Addresses)
		}
		only, h := limits(b), c.hooks[b.Number]
		if b.Ignore > 0 {
			only = strings.TrimSpace(fmt.Sprintf("%s after %d more hits", only, b.Ignore))
		}
		var cells []Cell
		for _, text := range []string{fmt.Sprint(d.Number), d.Type, yesNo(d.Enabled), fmt.Sprint(d.Hits), d.What, where, only, h.printf + strings.Join(h.commands, "; ")} {
			cells = append(cells, Cell{Plain.Text(text)})
		}
		result = append(result, d)
		table.Row(false, "", cells...)
	}
	c.Result = result
	table.PrintOr(c, "No breakpoints or watchpoints.")
	return nil
}

func limits(b *process.Breakpoint) string {
	var parts []string
	if b.Workgroup.Known {
		parts = append(parts, "workgroup "+b.Workgroup.String())
	}
	if b.Wave.Known {
		parts = append(parts, "wave "+b.Wave.String())
	}
	if b.Lane.Known {
		parts = append(parts, "lane "+b.Lane.String())
	}
	if b.Condition != "" {
		parts = append(parts, "if "+b.Condition)
	}
	return strings.Join(parts, " ")
}
