package listen

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/shrink"
	"gpudbg/internal/watch/source"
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
	w, err := l.workerOf(ctx, asked.PID)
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
	if asked.Snapshot != nil && asked.Snapshot.EndJob {
		ctx = context.WithoutCancel(ctx) // This very dump ends the job, and with it the listener.
	}

	files := l.options.Dump.Symbols
	files.SearchPath = slices.Concat(asked.SearchPath, files.SearchPath)
	if asked.Sysroot != "" {
		files.Sysroot = asked.Sysroot
	}
	if asked.Sample != nil {
		result.Profile, err = w.sample(ctx, asked.Sample, files)
		return result, err
	}
	options := shrink.Options{Level: asked.Snapshot.Level, MaxSize: asked.Snapshot.MaxSize, Symbols: files}
	result.Summary, err = w.snapshot(ctx, options, asked.Snapshot.wish, frameWriter{conn})
	return result, err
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
	}
	return asked, nil
}

// snapshot writes from a copy while the worker is free again, if the level allows that.
func (w *worker) snapshot(ctx context.Context, options shrink.Options, asked wish, out io.Writer) (summary *Summary, err error) {
	var moment *source.Moment
	release := func() {}
	defer func() { release() }()
	err = w.do(ctx, func() error {
		// Taken here, as the worker's own dumps do. Whoever holds a slot never waits for a worker.
		slot, err := w.listener.takeSlot(ctx)
		if err != nil {
			return err
		}
		release = slot
		if ender, ok := w.process.(source.Ender); ok && asked.EndJob {
			moment, err = w.captureAndEnd(ctx, ender, func() {})
		} else {
			moment, err = w.capture(options.Level)
		}
		if err != nil && asked.OrHost {
			moment, err = hostMoment(w.pid, readThreads(w.pid, w.listener.tracer), err)
		}
		if err == nil && moment.Held {
			summary, err = writeSnapshot(ctx, w, moment, options, out)
		}
		return err
	})
	if err == nil && summary == nil {
		summary, err = writeSnapshot(ctx, w, moment, options, out)
	}
	return summary, explainRefusal(w.listener.options.Drivers, w.pid, err)
}

func (w *worker) sample(ctx context.Context, options json.RawMessage, files symbols.Options) (json.RawMessage, error) {
	sampler, ok := w.process.(source.Sampler)
	if !ok {
		return nil, fmt.Errorf("the GPUs of process %d cannot be sampled: use `gpudbg snapshot`", w.pid)
	}
	profile, err := sampler.Sample(ctx, options, source.SymbolsFor(w.pid, files), func(call func() error) error { return w.do(ctx, call) })
	return profile, explainRefusal(w.listener.options.Drivers, w.pid, err)
}
