package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// pausedScript has 60 threads. Its main one runs all the time, and on each line of input prints the longest that it stood still since the last.
const pausedScript = `
import os, queue, sys, threading, time
for _ in range(59):
    threading.Thread(target=queue.Queue().get, daemon=True).start()
os.set_blocking(0, False)
print(0, flush=True)
longest, last = 0, time.perf_counter()
while True:
    now = time.perf_counter()
    longest, last = max(longest, now - last), now
    if sys.stdin.buffer.raw.read(1):
        print(int(longest * 1e9), flush=True)
        longest, last = 0, time.perf_counter()
`

// benchStacks measures how long reading a process's stacks stops it, as the process itself sees that.
func benchStacks(b *bench) error {
	job := exec.Command("python3", "-c", pausedScript)
	ask, _ := job.StdinPipe()
	out, _ := job.StdoutPipe()
	if err := job.Start(); err != nil {
		return err
	}
	defer func() { _, _ = job.Process.Kill(), job.Wait() }()
	answers, pid := bufio.NewReader(out), strconv.Itoa(job.Process.Pid)
	longestPause := func() time.Duration {
		fmt.Fprintln(ask)
		line, _ := answers.ReadString('\n')
		nanoseconds, _ := strconv.Atoi(strings.TrimSpace(line))
		return time.Duration(nanoseconds)
	}
	if _, err := answers.ReadString('\n'); err != nil {
		return err
	}
	dumps := filepath.Join(b.dir, "stacks")
	// The least of several rounds leaves out the pauses that the scheduler adds.
	pauses := []time.Duration{time.Hour, time.Hour}
	for range 7 {
		for i, read := range []task{command(b.program("gpudbg"), "snapshot", "--job", "-o", dumps, pid), command("py-spy", "dump", "--native", "--pid", pid)} {
			longestPause()
			if err := read(); err != nil {
				return err
			}
			pauses[i] = min(pauses[i], longestPause())
		}
	}
	b.atMost("60 threads: longest pause, over py-spy dump --native's", ratio(pauses[0], pauses[1]), 1, versus(pauses[0], pauses[1]))
	return os.RemoveAll(dumps)
}
