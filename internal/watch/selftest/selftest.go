// Package selftest runs the steps with which real hardware gets to vouch for gpudbg, on a
// program of the user's, and reports on them. The steps are each vendor's own.
package selftest

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/cli"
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
