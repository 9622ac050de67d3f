package damage

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/dev/testflight"
)

// One run reads many damaged records, as the ranks of one job, so that what they claim meets in the analysis.
func TestDamagedFlightRecords(t *testing.T) {
	const ranks = 64
	fromGloo := filepath.Join(testenv.Root(), "internal", "job", "flight", "testdata", "gloo_1")
	subjects := [][]byte{testflight.Stalled(0, ranks, 1, 6), testenv.ReadFile(t, fromGloo), testenv.ReadFile(t, fromGloo+".json")}
	for way := range 12 {
		dir, random := t.TempDir(), rand.New(rand.NewPCG(1, uint64(way)))
		for rank := range ranks {
			data := slices.Clone(subjects[way%len(subjects)])
			place, patch := mutation(random, data)
			if copy(data[place:], patch); rank%16 == 0 {
				data = data[:place]
			}
			testcore.Check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint("trace_", rank)), data, 0o600))
		}
		if got := gpucore(t, "triage", []string{"--html", "--markdown", "--json", "--csv"}[way%4], dir); !strings.Contains(got.stdout, "flight recorder") || strings.Contains(got.stdout, "a bug in gpucore") {
			t.Errorf("way %d: %.2000s", way, got.stdout)
		}
	}
}

func TestAbsurdFlightRecords(t *testing.T) {
	const head = "\x80\x02}X\x09\x00\x00\x00pg_config"
	const entry = "}(X\x0e\x00\x00\x00profiling_nameX\x03\x00\x00\x00a:bu"
	for want, data := range map[string][]byte{
		"is over 128":            bomb([]byte(head), 1<<36, 20),
		"million values":         append([]byte(head), bytes.Repeat([]byte("]"), 20<<20)...),
		"nests deeper":           append([]byte(head), bytes.Repeat([]byte("]("), 1<<20)...),
		"over 1,048,576 entries": []byte(head + "}sX\x07\x00\x00\x00entries](" + entry + "q\x00" + strings.Repeat("h\x00", 2<<20) + "es."),
		"is cut off":             []byte(head + "X\xff\xff\xff\x7f"),
		"over 16 million":        []byte(`{"pg_config":[` + strings.Repeat(`"",`, 17<<20) + "0]}"),
		"deeper than":            append([]byte(`{"pg_config":`), bytes.Repeat([]byte("["), 1<<20)...),
	} {
		path := filepath.Join(t.TempDir(), "trace_0")
		testcore.Check(t, os.WriteFile(path, data, 0o600))
		if got := gpucore(t, "triage", path); !strings.Contains(got.stdout, want) {
			t.Errorf("want %q, got %s", want, got.stdout)
		}
	}
}
