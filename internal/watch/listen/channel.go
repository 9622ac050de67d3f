package listen

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
	"gpudbg/internal/store/shrink"
)

// Linux allows one tracer, so a snapshot or sample of a watched process is the listener's
// work. The caller sends one line of JSON. The listener answers with the dump in frames, each
// after its length, then an empty frame and one JSON reply. It opens no file for the caller.

const (
	protocolVersion = 1
	maxRequestSize  = 64 << 10
	// patience is how long the listener waits for a caller to speak, or to take a frame.
	patience = time.Minute
	maxFrame = 1 << 20
)

type request struct {
	Version int        `json:"version"`
	PID     procfs.PID `json:"pid"`
	// One of these two is set.
	Snapshot *snapshotRequest `json:"snapshot,omitempty"`
	Sample   json.RawMessage  `json:"sample,omitempty"`
	// SearchPath and Sysroot are absolute.
	SearchPath []string `json:"search_path,omitempty"`
	Sysroot    string   `json:"sysroot,omitempty"`
}

type snapshotRequest struct {
	Level   shrink.Level `json:"level"`
	MaxSize int64        `json:"max_size"`
	wish
}

// wish is what a snapshot may do: end the job, and fall back on the host's threads alone.
type wish struct {
	EndJob bool `json:"end_job,omitempty"`
	OrHost bool `json:"or_host,omitempty"`
}

type reply struct {
	Error   string          `json:"error,omitempty"`
	Summary *Summary        `json:"summary,omitempty"`
	Profile json.RawMessage `json:"profile,omitempty"`
}

// addressOf is in the abstract namespace, so a killed listener leaves no file behind.
// Anyone can bind or connect to such a name: both ends ask the kernel who the other is.
func addressOf(listener procfs.PID) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@gpudbg/%d/%d", procfs.Namespace(), listener)}
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(controlErr, err)
}

// checkCaller admits those who could have read the listener's memory anyway.
func checkCaller(caller *unix.Ucred) error {
	if caller.Uid != 0 && int(caller.Uid) != os.Geteuid() {
		return fmt.Errorf("the listener that holds the process belongs to user %d: ask as that user or as root", os.Geteuid())
	}
	return nil
}

// frameWriter sends what is written to it as frames.
type frameWriter struct{ conn net.Conn }

func (f frameWriter) Write(p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		frame := p[done:min(len(p), done+maxFrame)]
		if err = f.send(frame); err == nil {
			done += len(frame)
		}
	}
	return done, err
}

func (f frameWriter) send(frame []byte) error {
	_ = f.conn.SetWriteDeadline(time.Now().Add(patience)) // It fails only where the write does.
	buffers := net.Buffers{binary.LittleEndian.AppendUint32(nil, uint32(len(frame))), frame}
	_, err := buffers.WriteTo(f.conn)
	return err
}

// copyFrames copies up to the empty frame.
func copyFrames(w io.Writer, r *bufio.Reader) error {
	for {
		var size uint32
		if err := binary.Read(r, binary.LittleEndian, &size); err != nil || size == 0 {
			return err
		}
		if _, err := io.CopyN(w, r, int64(size)); err != nil {
			return err
		}
	}
}
