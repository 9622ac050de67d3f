package main

import (
	"fmt"
	"os"
	"path/filepath"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/torchjob"
)

// benchJob measures the snapshot of a hung job on gloo, with its verdict, beside a loop of py-spy over its ranks.
func benchJob(b *bench) error {
	dir := filepath.Join(b.dir, "torchrun")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	job, err := torchjob.Start(dir, "loader", 8)
	if err != nil {
		return err
	}
	defer job.Stop()
	round := 0
	ours := func() error {
		round++
		return says("rank 2 is in queue.get", b.program("gpudbg"), "snapshot", "--job", "-o", filepath.Join(dir, fmt.Sprint("look", round)), fmt.Sprint(job.PID()))()
	}
	peer := func() error {
		for _, pid := range job.Ranks {
			if err := says("train.py", testenv.PyTorchProgram("py-spy"), "dump", "--native", "--pid", fmt.Sprint(pid))(); err != nil {
				return err
			}
		}
		return nil
	}
	t, err := medians(3, ours, peer)
	if err == nil {
		b.atLeast("snapshot --job, 8 ranks: times faster than a loop of py-spy", ratio(t[1], t[0]), 2, versus(t[0], t[1]))
	}
	return err
}
