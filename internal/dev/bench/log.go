package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gpudbg/internal/dev/testenv"
)

// benchLog measures the scan of a training job's log beside grep's for one phrase.
func benchLog(b *bench) error {
	gpucore := b.program("gpucore")
	fault := []string{"Memory access fault by GPU node-2 (Agent handle: 0x501def90) on address 0x7f5e50c00000. Reason: Unknown."}
	every, err := samples()
	if err != nil {
		return err
	}
	small, large := filepath.Join(b.dir, "small.log"), filepath.Join(b.dir, "large.log")
	if err := writeLog(small, 64<<20, fault); err != nil {
		return err
	}
	// With its output in /dev/null, grep would stop at the first match.
	grep := func() error {
		cmd := exec.Command("grep", "-c", "Memory access fault", large)
		cmd.Env, cmd.Stdout = append(os.Environ(), "LC_ALL=C"), io.Discard
		return cmd.Run()
	}
	for _, messages := range [][]string{append(every, fault...), slices.Repeat(fault, 16)} {
		if err := writeLog(large, 1<<30, messages); err != nil {
			return err
		}
		t, err := medians(7, says("confidence", gpucore, "log", large), grep)
		if err != nil {
			return err
		}
		b.atLeast(fmt.Sprintf("log 1 GiB with %d messages: share of the speed of grep -c", len(messages)), ratio(t[1], t[0]), 1, versus(t[0], t[1]))
	}
	smallPeak, err := peakMemory(gpucore, "log", small)
	if err != nil {
		return err
	}
	largePeak, err := peakMemory(gpucore, "log", large)
	b.atMost("log 1 GiB: times the memory for 64 MiB", float64(largePeak.resident/smallPeak.resident), 1.5, fmt.Sprintf("%.1f MiB", largePeak.resident))
	return err
}

// writeLog writes the chatter of a 512-rank job, in words that come near to a fault's, with the messages spread over it.
func writeLog(name string, size int, messages []string) error {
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
	for i, written, said := 0, 0, 0; written < size; i++ {
		n, _ := fmt.Fprintf(w, lines[i%len(lines)], i%512, i) // Flush reports an error
		if written += n; said < len(messages) && written > size/len(messages)*said+1<<20 {
			for line := range strings.SplitSeq(messages[said], "\n") {
				fmt.Fprintf(w, "%3d: %s\n", i%512, line)
			}
			said++
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return file.Sync()
}

// samples returns the text of every producer's samples.
func samples() (texts []string, err error) {
	files, err := filepath.Glob(filepath.Join(testenv.Root(), "internal", "job", "producer", "testdata", "*.txt"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for sample := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
			text, _, _ := strings.Cut(sample, "\n=> ")
			texts = append(texts, text)
		}
	}
	return texts, err
}
