package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"gpudbg/internal/dev/libraries"
	"gpudbg/internal/dev/rig"
	"gpudbg/internal/dev/testenv"
)

// benchLibraries crashes one small kernel alone, and in a process that has loaded all of rocBLAS and hipBLASLt for gfx90a.
func benchLibraries(b *bench) error {
	var load []string
	for _, wanted := range [][]string{{"librocblas5", "gfx90a"}, {"librocblas5", ".so."}, {"libhipblaslt1", "gfx90a"}} {
		files, err := libraries.Find(wanted[0], wanted[1])
		if err != nil {
			return err
		}
		for _, file := range files {
			load = append(load, "--load", file)
		}
	}
	for _, level := range []string{"mini", "full"} {
		alone, err := b.crashWith(level, nil)
		if err != nil {
			return err
		}
		laden, err := b.crashWith(level, load)
		if err != nil {
			return err
		}
		times, err := medians(21, command(b.program("gpucore"), "explain", laden), command(b.program("gpucore"), "explain", alone))
		if err != nil {
			return err
		}
		b.atMost(fmt.Sprintf("explain, %s dump with %d library files: over that with none", level, len(load)/2), ratio(times[0], times[1]), 2, versus(times[0], times[1]))
		if info, err := os.Stat(laden); err == nil && level == "mini" {
			b.atMost("that mini dump, in KiB", float64(info.Size())/1024, 1024, "")
		}
	}
	return nil
}

// crashWith returns the dump.
func (b *bench) crashWith(level string, load []string) (string, error) {
	m, err := rig.New("gfx90a", nil)
	if err != nil {
		return "", err
	}
	defer m.Close()
	dir := filepath.Join(b.dir, fmt.Sprint("libraries-", level, len(load)))
	job, err := m.Start(exec.Command(b.program("gpudbg"), slices.Concat([]string{
		"watch", "--level", level, "-o", dir, "--", b.program("gpusim"), "app", "--code", testenv.Fixture("kernels", "gfx90a", "checkpoint.O2.co"),
		"--kernel", "checkpoint", "--arg", "u64:0", "--arg", "i32:2",
	}, load)...))
	if err != nil {
		return "", err
	}
	<-job.Exited()
	dumps, _ := filepath.Glob(filepath.Join(dir, "*.core"))
	if len(dumps) != 1 {
		return "", fmt.Errorf("no dump:\n%s", &job.Output)
	}
	return dumps[0], nil
}
