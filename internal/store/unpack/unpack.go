// Package unpack reads files that may be compressed with zstd or gzip, which it
// recognises by content. It knows nothing of what is inside.
package unpack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/sparse"
)

// Format is a kind of compression.
type Format string

// The formats. Only Plain, Zstd and Gzip can be read; the rest are known so that errors can name them.
const (
	Plain Format = ""
	Zstd  Format = "zstd"
	Gzip  Format = "gzip"
	XZ    Format = "xz"
	LZ4   Format = "lz4"
	Bzip2 Format = "bzip2"
	Zip   Format = "zip"
)

// SniffSize is the number of bytes that Sniff wants.
const SniffSize = 10

// Sniff tells the format from a file's first bytes.
func Sniff(head []byte) Format {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"): // pzstd begins with a skippable frame
		return Zstd
	case starts("\x1f\x8b\x08"):
		return Gzip
	case starts("\xfd7zXZ\x00"):
		return XZ
	case starts("\x04\x22\x4d\x18"):
		return LZ4
	case starts("BZh") && len(head) >= SniffSize && string(head[4:SniffSize]) == "1AY&SY":
		return Bzip2
	case starts("PK\x03\x04"):
		return Zip
	}
	return Plain
}

// NewReader returns the contents of r, unpacked if need be. Closing it does not close r.
func NewReader(r io.Reader) (io.ReadCloser, error) { return newReader(r, leastWindow) }

func newReader(r io.Reader, window uint64) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(SniffSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch format := Sniff(head); format {
	case Plain:
		return io.NopCloser(buffered), nil
	case Gzip:
		return gzip.NewReader(buffered)
	case Zstd:
		return newZstdReader(buffered, window)
	default:
		return nil, fmt.Errorf("compressed with %s, and only zstd and gzip are read: unpack it first", format)
	}
}

// Options bounds and reports an unpacking.
type Options struct {
	// Limit is the most bytes to unpack.
	Limit int64
	// Expected, if set, looks at the first bytes and says how many are of use, or
	// refuses them. The rest is left packed. A result of 0 means all.
	Expected func(head []byte) (int64, error)
	// Progress, if set, is told how many packed bytes have been read.
	Progress func(done, total int64)
}

// File is the plain contents of a file, for random access.
type File struct {
	*os.File
	Size int64
	// Damage is set if the packed data broke off. The contents up to there are kept.
	Damage error
}

// Open opens a regular file. A compressed one is unpacked, sparsely, into a file
// in the temporary folder that disappears on Close.
func Open(path string, options Options) (*File, error) {
	f, size, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	var head [SniffSize]byte
	n, _ := f.ReadAt(head[:], 0) // a short or unreadable file fails later, with a better message
	if Sniff(head[:n]) == Plain {
		return &File{File: f, Size: size}, nil
	}
	defer f.Close()
	plain, err := spool(&countingReader{r: f, total: size, report: options.Progress}, options)
	if options.Progress != nil {
		options.Progress(size, size)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return plain, nil
}

func spool(packed *countingReader, options Options) (*File, error) {
	r, err := newReader(packed, windowFor(packed.total))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	scratch, err := safefile.Scratch("")
	if err != nil {
		return nil, tempError(err)
	}
	file := &File{File: scratch}
	if err := file.fill(r, options); err != nil {
		scratch.Close()
		return nil, err
	}
	return file, nil
}

func (f *File) fill(r io.Reader, options Options) error {
	out, buffer, wanted := sparse.NewWriter(f.File), make([]byte, 1<<20), int64(0)
	for wanted == 0 || f.Size <= wanted {
		n, readErr := readSome(r, buffer)
		if f.Size == 0 && n == 0 && !errors.Is(readErr, io.EOF) {
			return fmt.Errorf("the compressed data is damaged: %w", readErr)
		}
		if f.Size == 0 && options.Expected != nil {
			var err error
			if wanted, err = options.Expected(buffer[:n]); err != nil {
				return err
			}
		}
		if f.Size += int64(n); f.Size > options.Limit {
			return fmt.Errorf("unpacks to more than the limit of %s", terminal.Size(options.Limit))
		}
		if _, err := out.Write(buffer[:n]); err != nil {
			return tempError(err)
		}
		if readErr != nil {
			if !errors.Is(readErr, io.EOF) {
				f.Damage = readErr
			}
			break
		}
	}
	return out.Finish()
}

// readSome is io.ReadFull, but keeps a clean end apart from a stream that breaks off.
func readSome(r io.Reader, p []byte) (n int, err error) {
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
