// Package unpack reads files as people store them: compressed, in archives, or as
// UTF-16. It recognises each by content, and knows nothing of what is inside.
package unpack

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/sparse"
)

// MaxSize is far above the memory of any machine with its GPUs.
const MaxSize = 16 << 40

var errTooLarge = fmt.Errorf("unpacks to more than the limit of %s", terminal.Size(int64(MaxSize)))

// Options bounds and reports an unpacking.
type Options struct {
	// Plan, if set, looks at the first bytes and says what to expect, or refuses them.
	Plan func(head []byte) (Plan, error)
	// Progress, if set, is told how many packed bytes have been read.
	Progress func(done, total int64)
}

// Plan is what the start of a compressed file says of the rest.
type Plan struct {
	// Size is how many bytes are of use, or 0 for all. The rest is left packed.
	Size int64
	// Bulk, which is sorted, will probably never be read. It is slow to read if it is.
	Bulk []Span
}

// Span is a part of a file.
type Span struct{ Start, End int64 }

// File is the plain contents of a file, for random access by any number of goroutines.
type File struct {
	Size int64
	// Damage is set if the packed data broke off. The contents up to there are kept.
	Damage error

	file   *os.File
	fd     int
	closed atomic.Bool
	// pieces is nil if the file is not compressed.
	pieces *pieces
}

// Open opens a regular file. A compressed one is read to its end.
func Open(path string, options Options) (*File, error) {
	file, size, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{Size: size, file: file, fd: int(file.Fd())}
	if !IsPacked(file) {
		return f, nil
	}
	err = f.unpack(options)
	if options.Progress != nil {
		options.Progress(size, size)
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) unpack(options Options) error {
	stream, err := openStream(&countingReader{r: f.file, total: f.Size, report: options.Progress})
	if err != nil {
		return err
	}
	f.pieces = &pieces{packed: f.file}
	f.Damage, err = f.pieces.fill(stream, options.Plan)
	if f.Size = f.pieces.size; err == nil && f.Size == 0 && f.Damage != nil {
		return fmt.Errorf("the compressed data is damaged or cannot be read: %w", f.Damage)
	}
	return err
}

// ReadAt implements io.ReaderAt. It bypasses os.File, whose lock two threads would fight over
// 80,000 times. Mapping the file would be no faster for small reads, and would crash if it shrank.
func (f *File) ReadAt(p []byte, offset int64) (done int, err error) {
	switch {
	case f.closed.Load():
		return 0, os.ErrClosed
	case f.pieces != nil:
		return f.pieces.ReadAt(p, offset)
	}
	for done < len(p) {
		switch n, err := unix.Pread(f.fd, p[done:], offset+int64(done)); {
		case n > 0:
			done += n
		case err == nil:
			return done, io.EOF
		case !errors.Is(err, unix.EINTR):
			return done, err
		}
	}
	return done, nil
}

// ZerosAt returns how many bytes from offset on, up to limit, are known to be zeros without reading them.
func (f *File) ZerosAt(offset, limit int64) int64 {
	if f.pieces != nil {
		return f.pieces.zerosAt(offset, limit)
	}
	return min(sparse.HoleAt(f.file, offset), limit)
}

// Close also removes what was unpacked.
func (f *File) Close() error {
	if f.closed.Store(true); f.pieces != nil {
		f.pieces.spool.close()
	}
	return f.file.Close()
}

// ReadSome is io.ReadFull, but keeps a clean end apart from a stream that breaks off.
func ReadSome(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	return n, err
}

func tempError(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot unpack into %s (TMPDIR names another folder): %w", os.TempDir(), err)
}

type countingReader struct {
	r           io.Reader
	done, total int64
	report      func(done, total int64)
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.done += int64(n); c.report != nil {
		c.report(c.done, c.total)
	}
	return n, err
}

func (c *countingReader) Size() int64 { return c.total }
