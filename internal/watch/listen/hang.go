package listen

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpudbg/internal/watch/source"
)

// maxHangDumps keeps a job whose healthy kernels outlast the limit from filling the disk.
const maxHangDumps = 3

// checkInterval notices a hang at most a fifth of the limit late, or ten seconds.
func checkInterval(limit time.Duration) time.Duration {
	return min(max(limit/10, 10*time.Millisecond), 5*time.Second)
}

// stallWatch finds queues that have work and retire none of it.
type stallWatch struct {
	// stalls has only the queues that had work at the last look.
	stalls map[source.QueueSerial]stall
	dumps  int
}

type stall struct {
	position uint64
	since    time.Time
	// dumped says that a dump already shows it.
	dumped bool
}

// observe returns a queue that has now stood still for the limit, once for each such stall.
func (s *stallWatch) observe(queues []source.Progress, now time.Time, limit time.Duration) (hung *source.Progress) {
	stalls := make(map[source.QueueSerial]stall, len(queues))
	for i, queue := range queues {
		present, known := s.stalls[queue.Serial]
		if !known || present.position != queue.Position {
			present = stall{position: queue.Position, since: now}
		}
		if hung == nil && !present.dumped && now.Sub(present.since) >= limit {
			hung = &queues[i]
		}
		stalls[queue.Serial] = present
	}
	if hung != nil {
		// The queues that wait for the hung one would otherwise each get a dump soon after.
		for serial, present := range stalls {
			present.dumped = present.dumped || present.since.Before(now)
			stalls[serial] = present
		}
	}
	s.stalls = stalls
	return hung
}

func (w *worker) checkProgress() error {
	if w.faulted || w.stalls.dumps == maxHangDumps {
		return nil
	}
	l, p := w.listener, w.process
	queues, err := p.Progress()
	hung := w.stalls.observe(queues, time.Now(), l.options.HangAfter)
	if w.watchJob(len(queues) > 0, err == nil && hung != nil); err != nil || hung == nil {
		return err
	}
	w.stalls.dumps++
	event := fmt.Sprintf("no progress for %v on %s", l.options.HangAfter, hung.Place)
	w.stalledFor = l.options.HangAfter
	defer func() { w.stalledFor = 0 }()
	if l.options.EndJob && w.dumpAndEnd(event) {
		return nil
	}
	release, _ := l.takeSlot(context.Background())
	defer release()
	moment, err := w.capture(l.options.Dump.Level)
	if err == nil {
		w.dump(moment, event, "hang")
	}
	if w.stalls.dumps == maxHangDumps {
		l.say("no more hangs of process %d will be dumped", w.pid)
	}
	return unlessNoGPU(errors.Join(err, p.Resume()))
}

// dumpAndEnd takes the dump that the process does not survive, if its driver has such a one, and has the
// job's other processes do so: they would die with this one, and one of them may be what it waits for.
func (w *worker) dumpAndEnd(event string) (done bool) {
	l := w.listener
	ender, ok := w.process.(source.Ender)
	if !ok || w.faulted || !w.process.UsesGPU() {
		return false
	}
	moment, err := w.captureAndEnd(context.Background(), ender, l.end)
	if err != nil {
		l.warn("%v", err)
		return false
	}
	release, _ := l.takeSlot(context.Background())
	defer release()
	w.dump(moment, event, "hang")
	_ = w.process.Resume() // It has nothing left to run.
	return true
}
