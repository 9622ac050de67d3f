package triage

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"gpudbg/internal/job/answer"
)

// The samples were written by the first release, and stay as they are.
func TestFirstFormatStillOpens(t *testing.T) {
	merged, err := Merge([]string{"testdata/v1"})
	must(t, err)
	whole, err := Load("testdata/v1/report.json")
	must(t, err)
	merged.Compare(whole)
	if b := merged.Buckets[len(merged.Buckets)-1]; len(merged.Buckets) != 2 || merged.HasNew() || len(merged.Gone) > 0 ||
		b.Ranks != "2" || b.Verdict == nil || b.Verdict.Kernel != whole.Buckets[1].Kernel || len(merged.Unreadable) != 1 ||
		!slices.Equal(merged.CulpritRanks, []int{2}) || merged.Action != answer.FixProgram {
		t.Errorf("%s", render(t, "markdown", merged))
	}
}

// The first release stored no actions, so they are worked out from what it did store.
func TestFirstVersionGainsItsActions(t *testing.T) {
	for name, want := range map[string]answer.Action{"xid79": answer.RebootNode, "xid48": answer.ResetGPU, "ring": answer.RestartJob} {
		r, err := Merge([]string{"testdata/v1/" + name + ".json"})
		must(t, err)
		if r.Action != want || r.Version != version {
			t.Errorf("%s:\n%s", name, render(t, "text", r))
		}
	}
}

func TestBaselineAsPowerShellSavesIt(t *testing.T) {
	f := newFolder(t)
	var text []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + render(t, "json", triageLogs(t, files{"a": cudaAssert, "b": timeout(1, 1)})))) {
		text = append(text, byte(unit), byte(unit>>8))
	}
	f.write("old.json", string(text))
	baseline, err := Load(f.path("old.json"))
	must(t, err)
	r := triageLogs(t, files{"a": cudaAssert, "c": memoryFault(1, 0x7000000)})
	r.Compare(baseline)
	if r.Buckets[0].New.Value || !r.Buckets[1].New.Value || len(r.Gone) != 1 {
		t.Errorf("%s", render(t, "text", r))
	}
}

func TestMergeRefusesWhatWouldMislead(t *testing.T) {
	logs := newFolder(t)
	logs.write("job.out", cudaAssert)
	part := func(index, count int) string {
		return render(t, "json", Run([]string{logs.dir}, Options{Shard: Shard{Index: index, Count: count}}))
	}
	whole := render(t, "json", logs.triage())
	for want, texts := range map[string][]string{
		"parts 1, 3 of 4 are missing": {part(0, 4), part(2, 4)},
		"different runs":              {part(0, 2), part(1, 3)},
		"both part 0":                 {part(0, 2), part(0, 2)},
		"count twice":                 {whole, whole},
		"cut off":                     {whole[:len(whole)/2]},
		"no buckets":                  {`{"schema": 1}`},
		"reads up to":                 {strings.Replace(whole, `"version": 2`, `"version": 3`, 1)},
		"use a newer one":             {strings.Replace(whole, `"schema": 1`, `"schema": 2`, 1)},
	} {
		parts := newFolder(t)
		for i, text := range texts {
			parts.write(Shard{Index: i, Count: 9}.FileName(), text)
		}
		r, err := Merge([]string{parts.dir})
		_, partial := errors.AsType[*MissingPartsError](err)
		if err == nil || !strings.Contains(err.Error(), want) || partial != (r != nil) || partial && !strings.HasPrefix(r.Headline, "Incomplete") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestSlurmShard(t *testing.T) {
	for variables, want := range map[string]Shard{
		"SLURM_PROCID=0 SLURM_NTASKS=8":                          {},
		"SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_ID=4294967290": {},
		"SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=7 SLURMD_NODENAME=n2 SLURM_NODEID=2 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2(x2),3": {5, 7, "n2", 1, 3},
	} {
		getenv := func(name string) string {
			_, rest, _ := strings.Cut(" "+variables, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		}
		got, ok := SlurmShard(getenv)
		if ok {
			got, _ = got.OnNode(getenv, true)
		}
		if got != want {
			t.Errorf("%s: %+v", variables, got)
		}
	}
}

func FuzzMerge(f *testing.F) {
	for _, name := range []string{"report.json", "part-0-of-2.json"} {
		sample, err := os.ReadFile("testdata/v1/" + name)
		must(f, err)
		f.Add(string(sample))
	}
	hung := newFolder(f)
	hung.stalled("", 3, 1)
	hung.write("job.out", timeout(0, 1)+"srun: error: n1: task 1: Killed\n")
	f.Add(render(f, "json", hung.triage()))
	f.Fuzz(func(t *testing.T, text string) {
		var m merger
		m.seen, m.sources = map[int]string{}, map[string]string{}
		if stored, err := decode(strings.NewReader(text)); err == nil && m.add("part", stored) == nil {
			r := m.all.report()
			if slices.ContainsFunc([]string{"text", "csv", "markdown", "html"}, func(format string) bool { return strings.Contains(render(t, format, r), "\x1b") }) {
				t.Error("an escape got through")
			}
		}
	})
}
