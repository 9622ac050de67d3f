// Package selftest runs the steps with which real hardware gets to vouch for gpudbg, on a
// program of the user's, and reports on them. The steps are each vendor's own.
package selftest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/coredump"
	"gpudbg/internal/base/cli"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/wave"
)

// Options adjusts a self-test.
type Options struct {
	// Dump, if set, is where the dump is kept.
	Dump string
	// Timeout bounds each wait for the program.
	Timeout time.Duration
}

// Step tries one thing, and says what it saw.
type Step struct {
	Name string
	Run  func() (detail string, err error)
}

// Run makes the checks, and skips those after one that fails.
func (r *Report) Run(steps []Step) {
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only for a bad pointer.
	r.Describe("gpudbg %s on Linux %s, %s", cli.Version(), unix.ByteSliceToString(system.Release[:]), unix.ByteSliceToString(system.Machine[:]))
	for _, step := range steps {
		check := Check{Name: step.Name, Skipped: !r.Passed()}
		if !check.Skipped {
			check.Detail, check.Err = step.Run()
		}
		r.Checks = append(r.Checks, check)
	}
}

// Describe adds a line about the machine.
func (r *Report) Describe(format string, args ...any) {
	r.Machine = append(r.Machine, fmt.Sprintf(format, args...))
}

// EndedEarly is the error for a program that ended before it did what a step waits for.
func EndedEarly(status unix.WaitStatus, what string) error {
	return fmt.Errorf("the program ended with status %d and did not %s: choose one that itself keeps a GPU busy for some seconds", tracer.ExitCode(status), what)
}

// AwaitEnd is the step that wants the program to end well. The status is read once ended is closed.
func AwaitEnd(ctx context.Context, ended <-chan struct{}, status *unix.WaitStatus, timeout time.Duration) (string, error) {
	select {
	case <-ended:
		if code := tracer.ExitCode(*status); code != 0 {
			return "", fmt.Errorf("it ended with status %d", code)
		}
		return "it ended with status 0", nil
	case <-time.After(timeout):
		return "", fmt.Errorf("it did not end within %v, and was killed", timeout)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// WriteAndReread checks that a dump has the waves that it was made from. It is kept only if it is given a path.
func WriteAndReread(plan *shrink.Plan, from *wave.Snapshot, path string) error {
	if path == "" {
		dir, err := os.MkdirTemp("", "gpudbg-selftest-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		path = filepath.Join(dir, "selftest.core")
	}
	if err := plan.WriteFile(path, safefile.WriteOptions{}, nil); err != nil {
		return err
	}
	dump, err := coredump.Open([]string{path}, coredump.Options{Alone: true})
	if err != nil {
		return err
	}
	defer dump.Close()
	if !slices.EqualFunc(dump.Snapshot.Waves, from.Waves, func(a, b *wave.Wave) bool { return a.PC == b.PC && a.Exec == b.Exec }) {
		return fmt.Errorf("the dump's %d waves are not the process's %d", len(dump.Snapshot.Waves), len(from.Waves))
	}
	return nil
}
