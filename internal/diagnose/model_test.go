package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/diagnose"
	"gpudbg/internal/job/gpulog"
	"gpudbg/wave"
)

// These tests need no code: they build snapshots from the model alone.

func explainModel(snapshot *wave.Snapshot) *diagnose.Verdict {
	snapshot.Memory = &process{}
	return diagnose.Explain(snapshot, symbols.New(snapshot, symbols.Options{}), diagnose.Options{})
}

func TestNoWaves(t *testing.T) {
	agent := &wave.Agent{Arch: "gfx942", Supported: true}
	for _, c := range []struct {
		snapshot wave.Snapshot
		want     wave.Fault
	}{
		{wave.Snapshot{}, wave.NoFault},
		{wave.Snapshot{Incomplete: true}, wave.UnknownFault},
		{wave.Snapshot{Reports: []wave.Report{{Agent: agent, Fault: wave.MemoryViolation}}}, wave.MemoryViolation},
		{wave.Snapshot{Reports: []wave.Report{{Fault: wave.UnknownFault}}}, wave.UnknownFault},
	} {
		c.snapshot.Vendor, c.snapshot.Agents = wave.AMD, []*wave.Agent{agent}
		if v := explainModel(&c.snapshot); v.Fault != c.want || (v.Confidence == diagnose.Certain) != (c.want == wave.NoFault) {
			t.Errorf("want %s:\n%s", c.want, screen(v))
		}
	}
}

func TestBlockedQueue(t *testing.T) {
	agent := &wave.Agent{Arch: "gfx942"}
	signal := func(handle wave.Address, value int64) wave.Signal {
		return wave.Signal{Handle: handle, Value: wave.Known(value)}
	}
	producer := &wave.Queue{ID: 1, Agent: agent}
	producer.Dispatches = []*wave.Dispatch{{Queue: producer, State: wave.InFlight, CompletionSignal: 0xa00}}
	v := explainModel(&wave.Snapshot{Vendor: wave.AMD, Queues: []*wave.Queue{
		producer,
		{ID: 2, Agent: agent, Barriers: []wave.Barrier{{ID: 7, Signals: []wave.Signal{signal(0x900, 0), signal(0xa00, 1)}}}},
		{ID: 3, Agent: agent, Barriers: []wave.Barrier{{Any: true, Signals: []wave.Signal{signal(0xa00, 1), signal(0x900, 0)}}}},
	}})
	if len(v.BlockedQueues) != 1 || !strings.Contains(v.Summary, "queue 2 waits at packet 7 for signal 0xa00, which a kernel on queue 1 sets") {
		t.Error(screen(v))
	}
}

func TestReportedPagesGoByPID(t *testing.T) {
	fault := func(pid, page string) string {
		return "amdgpu 0000:03:00.0: amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32769, for process app pid " + pid + " thread app pid " + pid + ")\n" +
			"amdgpu 0000:03:00.0: amdgpu:   in page starting at address 0x00007f000000" + page + " from IH client 0x1b (UTCL2)\n"
	}
	log, err := gpulog.ScanStream(strings.NewReader(fault("41", "1000")+fault("42", "2000")), time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	if pages := diagnose.ReportedPages(log, wave.Known(42)); len(pages) != 1 || pages[0].Address != 0x7f0000002000 {
		t.Errorf("for a pid in the log: %v", pages)
	}
	if pages := diagnose.ReportedPages(log, wave.Known(7)); len(pages) != 2 {
		t.Errorf("for a pid inside a container: %v", pages)
	}
}
