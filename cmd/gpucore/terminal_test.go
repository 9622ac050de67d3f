package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/tmux"
)

// user is someone at a real terminal.
type user struct {
	*tmux.Terminal
	t       *testing.T
	pidFile string
}

// sitDown runs a gpucore command on a corpus dump. When it ends, the terminal says
// with what status, and whether its modes are as they were.
func sitDown(t *testing.T, width, height int, env, command, dump string) user {
	t.Helper()
	t.Parallel()
	testenv.Tool(t, "tmux")
	files, pidFile := testenv.DumpFiles(testenv.Corpus(t, dump)), filepath.Join(t.TempDir(), "pid")
	terminal, err := tmux.Start(width, height, fmt.Sprintf(
		`trap : INT; before=$(stty -g); %s sh -c 'echo $$ >"$0"; exec "$@"' '%s' '%s' %s '%s'; status=$?
		[ "$before" = "$(stty -g)" ] && modes=restored; echo "status $status, modes $modes"; exec cat`,
		env, pidFile, testenv.Program(t, "gpucore"), command, strings.Join(files, "' '")))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(terminal.Close)
	return user{terminal, t, pidFile}
}

func (u user) do(args ...string) string {
	u.t.Helper()
	output, err := u.Do(args...)
	if err != nil {
		u.t.Fatal(err)
	}
	return output
}

func (u user) press(keys ...string) { u.t.Helper(); u.do(append([]string{"send-keys"}, keys...)...) }

func (u user) see(parts ...string) string {
	u.t.Helper()
	screen, err := u.WaitFor(parts...)
	if err != nil {
		u.t.Fatal(err)
	}
	return screen
}

// clickOn clicks the first character of some text on the screen.
func (u user) clickOn(text string) {
	u.t.Helper()
	before, _, _ := strings.Cut(u.see(text), text)
	row, column := strings.Count(before, "\n")+1, len([]rune(before[strings.LastIndex(before, "\n")+1:]))+1
	u.press("-l", fmt.Sprintf("\x1b[<0;%d;%dM\x1b[<0;%[1]d;%[2]dm", column, row))
}

func (u user) signal(signal syscall.Signal) {
	u.t.Helper()
	text, _ := os.ReadFile(u.pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err == nil {
		err = syscall.Kill(pid, signal)
	}
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u user) seeExit(status int) {
	u.t.Helper()
	u.see(fmt.Sprintf("status %d, modes restored", status))
	if state := u.do("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"); state != "001\n" {
		u.t.Errorf("the alternate screen, mouse and cursor are left as %s", state)
	}
}

func TestTUIOnASmallTerminal(t *testing.T) {
	u := sitDown(t, 80, 24, "", "tui", "rocm/oob_store-gfx942")
	u.see("MEMORY VIOLATION", "lanes 5, 17-18, 40", "wave 1 (5,0,0)/2  lane 5", "!!  8    dst[slot] = value;", "✗ 5")
	u.press(">")
	u.see("lane 17", "✗ 18")
	u.clickOn("4 Code")
	u.see("!! +140 global_store_dword v[0:1], v2, off")
	u.press("e")
	u.see("Verdict", "Confidence")
	u.press("q", ":", "p threadI", "Tab")
	u.see("p threadIdx ")
	u.press(".x", "Enter")
	u.see("$1 = 145")
	u.press("C-c")
	u.see("Nothing is running")
	u.do("resize-window", "-x", "200", "-y", "50")
	u.see("n = 2048", "dst[slot] = value;", "s_endpgm", "1 faulted", "x/fw out")
	u.do("resize-window", "-x", "30", "-y", "8")
	u.see("This needs")
	u.press("q")
	u.seeExit(0)
}

func TestTUIOnALargeTerminal(t *testing.T) {
	u := sitDown(t, 200, 50, "", "tui", "rocm/trap_callee_O0-gfx942")
	u.see("ABORT", "1 Waves", "2 Map", "3 Source", "4 Code", "5 Registers", "6 Stack", "7 Variables", "8 Memory", "__builtin_trap")
	u.clickOn("#2")
	u.see("frame 2")
	u.press("d")
	u.see("frame 1")
	u.press("?")
	u.see("Everywhere")
	u.signal(syscall.SIGTERM)
	u.seeExit(1)
}

func TestTUIOnNVIDIA(t *testing.T) {
	u := sitDown(t, 120, 40, "", "tui", "cuda/trap_callee")
	u.see("1 Warps", "sm_90", "block (", "R0")
	u.press(":", "quit 3", "Enter")
	u.seeExit(3)
}

func TestTUIWithoutColour(t *testing.T) {
	u := sitDown(t, 200, 50, "NO_COLOR=1", "tui", "rocm/busy_grid-gfx942")
	u.see("✗ 2 faulted", "238 running", "!!", "=>", "┏ 1 Waves")
	for _, sequence := range strings.Split(u.do("capture-pane", "-p", "-e"), "\x1b[")[1:] {
		codes, _, _ := strings.Cut(sequence, "m")
		for code := range strings.SplitSeq(codes, ";") {
			if n, _ := strconv.Atoi(code); n >= 30 && n != 39 && n != 49 {
				t.Fatalf("the screen has colour %s", codes)
			}
		}
	}
	u.signal(syscall.SIGHUP)
	u.seeExit(1)
}

func TestTUIFollowsTheBackground(t *testing.T) {
	u := sitDown(t, 80, 24, "tmux set -p window-style bg=#ffffff; COLORTERM=truecolor TMUX= TERM=xterm-256color", "tui", "rocm/null_arg-gfx942")
	const lightBar = "48;2;231;234;240"
	if _, err := u.WaitUntil(func(string) bool { return strings.Contains(u.do("capture-pane", "-p", "-e"), lightBar) }); err != nil {
		t.Fatal(err)
	}
}

func TestPrompt(t *testing.T) {
	u := sitDown(t, 100, 60, "", "inspect", "rocm/busy_grid-gfx942")
	u.see("Memory fault in relax", "[Wave 81 (4,3,2)/0", "(gpucore)")
	u.press("info dispa", "Tab", "Enter")
	u.see("(gpucore) info dispatches", "tick\n(gpucore)")
	u.press("half a line")
	u.see("half a line")
	u.press("C-c")
	u.see("half a line^C\n(gpucore)")
	u.press("disassemble rel", "Tab")
	u.see("disassemble relax")
	u.press("C-u", "list 1,2", "Enter")
	u.see(" 2  #include")
	u.press("Enter")
	u.see(" 12  ")
	u.press("Up", "Up")
	if _, err := u.WaitUntil(func(screen string) bool {
		return strings.HasSuffix(strings.TrimSpace(screen), "(gpucore) info dispatches")
	}); err != nil {
		t.Fatal(err)
	}
	u.press("C-u", "wave apply all lane apply all disassemble $pc", "Enter")
	u.see("v_")
	u.press("C-c")
	u.see("error: interrupted\n(gpucore)")
	u.press("C-d")
	u.seeExit(0)
}

func TestPromptRestoresTheTerminalWhenEnded(t *testing.T) {
	u := sitDown(t, 100, 60, "", "inspect -q", "rocm/null_arg-gfx942")
	u.see("(gpucore)")
	u.signal(syscall.SIGTERM)
	u.seeExit(1)
}
