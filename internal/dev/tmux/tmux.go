// Package tmux runs a program in a real terminal, types into it and reads its
// screen, for tests and for the manual's picture. Each terminal is a server of its own.
package tmux

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// patience is long because a loaded machine must not fail a test.
const patience = time.Minute

// Terminal is a running tmux server with one window.
type Terminal struct{ dir string }

// Start runs a command line with sh in a new terminal. Close it afterwards.
func Start(width, height int, commandLine string) (*Terminal, error) {
	dir, err := os.MkdirTemp("", "tmux")
	if err != nil {
		return nil, err
	}
	t := &Terminal{dir}
	_, err = t.Do("-f", os.DevNull, "start-server", ";", "set", "-g", "status", "off", ";", "set", "-g", "escape-time", "0", ";",
		"set", "-g", "default-terminal", "tmux-256color", ";",
		"new-session", "-d", "-x", strconv.Itoa(width), "-y", strconv.Itoa(height), "-e", "GPUDBG_HISTORY="+filepath.Join(dir, "history"),
		"sh", "-c", commandLine)
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close ends the server and what runs in it.
func (t *Terminal) Close() {
	_, _ = t.Do("kill-server") // It has gone already if its program ended.
	os.RemoveAll(t.dir)
}

// Do runs a tmux command, such as send-keys, and returns what it prints.
func (t *Terminal) Do(args ...string) (string, error) {
	output, err := exec.Command("tmux", append([]string{"-u", "-S", filepath.Join(t.dir, "socket")}, args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("tmux %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), nil
}

// WaitUntil returns the screen's text as soon as it passes the test.
func (t *Terminal) WaitUntil(ready func(screen string) bool) (string, error) {
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		screen, err := t.Do("capture-pane", "-p")
		if err != nil || ready(screen) {
			return screen, err
		}
		if time.Since(start) > patience {
			return screen, fmt.Errorf("the screen stayed as this:\n%s", screen)
		}
	}
}

// WaitFor returns the screen's text as soon as it holds all the parts.
func (t *Terminal) WaitFor(parts ...string) (string, error) {
	screen, err := t.WaitUntil(func(screen string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(screen, part) })
	})
	if err != nil {
		err = fmt.Errorf("waiting for %q: %w", parts, err)
	}
	return screen, err
}
