package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// TestInspectGuide runs the session in docs/stepping.md.
func TestInspectGuide(t *testing.T) {
	t.Parallel()
	guide := string(testenv.ReadFile(t, filepath.Join(testenv.Root(), "docs", "stepping.md")))
	_, session, _ := strings.Cut(guide, "```console\n$ gpucore ")
	session, _, _ = strings.Cut(session, "```")
	steps := strings.Split(session, "(gpucore) ")
	args, want := strings.Fields(steps[0]), ""
	for _, step := range steps[1:] {
		command, _, _ := strings.Cut(step, "\n")
		args, want = append(args, "--ex", "echo "+command, "--ex", command), want+step
	}
	cmd := exec.Command(testenv.Program(t, "gpucore"), args...)
	cmd.Dir = testenv.Corpus(t, "rocm")
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want || want == "" {
		t.Errorf("the guide's session now gives (%v):\n%s", err, got)
	}
}

// TestInspectEveryDump runs the commands that need nothing but a wave on the dumps of real runtimes, and holds
// what the shell shows against what really happened.
func TestInspectEveryDump(t *testing.T) {
	commands := []string{
		"wave", "backtrace full", "info lanes faulting", "disassemble", "info waves", "explain", "info agents", "info queues", "info dispatches",
		"info waves by kernel line reason", "info buffers", "info mappings", "info registers all", "info frame", "x/2i $pc", "print -lanes $lane",
	}
	cases := slices.Concat(testenv.Cases(t, "rocm"), testenv.Cases(t, "cuda"))
	for i, dir := range cases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if i%6 != 0 || strings.Contains(dir, "torch") {
				testenv.Long(t)
			}
			t.Parallel()
			cmd := exec.Command(testenv.Program(t, "gpucore"), append([]string{"inspect", "--json"}, testenv.DumpFiles(dir)...)...)
			cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
			output, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			var texts []string
			for line := range strings.Lines(string(output)) {
				var record struct {
					Command, Text, Error string
					OK                   bool
				}
				if err := json.Unmarshal([]byte(line), &record); err != nil || !record.OK && !excused.MatchString(record.Error) {
					t.Errorf("%s: %s %v", record.Command, record.Error, err)
				}
				texts = append(texts, record.Text)
			}
			if len(texts) != len(commands) {
				t.Fatalf("%d answers to %d commands", len(texts), len(commands))
			}
			var truth struct {
				StopPC string `json:"stop_pc"`
				Lanes  []int  `json:"faulting_lanes"`
			}
			if data, err := os.ReadFile(filepath.Join(dir, "truth.json")); err != nil || json.Unmarshal(data, &truth) != nil || truth.Lanes == nil || truth.StopPC == "" {
				return
			}
			if !strings.Contains(texts[0], truth.StopPC) {
				t.Errorf("the wave in focus is not the one that stopped at %s:\n%s", truth.StopPC, texts[0])
			}
			if shown := strings.Count(texts[2], "faulting"); shown != 0 && shown != len(truth.Lanes) {
				t.Errorf("lanes %v faulted, but:\n%s", truth.Lanes, texts[2])
			}
		})
	}
}

// excused matches the errors of dumps that hold no waves, or not their code.
var excused = regexp.MustCompile(`no warps on the GPU|not in this dump`)
