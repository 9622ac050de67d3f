package listen

import (
	"strings"
	"testing"
	"time"

	"gpudbg/internal/amd/live"
	"gpudbg/wave"
)

func TestStalls(t *testing.T) {
	queue := func(serial live.QueueSerial, read, write wave.PacketID) live.Progress {
		return live.Progress{Serial: serial, Read: read, Write: write}
	}
	var watch stallWatch
	for second, step := range []struct {
		queues []live.Progress
		hung   live.QueueSerial
	}{
		// Queue 1 is idle for ever, and queue 2 gets on.
		{[]live.Progress{queue(1, 5, 5), queue(2, 0, 9)}, 0},
		{[]live.Progress{queue(1, 5, 5), queue(2, 0, 9)}, 0},
		{[]live.Progress{queue(1, 5, 5), queue(2, 1, 9)}, 0},
		// More work is no progress. Queue 3 stalls behind it, and needs no dump of its own.
		{[]live.Progress{queue(1, 5, 5), queue(2, 1, 10), queue(3, 0, 1)}, 0},
		{[]live.Progress{queue(1, 5, 5), queue(2, 1, 11), queue(3, 0, 1)}, 2},
		{[]live.Progress{queue(2, 1, 11), queue(3, 0, 1)}, 0},
		// A new queue starts afresh.
		{[]live.Progress{queue(4, 1, 11)}, 0},
		{[]live.Progress{queue(4, 1, 11)}, 0},
		{[]live.Progress{queue(4, 1, 11)}, 4},
	} {
		var got live.QueueSerial
		if hung := watch.observe(step.queues, time.Unix(int64(second), 0), 2*time.Second); hung != nil {
			got = hung.Serial
		}
		if got != step.hung {
			t.Errorf("at second %d queue %d hangs, want %d", second, got, step.hung)
		}
	}
	if len(watch.stalls) != 1 {
		t.Errorf("queues that have ended are remembered: %v", watch.stalls)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"version":1,"pid":7,"snapshot":{"level":"mini"}}` + "\n")
	f.Add(`{"version":1,"pid":7,"sample":{"rate":0}}` + "\n")
	f.Add(`{"version":1}` + "\n")
	f.Fuzz(func(t *testing.T, line string) {
		asked, err := readRequest(strings.NewReader(line))
		if err == nil && asked.Snapshot == nil && asked.Sample.Rate <= 0 {
			t.Errorf("%+v is accepted", asked)
		}
	})
}
