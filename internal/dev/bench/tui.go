package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
)

// benchTUI measures the TUI in a 200×50 terminal: its first frame beside
// explain, and a key on 77,824 waves beside the same key on about 50.
func benchTUI(b *bench) error {
	gpucore := b.program("gpucore")
	large, err := b.unpacked("scale/mi300x-x8/core.zst")
	if err != nil {
		return err
	}
	// This one has 51 waves, on the same GPU.
	small, err := b.unpacked("matrix/gfx942/core.zst")
	if err != nil {
		return err
	}

	// The terminal is closed outside the time that is measured.
	var open []*terminalRun
	times, err := medians(9, func() error {
		t, err := startTUI(gpucore, large)
		open = append(open, t)
		return err
	}, func() error {
		for _, t := range open {
			defer t.close()
		}
		open = nil
		return nil
	}, command(gpucore, "explain", large))
	if err != nil {
		return err
	}
	b.atMost("tui mi300x-x8: first full frame, times explain", ratio(times[0], times[2]), 2, versus(times[0], times[2]))

	// Each key must do the same on both dumps. A move in the tree that lands on a wave loads
	// every pane, as "next wave" does, so the tree's own cases start from a closed workgroup.
	for _, c := range []struct{ name, first, keys string }{
		{"next wave", "1", "]"},
		{"next lane", "1", ".....,,,,,"},
		{"up and down the tree", "1hh", "kkjj"},
		{"fold a dispatch", "1hhh", "hl"},
		{"across the map", "2", "lllllhhhhh"},
	} {
		var costs [2]time.Duration
		for i, dump := range []string{large, small} {
			if costs[i], err = keyCost(gpucore, dump, c.first, c.keys); err != nil {
				return err
			}
		}
		b.atMost("tui "+c.name+": CPU a key, mi300x-x8 over gfx942", ratio(costs[0], costs[1]), 2, versus(costs[0], costs[1]))
	}
	return nil
}

// terminalRun is a program on a pseudo-terminal.
type terminalRun struct {
	cmd    *exec.Cmd
	pty    *os.File
	output chan string
}

// startTUI returns when the verdict, the tree, the map, the registers and the stack have been drawn.
func startTUI(gpucore, dump string) (*terminalRun, error) {
	t := &terminalRun{cmd: exec.Command(gpucore, "tui", dump), output: make(chan string, 1024)}
	t.cmd.Env = append(os.Environ(), "TERM=xterm-256color", "GPUDBG_THEME=dark", "GPUDBG_HISTORY=")
	var err error
	if t.pty, err = pty.StartWithSize(t.cmd, &pty.Winsize{Cols: 200, Rows: 50}); err != nil {
		return nil, err
	}
	go func() {
		defer close(t.output)
		for buffer := make([]byte, 64<<10); ; {
			n, err := t.pty.Read(buffer)
			if err != nil {
				return
			}
			t.output <- string(buffer[:n])
		}
	}()
	var seen strings.Builder
	for wanted := []string{"Registers", "GPU", "faulted", "active", "#0"}; len(wanted) > 0; {
		if strings.Contains(ansi.Strip(seen.String()), wanted[0]) {
			wanted = wanted[1:]
			continue
		}
		chunk, ok := t.read(time.Minute)
		if !ok {
			t.close()
			return nil, fmt.Errorf("the TUI never showed %q", wanted[0])
		}
		seen.WriteString(chunk)
	}
	return t, nil
}

func (t *terminalRun) read(patience time.Duration) (string, bool) {
	select {
	case chunk, ok := <-t.output:
		return chunk, ok
	case <-time.After(patience):
		return "", false
	}
}

// press types a key, and waits until the screen has stopped changing.
func (t *terminalRun) press(key string) error {
	if _, err := t.pty.WriteString(key); err != nil {
		return err
	}
	for patience, more := 200*time.Millisecond, true; more; patience = 20 * time.Millisecond {
		_, more = t.read(patience)
	}
	return nil
}

func (t *terminalRun) close() {
	_ = t.cmd.Process.Kill() // It may have ended already.
	_ = t.cmd.Wait()
	t.pty.Close()
}

// cpu returns the time that the program has used so far.
func (t *terminalRun) cpu() (time.Duration, error) {
	const tick, userField = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", t.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, err1 := strconv.Atoi(fields[userField])
	system, err2 := strconv.Atoi(fields[userField+1])
	return time.Duration(user+system) * tick, errors.Join(err1, err2)
}

// keyCost returns the CPU time of a key, with all the loading and drawing that it causes.
func keyCost(gpucore, dump, first, keys string) (time.Duration, error) {
	const presses = 100
	t, err := startTUI(gpucore, dump)
	if err != nil {
		return 0, err
	}
	defer t.close()
	if err := t.press(first); err != nil {
		return 0, err
	}
	before, err := t.cpu()
	for i := 0; i < presses && err == nil; i++ {
		err = t.press(keys[i%len(keys):][:1])
	}
	after, err2 := t.cpu()
	return (after - before) / presses, errors.Join(err, err2)
}
