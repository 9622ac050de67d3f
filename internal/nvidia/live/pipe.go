package live

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"gpudbg/internal/host/procfs"
)

// errNoDump is what the recorder's library says with a zero byte, while it holds the process at its fault.
var errNoDump = errors.New("NVIDIA's driver gave no dump")

// openPipe makes the name of the process's dump lead into a pipe of ours, so that the driver's
// file never exists. It is a link and no FIFO: if we are killed, the driver's open must fail,
// and not block the job's error for ever.
func (p *process) openPipe() (await func(), err error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	raw, _ := out.SyscallConn() // It fails only for a nil file. Fd would make reads block a thread.
	link := strings.ReplaceAll(p.driver.dumpPattern(), "%p", strconv.Itoa(int(p.pid)))
	if _ = raw.Control(func(fd uintptr) { err = procfs.LinkTo(int(fd), link) }); err != nil {
		_, _ = out.Close(), in.Close()
		return nil, fmt.Errorf("no pipe for NVIDIA's dump: %w", err)
	}
	p.unlink = sync.OnceFunc(func() { _ = os.Remove(link) })
	// Our own end keeps a read waiting until the driver has opened its one.
	context.AfterFunc(p.gone, func() { _ = in.Close() })
	stream := bufio.NewReader(out)
	// A driver that is not read to the end dies of SIGPIPE, and one that comes late without the link writes a file.
	drain := func() {
		_, _ = io.Copy(io.Discard, stream)
		// The link must go first, or it would lead to whichever file gets the descriptor next.
		p.unlink()
		_ = out.Close()
	}
	return func() {
		first, err := stream.Peek(1)
		if err == nil && first[0] == 0 {
			p.begin()
			go drain()
			return
		}
		defer drain()
		if err != nil {
			return
		}
		p.unlink() // So the library knows that a dump has come.
		p.begin()
		_ = in.Close()
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, chunkSize) }) // Only for speed.
		p.dump, p.release, p.err = receive(stream, p.driver.options.Dir)
	}, nil
}
