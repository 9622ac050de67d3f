package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testflight"
)

const lateRank = 77

// benchFlight measures flight records beside PyTorch's own analyser.
func benchFlight(b *bench) error {
	gpucore := b.program("gpucore")
	small, err := b.flightRecords(1024)
	if err != nil {
		return err
	}
	large, err := b.flightRecords(10240)
	if err != nil {
		return err
	}
	t, err := medians(3, says(fmt.Sprintf("Rank %d never arrived", lateRank), gpucore, "triage", small), says(fmt.Sprintf("Rank %d never arrived", lateRank), gpucore, "triage", large))
	if err != nil {
		return err
	}
	b.atMost("flight records of 10,240 ranks: times the time of 1,024", ratio(t[1], t[0]), 11, versus(t[1], t[0]))
	peak, err := peakMemory(gpucore, "triage", "--json", large)
	if err != nil {
		return err
	}
	b.atMost("flight records of 10,240 ranks: resident MiB", float64(peak.resident), 1024, "")
	// It takes minutes, so one round is steady.
	start := time.Now()
	if err := says(fmt.Sprintf("missing ranks: {%d}", lateRank), testenv.PyTorchProgram("torchfrtrace"), small)(); err != nil {
		return err
	}
	peer := time.Since(start)
	b.atLeast("flight records of 1,024 ranks: times faster than torchfrtrace", ratio(peer, t[0]), 20, versus(t[0], peer))
	return nil
}

// says is the task of running a program that must give the right answer.
func says(answer string, argv ...string) task {
	return func() error {
		output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		if err == nil && !bytes.Contains(output, []byte(answer)) {
			err = fmt.Errorf("%s does not say %q:\n%.1000s", argv[0], answer, output)
		}
		return err
	}
}

// flightRecords makes a job's files, of 2,000 entries each. The ranks of a tensor-parallel
// group have the same, so those are hard links, which neither program looks for.
func (b *bench) flightRecords(ranks int) (string, error) {
	dir := filepath.Join(b.dir, fmt.Sprint("flight-", ranks))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	name := func(rank int) string { return filepath.Join(dir, fmt.Sprint("trace_", rank)) }
	for rank := range ranks {
		var err error
		if first := rank / testflight.Together * testflight.Together; rank == first || rank == lateRank {
			err = os.WriteFile(name(rank), testflight.Stalled(rank, ranks, lateRank, 2000), 0o600)
		} else {
			err = os.Link(name(first), name(rank))
		}
		if err != nil {
			return "", err
		}
	}
	return dir, command("sync")()
}
