package listen

import (
	"strings"
	"testing"
	"time"

	"gpudbg/internal/watch/source"
)

func TestStalls(t *testing.T) {
	queue := func(serial source.QueueSerial, position uint64) source.Progress {
		return source.Progress{Serial: serial, Position: position}
	}
	var watch stallWatch
	for second, step := range []struct {
		queues []source.Progress
		hung   source.QueueSerial
	}{
		// Queue 2 gets on.
		{[]source.Progress{queue(2, 0)}, 0},
		{[]source.Progress{queue(2, 0)}, 0},
		{[]source.Progress{queue(2, 1)}, 0},
		// Queue 3 stalls behind it, and needs no dump of its own.
		{[]source.Progress{queue(2, 1), queue(3, 0)}, 0},
		{[]source.Progress{queue(2, 1), queue(3, 0)}, 2},
		{[]source.Progress{queue(2, 1), queue(3, 0)}, 0},
		// A new queue starts afresh.
		{[]source.Progress{queue(4, 1)}, 0},
		{[]source.Progress{queue(4, 1)}, 0},
		{[]source.Progress{queue(4, 1)}, 4},
	} {
		var got source.QueueSerial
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
		if err == nil && (asked.Snapshot == nil) == (asked.Sample == nil) {
			t.Errorf("%+v is accepted", asked)
		}
	})
}
