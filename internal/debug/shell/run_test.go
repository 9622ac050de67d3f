package shell

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/dev/shelltest"
)

func runScript(t *testing.T, script string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(script, "SELF", path)), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := open(shelltest.Shape{Waves: 1}).Run(t.Context(), Flags{Batch: true, Steps: []Step{{Script: path}}}, Stdio{strings.NewReader(""), &out, &out})
	return out.String(), err
}

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	const clean = "# a comment\necho one\n\n  echo t\\\nwo\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(strings.ReplaceAll(clean, "\n", "\r\n"), ""), "\x00") + "\x00"
	for name, script := range map[string]string{
		"clean": clean, "CR": strings.ReplaceAll(clean, "\n", "\r"), "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\ufeff" + clean,
		"no last newline": strings.TrimSpace(clean), "UTF-16": utf16, "tabs": strings.ReplaceAll(clean, "echo ", "\techo\t"),
	} {
		if out, err := runScript(t, script); out != "one\ntwo\n" || err != nil {
			t.Errorf("%s: %q, %v", name, out, err)
		}
		var out strings.Builder
		if err := open(shelltest.Shape{Waves: 1}).Run(t.Context(), Flags{Batch: true}, Stdio{strings.NewReader(script), &out, &out}); out.String() != "one\ntwo\n" || err != nil {
			t.Errorf("%s, piped: %q, %v", name, &out, err)
		}
	}
}

func TestBadScripts(t *testing.T) {
	for script, want := range map[string]string{
		"echo a\n\nfrob\necho b\n":       `script:3: undefined command "frob"`,
		"source SELF\n":                  "nested more than 32 deep",
		"\x7fELF\x00":                    "not a text file",
		strings.Repeat("#", maxScript+1): "at most 1 MiB",
	} {
		if out, err := runScript(t, script); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(out, "b") {
			t.Errorf("got %q and %v; want %s", out, err, want)
		}
	}
}

func TestCtrlCIsNeverLostInAScript(t *testing.T) {
	for _, answered := range []bool{false, true} {
		s := open(shelltest.Shape{Waves: 1})
		s.Add(&Command{Name: "press", Run: func(ctx context.Context, c *Call) error {
			if err := syscall.Kill(os.Getpid(), syscall.SIGINT); err != nil {
				return err
			}
			<-ctx.Done()
			c.answeredInterrupt = answered
			return nil
		}})
		var out strings.Builder
		err := s.Run(t.Context(), Flags{Batch: true, Steps: []Step{{Command: "press"}, {Command: "echo next"}}}, Stdio{strings.NewReader(""), &out, &out})
		if wentOn := out.String() == "next\n"; wentOn != answered || errors.Is(err, ErrInterrupted) == answered {
			t.Errorf("answered %t: got %q and %v", answered, &out, err)
		}
	}
}

func TestHistoryIsSharedAndBounded(t *testing.T) {
	t.Setenv("GPUDBG_HISTORY", filepath.Join(t.TempDir(), "new", "history"))
	first, second := LoadHistory(), LoadHistory()
	for _, line := range []string{"bt", "bt", " ", "up"} {
		first.Add(line)
	}
	second.Add("down")
	if got := strings.Join(LoadHistory().Lines, ","); got != "bt,up,down" {
		t.Errorf("the history is %s", got)
	}
	for i := range 2 * historyLimit {
		first.Add([]string{"a", "b"}[i%2])
	}
	LoadHistory()
	if got := len(LoadHistory().Lines); got != historyLimit {
		t.Errorf("the file keeps %d lines", got)
	}
}
