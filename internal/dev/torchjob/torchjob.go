// Package torchjob runs fixtures/job under a real torchrun, for tests and benchmarks.
package torchjob

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"gpudbg/internal/dev/testenv"
)

// Job is one that has reached the step in which it goes wrong.
type Job struct {
	Dir string
	// Ranks are the ids of the ranks' processes.
	Ranks    []int
	launcher *exec.Cmd
	// living is how many ranks are left by then.
	living int
}

// Start runs the job in an empty folder. how is one of the ways that train.py knows.
func Start(dir, how string, ranks int) (*Job, error) {
	// torchrun would end the job as soon as it saw a rank die.
	cmd := exec.Command(testenv.PyTorchProgram("torchrun"), "--standalone", "--local-addr", "127.0.0.1", "--monitor-interval", "3600",
		"--nproc-per-node", strconv.Itoa(ranks), testenv.Fixture("job", "train.py"), how, dir)
	cmd.Env = append(cmd.Environ(), "TORCH_FR_BUFFER_SIZE=2000", "PYTHONDONTWRITEBYTECODE=1", "GLOO_SOCKET_IFNAME=lo")
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j := &Job{Dir: dir, launcher: cmd, living: ranks}
	if how == "killed" {
		j.living--
	}
	err := await(filepath.Join(dir, "ready_*"), ranks)
	for rank := range ranks {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint("ready_", rank)))
		if pid, err := strconv.Atoi(string(text)); err == nil {
			j.Ranks = append(j.Ranks, pid)
		}
	}
	if err != nil {
		j.Stop()
		return nil, err
	}
	return j, nil
}

func await(pattern string, count int) error {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if found, _ := filepath.Glob(pattern); len(found) == count {
			return nil
		}
	}
	return fmt.Errorf("gave up waiting for %d of %s", count, pattern)
}

// PID returns torchrun's.
func (j *Job) PID() int { return j.launcher.Process.Pid }

// FlightRecords has the ranks write theirs, and returns the folder.
func (j *Job) FlightRecords() (string, error) {
	dir := filepath.Join(j.Dir, "flight")
	if err := os.WriteFile(filepath.Join(j.Dir, "dump"), nil, 0o600); err != nil {
		return "", err
	}
	return dir, await(filepath.Join(dir, "trace_*"), j.living)
}

// Lives reports whether the ranks are still there.
func (j *Job) Lives() bool {
	alive := 0
	for _, pid := range j.Ranks {
		if _, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); err == nil {
			alive++
		}
	}
	return alive == j.living
}

// Stop ends the ranks, whose ids stay theirs while torchrun has not reaped them, and then torchrun.
func (j *Job) Stop() {
	for _, pid := range append(j.Ranks, j.PID()) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
	}
	_ = j.launcher.Wait() // It was killed.
}
