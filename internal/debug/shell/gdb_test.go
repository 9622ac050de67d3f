package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/debug/session"
	"gpudbg/internal/dev/shelltest"
	"gpudbg/internal/dev/testenv"
)

// Each of gdb's commands is one of ours by that name, or is refused by its name.
func TestEveryCommandOfGDB(t *testing.T) {
	help, err := exec.Command(testenv.Tool(t, "gdb"), "-nx", "-batch", "-ex", "help all").Output()
	rows := regexp.MustCompile(`(?m)^([a-z].*?) -- `).FindAllStringSubmatch(string(help), -1)
	if len(rows) < 500 {
		t.Fatalf("gdb lists %d commands: %v", len(rows), err)
	}
	s := New("test", session.New(nil, nil))
	s.Add(liveCommands()...)
	// These words are arguments here, or the command says itself which it takes.
	arguments := regexp.MustCompile(`^((delete|disable|enable) breakpoints|frame (level|function|apply)|info (frame|proc) |skip (file|function)|thread apply|set (logging|breakpoint|var))`)
	for _, row := range rows {
		for name := range strings.SplitSeq(row[1], ", ") {
			command, rest, err := s.Resolve(name)
			var named string
			if err != nil {
				_, _ = fmt.Sscanf(err.Error(), "%q", &named)
			}
			first, _, _ := strings.Cut(row[1], ",")
			switch {
			case arguments.MatchString(name), name != first && err != nil && strings.Contains(err.Error(), "ambiguous"):
			case err == nil && rest == "" && (slices.Contains(command.names(), first) || first == "set"):
			case err != nil && named != "" && (strings.Contains(err.Error(), "is absent here: ") || strings.Contains(err.Error(), "must be followed")):
			default:
				t.Errorf("%s leads to %.30v, %q, %.80v", name, command, rest, err)
			}
		}
	}
}

func TestDumpSavesWholeFilesAndReplacesNone(t *testing.T) {
	t.Chdir(t.TempDir())
	s := open(shelltest.Shape{Waves: 1})
	for _, c := range [][2]string{
		{"dump binary memory a 0x1041 0x1044", ""}, {"dump value 'b c' (short)0x4544", ""}, {"dump value a 1", "a exists: choose another name"},
		{"dump memory d 0x10ff 0x1101", "memory at 0x1100: not known to be mapped"}, {"shell cat *", "ABCDE"},
	} {
		if got := say(s, c[0]); !strings.HasSuffix(got, c[1]) || c[1] == "" && got != "" {
			t.Errorf("%s: %q, want %q", c[0], got, c[1])
		}
	}
}

func TestStarlark(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		`print([value("$s0", wave=w).value for w in waves("2-3")], value("$v0", lane=lanes()[7]).value)`:       "[2, 3] 7",
		`print(verdict().wave_id, frames()[0].pc, waves("faulted")[0].stop_reasons, verdict().file)`:           `4 0x8000 ["memory_violation"] None`,
		`print(list(memory(0x10fe, 9).elems()), math.fabs(value("-1.0 / 0").value), value("x").error != None)`: "[254, 255] +inf True",
		"\ufeffprint(command('x/db 0x1005').result.values)\r\nprint(command('frob').ok, '\\x1b')\r\n":          "[5]\nFalse \\x1b",
		"x = 1\nvalue('1 +')":             "s.star:2:6: value: the expression is incomplete",
		"lanes(wave=9)":                   "there is no wave 9",
		"def f(): f()\nf()":               "called recursively",
		"load('other.star', 'x')":         "load not implemented",
		"command('source s.star').x":      "has no .x attribute",
		"x = " + strings.Repeat("(", 1e5): "s.star:1",
	} {
		if err := os.WriteFile("s.star", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := say(open(shelltest.Shape{Waves: 4, Faulted: 4}), "source s.star"); !strings.Contains(got, want) {
			t.Errorf("%.90s:\n%s\nwant:\n%s", text, got, want)
		}
	}
}

func TestCtrlCEndsAScript(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("s.star", []byte("while True:\n  print(1)\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := open(shelltest.Shape{}).Execute(ctx, "source s.star", func(Line) { cancel() }); !errors.Is(err, ErrInterrupted) {
		t.Error(err)
	}
}
