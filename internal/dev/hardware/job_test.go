package hardware

import (
	"bufio"
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	bin      = flag.String("bin", "", "the `folder` of gpudbg and gpucore; without it all is skipped")
	programs = flag.String("programs", "", "the `folder` fixtures/cuda/jobs")
	corpus   = flag.String("corpus", "", "a `folder` of more jobs")
	keep     = flag.String("keep", "", "copy each job's output and dumps into this `folder`")
	patience = flag.Duration("patience", 5*time.Minute, "how long a job may take")
)

// workspace returns a copy of a job's folder.
func workspace(t testing.TB, folder string) string {
	t.Helper()
	if *bin == "" {
		t.Skip("needs an NVIDIA GPU, which CI lacks: run `make test-nvidia` where there is one")
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// job is a command whose output is read as it comes.
type job struct {
	testing.TB
	cmd   *exec.Cmd
	input io.WriteCloser
	lines *bufio.Scanner
	seen  strings.Builder
}

func start(t testing.TB, dir string, argv ...string) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	t.Cleanup(cancel)
	j := &job{TB: t, cmd: exec.CommandContext(ctx, "env", append([]string{"PATH=" + *bin + ":" + os.Getenv("PATH")}, argv...)...)}
	j.cmd.Dir, j.cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	j.cmd.Cancel = func() error { return syscall.Kill(-j.cmd.Process.Pid, syscall.SIGKILL) }
	output, _ := j.cmd.StdoutPipe()
	j.input, _ = j.cmd.StdinPipe()
	j.cmd.Stderr, j.lines = j.cmd.Stdout, bufio.NewScanner(output)
	j.lines.Buffer(nil, 16<<20)
	if err := j.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return j
}

// await returns the groups of the next line that matches.
func (j *job) await(pattern string) []string {
	j.Helper()
	for j.lines.Scan() {
		j.seen.WriteString(j.lines.Text() + "\n")
		if groups := regexp.MustCompile(pattern).FindStringSubmatch(j.lines.Text()); groups != nil {
			return groups
		}
	}
	j.Fatalf("no %q in:\n%s", pattern, &j.seen)
	return nil
}

func (j *job) finish() (output string, status int) {
	_ = j.input.Close()
	for j.lines.Scan() {
		j.seen.WriteString(j.lines.Text() + "\n")
	}
	_ = j.cmd.Wait()
	if status := j.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return j.seen.String(), -int(status.Signal())
	}
	return j.seen.String(), j.cmd.ProcessState.ExitCode()
}

func run(t testing.TB, dir string, argv ...string) string {
	t.Helper()
	output, status := start(t, dir, argv...).finish()
	if status != 0 {
		t.Fatalf("%q ended with %d:\n%s", argv, status, output)
	}
	return output
}

func compile(t testing.TB, name string) string {
	t.Helper()
	dir := workspace(t, filepath.Join(*programs, name))
	run(t, dir, "nvcc", "-arch=native", "-O3", "-lineinfo", "-g", name+".cu", "-o", "app")
	return dir
}

func match(t testing.TB, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no %q in:\n%s", pattern, text)
	}
}

func keepResults(t testing.TB, dir, output string) {
	if to := filepath.Join(*keep, filepath.Base(t.Name())); *keep != "" {
		_ = os.MkdirAll(to, 0o700)
		_ = os.CopyFS(to, os.DirFS(filepath.Join(dir, "d")))
		_ = os.WriteFile(filepath.Join(to, "output.txt"), []byte(output), 0o600)
	}
}
