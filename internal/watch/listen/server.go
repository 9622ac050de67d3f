package listen

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"gpudbg/coredump"
	"gpudbg/internal/amd/live"
	"gpudbg/internal/amd/live/sample"
	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/shrink"
)

// serveRequests answers `gpudbg snapshot` and `gpudbg sample` until stop, which waits for the answers under way.
func (l *listener) serveRequests() (stop func()) {
	socket, err := net.ListenUnix("unix", addressOf(procfs.Self()))
	if err != nil {
		l.warn("`gpudbg snapshot` will not reach this listener: %v", err)
		return func() {}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := socket.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(100 * time.Millisecond) // Out of descriptors, for now.
			default:
				l.admit(ctx, conn, &serving)
			}
		}
	})
	return func() {
		_ = socket.Close()
		cancel(errors.New("the listener is ending"))
		serving.Wait()
	}
}

// admit turns a stranger away before reading a byte, so that one can tie up nothing.
func (l *listener) admit(ctx context.Context, conn *net.UnixConn, serving *sync.WaitGroup) {
	caller, err := peerOf(conn)
	if err == nil {
		err = checkCaller(caller)
	}
	if err != nil {
		answer(conn, reply{}, err)
		return
	}
	serving.Go(func() {
		result, err := l.serveRequest(ctx, conn)
		answer(conn, result, err)
	})
}

// answer ignores errors: they mean that the caller has gone.
func answer(conn net.Conn, result reply, err error) {
	defer conn.Close()
	if err != nil {
		result = reply{Error: err.Error()}
	}
	if (frameWriter{conn}).send(nil) == nil {
		_ = json.NewEncoder(conn).Encode(result)
	}
}

func (l *listener) serveRequest(ctx context.Context, conn net.Conn) (result reply, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	asked, err := readRequest(conn)
	if err != nil {
		return result, err
	}
	var w *worker
	if asked.PID == procfs.Self() {
		w, err = l.onlyGPUWorker(ctx)
	} else {
		w, err = l.workerOf(asked.PID)
	}
	if err != nil {
		return result, err
	}
	// The caller shuts its end to say that it has had enough.
	_ = conn.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()

	files := l.options.Dump.Symbols
	files.SearchPath = slices.Concat(asked.SearchPath, files.SearchPath)
	if asked.Sysroot != "" {
		files.Sysroot = asked.Sysroot
	}
	if asked.Sample != nil {
		result.Profile, err = w.sample(ctx, *asked.Sample, files)
		return result, err
	}
	options := shrink.Options{Level: asked.Snapshot.Level, MaxSize: asked.Snapshot.MaxSize, Symbols: files}
	result.Summary, err = w.snapshot(ctx, options, frameWriter{conn})
	return result, err
}

// onlyGPUWorker serves a caller who names the listener itself, as the shell's $! does.
func (l *listener) onlyGPUWorker(ctx context.Context) (*worker, error) {
	var all []*worker
	_ = l.tracer.Do(func() error { all = slices.Collect(maps.Values(l.workers)); return nil })
	var found *worker
	var pids []int
	for _, w := range all {
		_ = w.do(ctx, func(p *live.Process) error { // One that has gone is no candidate.
			if p.RuntimeUp() {
				found, pids = w, append(pids, int(p.PID))
			}
			return nil
		})
	}
	switch len(pids) {
	case 0:
		return nil, fmt.Errorf("process %d is a listener, and nothing that it holds uses a GPU now", procfs.Self())
	case 1:
		return found, nil
	}
	return nil, fmt.Errorf("process %d is a listener: name one of its workers: %s", procfs.Self(), terminal.Ranges(pids))
}

func readRequest(r io.Reader) (asked request, err error) {
	line, err := bufio.NewReader(io.LimitReader(r, maxRequestSize)).ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &asked)
	}
	switch {
	case err != nil:
		return asked, fmt.Errorf("the request cannot be read: %w", err)
	case asked.Version != protocolVersion, (asked.Snapshot == nil) == (asked.Sample == nil):
		return asked, errors.New("the listener is of another version: ask with the same gpudbg")
	case asked.Sample != nil:
		return asked, asked.Sample.Check()
	}
	return asked, nil
}

// snapshot writes from a copy while the worker is free again, if the level allows that.
func (w *worker) snapshot(ctx context.Context, options shrink.Options, out io.Writer) (summary *Summary, err error) {
	var image *coredump.Image
	release := func() {}
	defer func() { release() }()
	err = w.do(ctx, func(p *live.Process) error {
		// Taken here, as the worker's own dumps do. Whoever holds a slot never waits for a worker.
		slot, err := w.listener.takeSlot(ctx)
		if err != nil {
			return err
		}
		release = slot
		if image, err = capture(p, options.Level); err == nil && p.Suspended() {
			summary, err = writeSnapshot(ctx, image, options, out)
		}
		return err
	})
	if err == nil && summary == nil {
		summary, err = writeSnapshot(ctx, image, options, out)
	}
	return summary, explainRefusal(w.process.PID, err)
}

func (w *worker) sample(ctx context.Context, options sample.Options, files symbols.Options) (*sample.Profile, error) {
	pid := w.process.PID
	profile, err := sample.Run(ctx, options, SymbolsFor(pid, files), func(look func(*live.Process) error) error {
		return w.do(ctx, func(p *live.Process) error {
			if err := suspend(p); err != nil {
				return err
			}
			return look(p)
		})
	})
	return profile, explainRefusal(pid, err)
}
