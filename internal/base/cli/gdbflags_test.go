package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAcceptGDBFlags(t *testing.T) {
	root, run, attach := &cobra.Command{}, &cobra.Command{Use: "run"}, &cobra.Command{Use: "attach"}
	root.AddCommand(run, attach)
	for _, cmd := range root.Commands() {
		cmd.Flags().String("ex", "", "")
		cmd.Flags().StringP("command", "x", "", "")
		cmd.Flags().BoolP("quiet", "q", false, "")
	}
	TakesProgram(run)
	for line, want := range map[string]string{
		"":                               "",
		"run -ex bt -batch app -batch 8": "run --ex bt --batch app -batch 8",
		"run -qx script -tui app -tui":   "run -qx script --tui app -tui",
		"run -nx -q app -nx":             "run --nx -q app -nx",
		"run -xscript app -ex":           "run -xscript app -ex",
		"run --ex=bt -- -batch":          "run --ex=bt -- -batch",
		"attach 7 -x -batch -batch":      "attach 7 -x -batch --batch",
	} {
		if got := strings.Join(AcceptGDBFlags(root, strings.Fields(line)), " "); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}
