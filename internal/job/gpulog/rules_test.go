package gpulog

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// sample is a paragraph of a file in producer/testdata: a log, and after "=> " the summary of each message in it.
type sample struct {
	file, text string
	want       []string
}

func samples(t testing.TB) (all []sample) {
	files, _ := filepath.Glob("../producer/testdata/*.txt")
	for _, file := range files {
		for paragraph := range strings.SplitSeq(strings.TrimSuffix(string(testenv.ReadFile(t, file)), "\n"), "\n\n") {
			pieces := strings.Split(paragraph, "\n=> ")
			all = append(all, sample{filepath.Base(file), pieces[0], pieces[1:]})
		}
	}
	return all
}

func summaries(log *Log) (texts []string) {
	messages := slices.Concat(log.Runtime, log.Notices)
	slices.SortStableFunc(messages, func(a, b *Message) int { return int(a.Line - b.Line) })
	for _, m := range messages {
		texts = append(texts, m.Summary)
	}
	return texts
}

// Each sample stands after enough other lines that only its anchors can find it.
var lead = strings.Repeat("step 1 done\n", 2*firstLines)

func TestSamples(t *testing.T) {
	for _, s := range samples(t) {
		for name, change := range asKept {
			// That one's prefix has a rank of its own.
			if name == "pdsh and torch" && strings.Contains(s.text, "rank") {
				continue
			}
			if got := summaries(scan(t, change(lead+s.text))); !slices.Equal(got, s.want) {
				t.Errorf("%s, kept as %s: %q, want %q", s.file, name, got, s.want)
				break
			}
		}
	}
}

func TestEveryRuleHasASampleAndLongAnchors(t *testing.T) {
	var lines []line
	for _, s := range samples(t) {
		for raw := range strings.SplitSeq(s.text, "\n") {
			lines = append(lines, line{text: stripAllPrefixes(raw, &Origin{}, Options{Zone: logEnd.Location()}), raw: raw})
		}
	}
	for _, r := range rules() {
		if !slices.ContainsFunc(lines, func(l line) bool { _, ok := r.match(l); return ok }) {
			t.Errorf("%s has no sample for %s", r.producer, r.Pattern)
		}
		if slices.ContainsFunc(r.Anchors, func(anchor string) bool { return len(anchor) < anchorSize }) {
			t.Errorf("%s has an anchor of under %d bytes among %q", r.producer, anchorSize, r.Anchors)
		}
	}
}

func TestCleanLogsStayClean(t *testing.T) {
	files, _ := filepath.Glob("testdata/clean/*")
	if len(files) == 0 {
		t.Fatal("no logs")
	}
	for _, file := range files {
		if log := scan(t, string(testenv.ReadFile(t, file))); !log.Empty() {
			t.Errorf("%s: %q, %d events", file, summaries(log), len(log.Events)+len(log.Driver))
		}
	}
}
