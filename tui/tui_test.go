package tui_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"

	"gpudbg/internal/dev/shelltest"
	"gpudbg/tui"
)

func TestRunOnATerminalOfTheCallers(t *testing.T) {
	t.Setenv("TERM", "xterm-256color")
	t.Setenv("GPUDBG_HISTORY", "")
	user, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer user.Close()
	defer terminal.Close()
	if err := pty.Setsize(terminal, &pty.Winsize{Cols: 100, Rows: 30}); err != nil {
		t.Fatal(err)
	}
	go func() {
		for seen, buffer := "", make([]byte, 4096); !strings.Contains(ansi.Strip(seen), "1234567"); {
			n, err := user.Read(buffer)
			if seen += string(buffer[:n]); err != nil {
				return
			}
		}
		_, _ = user.WriteString("quit\r")
		_, _ = io.Copy(io.Discard, user)
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	options := tui.Options{Input: terminal, Output: terminal, Commands: []string{"print 1234560 + $s0"}}
	if err := tui.Run(ctx, shelltest.Shape{Waves: 8, Faulted: 7}.Table().Snapshot(), options); err != nil {
		t.Errorf("the value of the blamed wave's register never showed, or quit did not work: %v", err)
	}
}
