package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"gpudbg/coredump"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/host/stacks"
	"gpudbg/internal/host/tracer"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
	"gpudbg/wave"
)

// processesAtOnce is enough for the ranks of a node to be seen at about one moment.
const processesAtOnce = 16

// SnapshotJob dumps a process and all under it into a folder, and returns the files. A process that
// uses no GPU, or whose GPU state cannot be had, gives its host's threads. warn is told of the rest.
func SnapshotJob(ctx context.Context, drivers []source.Driver, root procfs.PID, options shrink.Options, endJob bool, dir string, warn source.Warn) ([]string, error) {
	if _, err := root.Status(); err != nil {
		return nil, err
	}
	if err := checkDir(dir); err != nil {
		return nil, err
	}
	self, _ := procfs.Self().Status()
	var (
		mu      sync.Mutex
		paths   []string
		failure error
		taking  sync.WaitGroup
	)
	turns := make(chan struct{}, processesAtOnce)
	for _, pid := range append([]procfs.PID{root}, root.Descendants()...) {
		if status, err := pid.Status(); err != nil || status.Name == self.Name || isWitness(pid) {
			continue
		}
		turns <- struct{}{}
		taking.Go(func() {
			defer func() { <-turns }()
			path := shrink.FreePath(dir, shrink.FileName(source.OriginOf(pid)))
			err := shrink.Save(path, safefile.WriteOptions{}, func(out io.Writer) error {
				_, err := snapshot(ctx, drivers, pid, options, wish{EndJob: endJob, OrHost: true}, out)
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			if status, gone := pid.Status(); err == nil {
				paths = append(paths, path)
			} else if gone == nil && !status.Dead() {
				failure = err
				warn(fmt.Sprintf("process %d (%s) is left out: %v", pid, status.Name, err))
			}
		})
	}
	if taking.Wait(); len(paths) == 0 {
		return nil, errors.Join(fmt.Errorf("no process under %d could be dumped", root), failure)
	}
	return paths, context.Cause(ctx)
}

// addThreads gives a moment the host's threads, unless its driver has. A dump is worth having without them.
func addThreads(origin *coredump.Origin, holder *tracer.Tracer) {
	if origin.Threads == nil {
		origin.Threads = readThreads(procfs.PID(origin.PID.Value), holder)
	}
}

func readThreads(pid procfs.PID, holder *tracer.Tracer) *wave.HostThreads {
	threads, err := stacks.Read(pid, holder)
	if err != nil {
		return &wave.HostThreads{Warnings: []string{fmt.Sprintf("the host's threads could not be read: %v", err)}}
	}
	return threads
}

// hostMoment stands in for a moment that could not be had, for some reason.
func hostMoment(pid procfs.PID, threads *wave.HostThreads, reason error) (*source.Moment, error) {
	if len(threads.Threads) == 0 {
		return nil, fmt.Errorf("%s; run gpudbg as the job's user, with ptrace allowed, or as root", threads.Warnings[0])
	}
	origin := source.OriginOf(pid)
	if origin.Threads = threads; !errors.Is(reason, source.ErrNoGPU) {
		threads.Warnings = append(threads.Warnings, fmt.Sprintf("its GPU state is missing: %v", reason))
	}
	return &source.Moment{Dump: &coredump.Dump{Image: coredump.HostOnly(origin), Origin: origin}}, nil
}
