package triage

import (
	"context"
	"errors"
	"strings"

	"gpudbg/coredump"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
)

// runCommands returns what the inspector prints for the commands. One that fails
// does not stop the next, as a variable of one kernel is unknown in another.
func runCommands(commands []string, table *symbols.Table, dump *coredump.Dump) string {
	session := shell.Open("gpucore", table, diagnose.OptionsFor(dump.Origin))
	session.Title = dump.Paths[0]
	var output strings.Builder
	for _, command := range commands {
		record, err := session.Capture(context.Background(), command)
		if errors.Is(err, shell.ErrQuit) {
			break
		}
		output.WriteString("(gpucore) " + command + "\n")
		if record.Text != "" {
			output.WriteString(strings.TrimSuffix(record.Text, "\n") + "\n")
		}
		if err != nil {
			output.WriteString("error: " + err.Error() + "\n")
		}
	}
	return output.String()
}
