package listen

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
)

// stacksFolder takes the host's side of a job that hangs, beside the dumps of its GPUs.
const stacksFolder = "stacks"

// jobWatch looks at the whole job when one of its queues hangs, as the rank that holds the
// others up often has nothing on its GPU, and so never hangs by that measure.
type jobWatch struct {
	mutex sync.Mutex
	// busy has the workers whose GPU had work when they last looked.
	busy  map[*worker]bool
	last  time.Time
	looks int
}

// watchJob takes a worker's news. If its queue is the first to hang, it dumps every process's
// threads and prints the job's verdict. Meanwhile the other workers wait, and so end nothing.
func (w *worker) watchJob(busy, hung bool) {
	l, j := w.listener, &w.listener.job
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.busy == nil {
		j.busy = map[*worker]bool{}
	}
	if delete(j.busy, w); busy {
		j.busy[w] = true
	}
	if !hung || l.options.ExplainJob == nil || j.looks == maxHangDumps || time.Since(j.last) < l.options.HangAfter {
		return
	}
	defer func() { j.last = time.Now() }()
	moments := l.hostMoments()
	if !isJob(moments) {
		return
	}
	j.looks++
	for busy := range j.busy {
		if m := moments[busy.pid]; m != nil {
			m.Origin.StalledSeconds = l.options.HangAfter.Seconds()
		}
	}
	dir := filepath.Join(l.options.Dir, stacksFolder)
	if err := l.saveAll(moments, dir); err != nil {
		l.warn("the job's stacks are lost: %v", err)
		return
	}
	out := l.options.Stdout
	if l.options.JSON {
		out = l.options.Stderr
	}
	l.printing.Lock()
	defer l.printing.Unlock()
	l.say("no progress for %v: wrote the stacks of %d processes to %s", l.options.HangAfter, len(moments), dir)
	l.options.ExplainJob(dir, out)
}

func (l *listener) hostMoments() map[procfs.PID]*source.Moment {
	var root procfs.PID
	_ = l.tracer.Do(func() error { root = l.root; return nil }) // Without it there is no process to read.
	moments := map[procfs.PID]*source.Moment{}
	for _, pid := range append([]procfs.PID{root}, root.Descendants()...) {
		if moment, err := hostMoment(pid, readThreads(pid, l.tracer), source.ErrNoGPU); err == nil {
			moments[pid] = moment
		}
	}
	return moments
}

// isJob reports whether there are two ranks to compare, or without ranks two interpreters.
func isJob(moments map[procfs.PID]*source.Moment) bool {
	var ranks []int
	interpreters := 0
	for _, m := range moments {
		if rank, ok := m.Origin.Rank.Get(); ok && !slices.Contains(ranks, rank) {
			ranks = append(ranks, rank)
		}
		if m.Origin.Threads.Python != "" {
			interpreters++
		}
	}
	return len(ranks) > 1 || interpreters > 1
}

func (l *listener) saveAll(moments map[procfs.PID]*source.Moment, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, m := range moments {
		err := shrink.Save(shrink.FreePath(dir, shrink.FileName(m.Origin)), safefile.WriteOptions{}, func(out io.Writer) error {
			_, err := writeSnapshot(context.Background(), nil, m, l.options.Dump, out)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
