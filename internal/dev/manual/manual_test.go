package manual

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"gpudbg/internal/dev/testenv"
)

func TestCommandLinesAreDocumented(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, for which alone all programs are built")
	}
	dir := t.TempDir()
	if output, err := exec.Command(testenv.Tool(t, "make"), "-C", testenv.Root(), "manual", "MANUAL="+dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if !bytes.Equal(testenv.ReadFile(t, filepath.Join(dir, "cli.md")), testenv.ReadFile(t, filepath.Join(testenv.Root(), "docs", "cli.md"))) {
		t.Error("docs/cli.md is out of date: run `make docs`")
	}
}

func TestHelpSurvivesRoff(t *testing.T) {
	root := &cobra.Command{Use: "tool", Short: "Do things"}
	child := &cobra.Command{
		Use: "cut [flags] FILE", Short: "Cut", Run: func(*cobra.Command, []string) {},
		Long: "Names end in\n.zst or\n'so' C:\\new.\n\n  a     one\n  long  two", Example: "  tool cut --to ~/x",
	}
	child.Flags().StringP("to", "t", "here", "write to `DIR`")
	root.AddCommand(child)
	dir := t.TempDir()
	if err := Write(root, dir); err != nil {
		t.Fatal(err)
	}
	groff := exec.Command(testenv.Tool(t, "groff"), "-man", "-ww", "-Tutf8", "-P-cbou", filepath.Join(dir, "share/man/man1/tool-cut.1"))
	var warnings strings.Builder
	groff.Stderr, groff.Env = &warnings, append(os.Environ(), "LC_ALL=C")
	page, err := groff.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("%v: %s", err, &warnings)
	}
	for _, want := range []string{`Names end in .zst or 'so' C:\new.`, "a     one\n", "-t, --to DIR", "write to DIR (default here)", "tool cut --to ~/x"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("%q is not in:\n%s", want, page)
		}
	}
}
