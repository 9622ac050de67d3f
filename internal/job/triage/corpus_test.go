package triage

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/job/answer"
	"gpudbg/internal/job/gpulog"
)

func TestPublicReports(t *testing.T) {
	for _, dir := range testenv.Cases(t, "reports") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want struct {
				Action       answer.Action
				CulpritRanks []int `json:"culprit_ranks"`
			}
			must(t, json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "expect.json")), &want))
			path := filepath.Join(dir, "input.log")
			if r := Run([]string{path}, Options{}); want.Action != "" && r.Action != want.Action || want.CulpritRanks != nil && !slices.Equal(r.CulpritRanks, want.CulpritRanks) {
				t.Errorf("want %v:\n%s", want, render(t, "text", r))
			}
			log, err := gpulog.ScanFile(path)
			must(t, err)
			var text bytes.Buffer
			must(t, WriteVerdict(&text, OfLog(log, "input.log")))
			must(t, gpulog.WriteText(&text, log))
			testenv.Expected(t, dir).Check(t, text.String())
		})
	}
}

func TestHungJobs(t *testing.T) {
	for _, dir := range testenv.Cases(t, "flight") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want struct {
				CulpritRanks [][]int `json:"culprit_ranks"`
			}
			must(t, json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "expect.json")), &want))
			r := Run([]string{dir}, Options{})
			if !slices.ContainsFunc(want.CulpritRanks, func(ranks []int) bool { return slices.Equal(ranks, r.CulpritRanks) }) || len(r.Unreadable) > 0 {
				t.Errorf("want one of %v:\n%s", want.CulpritRanks, render(t, "text", r))
			}
			testenv.Expected(t, dir).Check(t, render(t, "text", r))
		})
	}
}
