package diagnose_test

import (
	"path/filepath"
	"slices"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

func TestMisjudged(t *testing.T) {
	signatures := map[string]string{}
	for _, dir := range testenv.Cases(t, "misjudged") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			c := openCase(t, dir)
			v := c.explain(c.snapshot.Memory, diagnose.Options{})
			testenv.Expected(t, dir).Check(t, screen(v))
			checkRoundTrip(t, v)
			if other, taken := signatures[v.Signature]; taken || v.Signature == "none" {
				t.Errorf("its signature is %s, like that of %q", v.Signature, other)
			}
			signatures[v.Signature] = c.name
		})
	}
}

func withLog(t *testing.T, name string) *diagnose.Verdict {
	c := openCase(t, testenv.Corpus(t, "misjudged", name))
	log, err := gpulog.ScanFile(filepath.Join(c.dir, "stderr.txt"))
	if err != nil {
		t.Fatal(err)
	}
	return c.explain(c.snapshot.Memory, diagnose.Options{FaultPages: diagnose.ReportedPages(log, wave.Optional[int]{})})
}

func TestLogSettlesReservedMemory(t *testing.T) {
	if v := withLog(t, "vmm-overrun"); !slices.Equal(v.FaultingLanes, []int{59, 60, 61, 62, 63}) || v.FaultAddress.Value != 0x7e41c8a00000 {
		t.Error(screen(v))
	}
}

func TestLogPointsAtASuspect(t *testing.T) {
	v := withLog(t, "nowave-last-store")
	if v.Confidence == diagnose.Certain || v.Kernel != "" || len(v.Suspects) != 1 || v.Suspects[0].Kernel != "fill" || v.Suspects[0].Origin.Argument != "out" {
		t.Error(screen(v))
	}
}

// A kernel that only polls stores nothing, so it is no suspect for a fault whose wave has gone.
func TestPollingKernelIsNoSuspect(t *testing.T) {
	c := openCase(t, testenv.Corpus(t, "misjudged", "vmm-reads-zeros"))
	c.snapshot.Reports = []wave.Report{{Agent: c.snapshot.Agents[0], Fault: wave.MemoryViolation, Problem: "a page fault"}}
	if v := c.explain(c.snapshot.Memory, diagnose.Options{}); v.Fault != wave.MemoryViolation || v.Kernel != "" || len(v.Suspects) > 0 || v.Hang != nil {
		t.Error(screen(v))
	}
}
