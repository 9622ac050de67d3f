package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpudbg/internal/dev/testenv"
)

// bench is what the suites share.
type bench struct {
	// dir is scratch space, removed at the end.
	dir         string
	met, missed int
}

// program returns one of our commands, as it would be installed.
func (b *bench) program(name string) string { return filepath.Join(b.dir, "bin", name) }

// shared returns a path in the folder of the corpus and the oracle.
func (*bench) shared(elem ...string) string {
	return filepath.Join(append([]string{testenv.SharedDir()}, elem...)...)
}

// unpacked returns the plain form of a corpus file, such as "scale/one-wave/core.zst".
func (b *bench) unpacked(name string) (string, error) {
	target := filepath.Join(b.dir, strings.TrimSuffix(name, ".zst"))
	if _, err := os.Stat(target); err == nil {
		return target, nil
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return "", err
	}
	if err := testenv.UnpackTo(b.shared("corpus", name), target); err != nil {
		return "", err
	}
	// Writing back in the background would disturb the first measurements.
	return target, command("sync", target)()
}

// task is one thing to time.
type task func() error

// command is the task of running a program with its output thrown away.
func command(argv ...string) task {
	return func() error {
		var stderr bytes.Buffer
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stderr = &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
		}
		return nil
	}
}

// medians times the tasks in turn, so that all see the same machine, after one
// round that warms the caches.
func medians(rounds int, tasks ...task) ([]time.Duration, error) {
	times := make([][]time.Duration, len(tasks))
	for round := range rounds + 1 {
		for i, run := range tasks {
			start := time.Now()
			if err := run(); err != nil {
				return nil, err
			}
			if round > 0 {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	result := make([]time.Duration, len(tasks))
	for i := range times {
		slices.Sort(times[i])
		result[i] = times[i][rounds/2]
	}
	return result, nil
}

// mebibytes is an amount of memory.
type mebibytes float64

// usage is the most memory that a process held, and how much it wrote.
type usage struct{ resident, anonymous, written mebibytes }

// peakMemory runs a program and samples its memory every millisecond. The
// kernel's own peak is no use: it counts the parent's pages before the exec.
func peakMemory(argv ...string) (usage, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	if err := cmd.Start(); err != nil {
		return usage{}, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for peak := (usage{}); ; {
		now := memoryOf(cmd.Process.Pid)
		peak = usage{max(peak.resident, now.resident), max(peak.anonymous, now.anonymous), max(peak.written, now.written)}
		select {
		case err := <-done:
			return peak, err
		case <-time.After(time.Millisecond):
		}
	}
}

// memoryOf returns a running process's peak resident and present anonymous memory.
func memoryOf(pid int) usage {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	traffic, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	field := func(name string) mebibytes {
		_, rest, _ := strings.Cut(string(status)+string(traffic), name+":")
		var kibibytes int
		_, _ = fmt.Sscan(rest, &kibibytes)
		return mebibytes(kibibytes) / 1024
	}
	return usage{field("VmHWM"), field("RssAnon"), field("wchar") / 1024}
}

// atLeast prints a figure that should reach its target.
func (b *bench) atLeast(what string, figure, target float64, detail string) {
	b.judge(what, figure, fmt.Sprintf(">= %g", target), figure >= target, detail)
}

// atMost prints a figure that should stay within its target.
func (b *bench) atMost(what string, figure, target float64, detail string) {
	b.judge(what, figure, fmt.Sprintf("<= %g", target), figure <= target, detail)
}

// show prints a figure that has no target.
func (*bench) show(what string, figure float64, detail string) {
	fmt.Printf("%-62s %8.2f %-16s %s\n", what, figure, "", detail)
}

func (b *bench) judge(what string, figure float64, target string, met bool, detail string) {
	if met {
		b.met++
		target += " met"
	} else {
		b.missed++
		target += " MISSED"
	}
	fmt.Printf("%-62s %8.2f %-16s %s\n", what, figure, target, detail)
}

// ratio returns a / b.
func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

// versus describes our time beside a peer's.
func versus(ours, peer time.Duration) string {
	return fmt.Sprintf("%.1f ms against %.1f ms", ours.Seconds()*1000, peer.Seconds()*1000)
}
