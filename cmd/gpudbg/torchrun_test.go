package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/torchjob"
)

type jobVerdict struct {
	CulpritRanks []int `json:"culprit_ranks"`
	Verdict      struct{ Confidence string }
	text         string
}

func triageJob(t *testing.T, dir string) (v jobVerdict) {
	gpucore := testenv.Program(t, "gpucore")
	document, err := exec.Command(gpucore, "triage", "--json", dir).Output()
	text, _ := exec.Command(gpucore, "triage", dir).Output()
	if v.text = string(text); err != nil || json.Unmarshal(document, &v) != nil {
		t.Fatalf("%v: %s", err, document)
	}
	return v
}

// marked returns the place of the line in the job's source that ends in a comment.
func marked(t *testing.T, file, mark string) string {
	lines := strings.Split(string(testenv.ReadFile(t, testenv.Fixture("job", file))), "\n")
	return fmt.Sprintf("%s:%d", file, 1+slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, "# "+mark) }))
}

func TestRealJobsOnGloo(t *testing.T) {
	testenv.Long(t)
	if _, err := os.Stat(testenv.PyTorchProgram("torchrun")); err != nil {
		testenv.Missing(t, "PyTorch, which make pytorch installs")
	}
	step, starved := marked(t, "train.py", "step"), marked(t, "loader.py", "starved")
	for _, c := range []struct {
		how string
		// culprit is -1 where none may be certain. living and recorded are what the snapshot and the flight records must say.
		culprit          int
		living, recorded string
	}{
		{"loader", 2, "ranks 0-1, 3 wait in all_reduce at " + step + "; rank 2 is in queue.get at " + starved, "rank 2 never arrived at all_reduce number 3 at " + step},
		{"gil", 1, "holds the GIL in sleep at " + marked(t, "train.py", "hog"), "rank 1 never arrived at all_reduce number 3 at " + step},
		{"other", 3, "rank 3 waits in broadcast at " + marked(t, "train.py", "other"), "rank 3 called broadcast number 3 at " + marked(t, "train.py", "other")},
		{"killed", 2, "rank 2 has no process", step},
		{"groups", 2, "rank 2 is in queue.get at " + starved, marked(t, "train.py", "right") + " for rank 2"},
		{"checkpoint", -1, marked(t, "train.py", "checkpoint"), "may only be slow"},
		{"healthy", -1, "", ""},
	} {
		t.Run(c.how, func(t *testing.T) {
			job, err := torchjob.Start(t.TempDir(), c.how, 4)
			if err != nil {
				t.Fatal(err)
			}
			defer job.Stop()
			flight, err := job.FlightRecords()
			if err != nil {
				t.Fatal(err)
			}
			snapshots := filepath.Join(job.Dir, "snapshots")
			printed, err := exec.Command(testenv.Program(t, "gpudbg"), "snapshot", "--job", "-o", snapshots, fmt.Sprint(job.PID())).Output()
			living := triageJob(t, snapshots)
			if err != nil || string(printed) != living.text || !job.Lives() {
				t.Errorf("%v: the job has ended, or triage does not say what the snapshot did:\n%s", err, printed)
			}
			for want, got := range map[*string]jobVerdict{&c.living: living, &c.recorded: triageJob(t, flight)} {
				t.Log(got.text)
				blamed := c.culprit < 0 && got.Verdict.Confidence != "certain" || slices.Equal(got.CulpritRanks, []int{c.culprit})
				if !blamed || !strings.Contains(strings.ToLower(got.text), strings.ToLower(*want)) {
					t.Errorf("want rank %d and %q", c.culprit, *want)
				}
			}
		})
	}
}
