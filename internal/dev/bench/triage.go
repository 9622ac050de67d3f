package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// benchTriage measures a folder of the corpus's AMD dumps beside a loop of AMD's library over them.
func benchTriage(b *bench) error {
	const few, many = 1000, 10000
	gpucore := b.program("gpucore")
	small, dumps, err := b.job(few)
	if err != nil {
		return err
	}
	large, _, err := b.job(many)
	if err != nil {
		return err
	}
	if err := checkTriaged(gpucore, small, few); err != nil {
		return err
	}
	t, err := medians(3, command(gpucore, "triage", small), command(gpucore, "triage", large))
	if err != nil {
		return err
	}
	// The loop takes long enough for one round to be steady. Its first call fetches the library.
	oracle := b.shared("oracle", "dbgapi-dump")
	if err := command(append([]string{oracle}, dumps[0]...)...)(); err != nil {
		return err
	}
	start := time.Now()
	for _, files := range dumps {
		if err := command(append([]string{oracle}, files...)...)(); err != nil {
			return err
		}
	}
	loop := time.Since(start)
	b.atLeast("triage 1,000 dumps: times faster than a loop of dbgapi", ratio(loop, t[0]), 30, versus(t[0], loop))
	b.atMost("triage 10,000 dumps: times the time of 1,000", ratio(t[1], t[0]), 11, versus(t[1], t[0]))
	peak, err := peakMemory(gpucore, "triage", "--json", large)
	b.atMost("triage 10,000 dumps: resident MiB", float64(peak.resident), 256, "")
	return err
}

// job makes a folder for each rank, with one corpus case's dump and program in it.
// The files are hard links, which triage does not look for: it reads every one.
func (b *bench) job(ranks int) (dir string, dumps [][]string, err error) {
	dir = filepath.Join(b.dir, fmt.Sprint("job-", ranks))
	cases, _ := filepath.Glob(b.shared("corpus", "rocm", "*", "gpucore.zst"))
	if len(cases) == 0 {
		return "", nil, fmt.Errorf("no corpus in %s", b.shared())
	}
	for rank := range ranks {
		source, target := filepath.Dir(cases[rank%len(cases)]), filepath.Join(dir, fmt.Sprint("rank", rank))
		if err := os.MkdirAll(target, 0o700); err != nil {
			return "", nil, err
		}
		packed, _ := filepath.Glob(filepath.Join(source, "*.zst"))
		for _, file := range packed {
			if strings.HasSuffix(file, ".json.zst") {
				continue
			}
			plain, err := b.unpacked(path.Join("rocm", filepath.Base(source), filepath.Base(file)))
			if err == nil {
				err = os.Link(plain, filepath.Join(target, filepath.Base(plain)))
			}
			if err != nil {
				return "", nil, err
			}
		}
		dumps = append(dumps, []string{filepath.Join(target, "gpucore"), filepath.Join(target, "core")})
	}
	return dir, dumps, command("sync")()
}

// checkTriaged makes sure that what is timed is the whole work.
func checkTriaged(gpucore, dir string, dumps int) error {
	output, err := exec.Command(gpucore, "triage", "--json", dir).Output()
	if err != nil {
		return err
	}
	var report struct{ Failures []struct{ Kernel string } }
	if err := json.Unmarshal(output, &report); err != nil {
		return err
	}
	for _, failure := range report.Failures {
		if failure.Kernel != "" {
			dumps--
		}
	}
	if dumps != 0 {
		return fmt.Errorf("%d dumps in %s gave no kernel", dumps, dir)
	}
	return nil
}

// benchLog measures the scan of a training job's log beside grep's for one phrase.
func benchLog(b *bench) error {
	gpucore := b.program("gpucore")
	small, large := filepath.Join(b.dir, "small.log"), filepath.Join(b.dir, "large.log")
	for file, size := range map[string]int{small: 64 << 20, large: 1 << 30} {
		if err := writeLog(file, size); err != nil {
			return err
		}
	}
	// With its output in /dev/null, grep would stop at the first match.
	grep := func() error {
		cmd := exec.Command("grep", "-c", "Memory access fault", large)
		cmd.Env, cmd.Stdout = append(os.Environ(), "LC_ALL=C"), io.Discard
		return cmd.Run()
	}
	t, err := medians(5, command(gpucore, "log", large), grep)
	if err != nil {
		return err
	}
	b.atLeast("log 1 GiB: share of the speed of grep -c", ratio(t[1], t[0]), 1, versus(t[0], t[1]))
	smallPeak, err := peakMemory(gpucore, "log", small)
	if err != nil {
		return err
	}
	largePeak, err := peakMemory(gpucore, "log", large)
	b.atMost("log 1 GiB: times the memory for 64 MiB", float64(largePeak.resident/smallPeak.resident), 1.5, fmt.Sprintf("%.1f MiB", largePeak.resident))
	return err
}

// writeLog writes the chatter of a 512-rank job, in words that come near to a fault's, and a fault in each 64 MiB.
func writeLog(name string, size int) error {
	lines := []string{
		"%3d: [2026-01-02 03:04:05,250] INFO iteration %d/500000 | consumed samples: 1048576 | learning rate: 3.0E-04 | lm loss: 2.31E+00 | grad norm: 0.41\n",
		"%3d: node017:%d:4790 [1] NCCL INFO Channel 03/0 : 17[c1000] -> 18[c6000] via P2P/direct pointer comm 0x55d0c8a0 nRanks 512\n",
		"%3d: GPU memory allocated: %d MiB | max reserved: 61203 MiB | data access: 3 ms | process rss 9 GiB\n",
		"%3d: /opt/venv/lib/python3.12/site-packages/torch/utils/checkpoint.py:%d: UserWarning: the default will change, and then this is an error\n",
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	w := bufio.NewWriter(file)
	for i, written, faults := 0, 0, 0; written < size; i++ {
		n, _ := fmt.Fprintf(w, lines[i%len(lines)], i%512, i) // Flush reports an error
		if written += n; written > faults<<26+1<<25 {
			faults++
			fmt.Fprintf(w, "%3d: Memory access fault by GPU node-2 (Agent handle: 0x501def90) on address 0x7f5e50c00000. Reason: Unknown.\n", i%512)
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return file.Sync()
}
