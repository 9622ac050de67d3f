package listen

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/host/procfs"
)

// dialHolder connects to the listener that traces a process, or that is the process. It returns nil if there is none.
func dialHolder(pid procfs.PID) *net.UnixConn {
	holder := pid
	if status, err := pid.Status(); err == nil && status.Tracer != 0 {
		thread, _ := status.Tracer.Status() // If it has just ended, no listener has its number.
		holder = thread.Process
	}
	conn, err := net.DialUnix("unix", nil, addressOf(holder))
	if err != nil {
		return nil
	}
	if peer, err := peerOf(conn); err != nil || procfs.PID(peer.Pid) != holder {
		_ = conn.Close() // Somebody else has taken the name.
		return nil
	}
	return conn
}

// ask sends a request and copies the dump, if there is one, to out. Cancelling ends the work early.
func ask(ctx context.Context, conn *net.UnixConn, asked request, files symbols.Options, out io.Writer) (result reply, err error) {
	asked.Version = protocolVersion
	for _, dir := range files.SearchPath {
		asked.SearchPath = append(asked.SearchPath, absolute(dir))
	}
	if files.Sysroot != "" {
		asked.Sysroot = absolute(files.Sysroot)
	}
	// A listener that refuses us does not read this, and its reply says why.
	_ = json.NewEncoder(conn).Encode(asked)
	defer context.AfterFunc(ctx, func() { _ = conn.CloseWrite() })()

	in := bufio.NewReader(conn)
	if err = copyFrames(out, in); err == nil {
		err = json.NewDecoder(in).Decode(&result)
	}
	switch {
	case err == nil && result.Error == "" && (result.Summary != nil || result.Profile != nil):
		return result, nil
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return result, fmt.Errorf("the listener that holds process %d ended before it had answered", asked.PID)
	case err != nil:
		return result, err
	}
	return result, errors.New(result.Error)
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
