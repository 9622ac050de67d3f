package liveshell

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"gpudbg/internal/dev/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

// The reference is made here, as only this table has every command.
func TestReference(t *testing.T) {
	path, want := filepath.Join(testenv.Root(), "docs", "commands.md"), New("test", nil, nil).Reference()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Error("docs/commands.md is not what the table says: run this test with -update")
	}
}
