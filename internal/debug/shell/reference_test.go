package shell

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/dev/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func TestReference(t *testing.T) {
	path, want := filepath.Join(testenv.Root(), "docs", "commands.md"), reference()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Error("docs/commands.md is not what the table says: run this test with -update")
	}
}

// reference returns all commands as the Markdown of docs/commands.md.
func reference() string {
	s := New("test", session.New(nil, nil))
	s.Add(liveCommands()...)
	var doc strings.Builder
	doc.WriteString(`# Shell commands

<!-- Made from the command table by "go test ./internal/debug/shell -run Reference -update". -->

These work at the prompt, in the TUI and in scripts; [stepping.md](stepping.md) is the guide. Those that run, stop
or change a process need "gpudbg run" or "gpudbg attach".
Each word of a command may be cut short while it stays unique: ` + "`i reg`" + ` is ` + "`info registers`" + `.
`)
	for _, group := range groups {
		commands := s.matching(func(command *Command) bool { return command.Group == group })
		if len(commands) > 0 {
			fmt.Fprintf(&doc, "\n## %s\n", group)
		}
		for _, command := range commands {
			fmt.Fprintf(&doc, "\n### `%s`\n\n%s.", command.synopsis(), command.Summary)
			if len(command.Aliases) > 0 {
				fmt.Fprintf(&doc, " Also: `%s`.", strings.Join(command.Aliases, "`, `"))
			}
			if command.Key != "" {
				fmt.Fprintf(&doc, " In the TUI: `%s`.", command.Key)
			}
			if command.Help != "" {
				doc.WriteString("\n\n" + command.Help)
			}
			doc.WriteString("\n")
		}
	}
	return doc.String()
}
