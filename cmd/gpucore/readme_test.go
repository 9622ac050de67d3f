package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

func TestReadmeShowsRealOutput(t *testing.T) {
	readme := string(testenv.ReadFile(t, filepath.Join(testenv.Root(), "README.md")))
	_, sample, _ := strings.Cut(readme, "```console\n$ gpucore ")
	args, rest, _ := strings.Cut(sample, "\n")
	want, _, cut := strings.Cut(rest, "…")

	cmd := exec.Command(testenv.Program(t, "gpucore"), strings.Fields(args)...)
	cmd.Dir = testenv.Root()
	if got, err := cmd.Output(); err != nil || !cut || !strings.HasPrefix(string(got), want) {
		t.Errorf("%v: the README's sample is not the start of:\n%s", err, got)
	}
}
