// Package unpack reads files as people store them: compressed, in archives, or as
// UTF-16. It recognises each by content, and knows nothing of what is inside.
package unpack

import (
	"errors"
	"fmt"
	"io"
	"os"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/store/safefile"
	"gpudbg/internal/store/sparse"
)

// MaxSize is far above the memory of any machine with its GPUs.
const MaxSize = 16 << 40

var errTooLarge = fmt.Errorf("unpacks to more than the limit of %s", terminal.Size(int64(MaxSize)))

// Options bounds and reports an unpacking.
type Options struct {
	// spent is how much of MaxSize earlier files have used.
	spent int64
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
	if !IsPacked(f) {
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
	r, err := NewReader(packed)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	scratch, err := safefile.Scratch("")
	if err != nil {
		return nil, tempError(err)
	}
	file := &File{File: scratch}
	if err = file.fill(r, make([]byte, 1<<20), options); err == nil && file.Size == 0 && file.Damage != nil {
		err = fmt.Errorf("the compressed data is damaged or cannot be read: %w", file.Damage)
	}
	if err != nil {
		scratch.Close()
		return nil, err
	}
	return file, nil
}

func (f *File) fill(r io.Reader, buffer []byte, options Options) error {
	out, wanted := sparse.NewWriter(f.File), int64(0)
	for wanted == 0 || f.Size <= wanted {
		n, readErr := ReadSome(r, buffer)
		if f.Size == 0 && options.Expected != nil && (n > 0 || errors.Is(readErr, io.EOF)) {
			var err error
			if wanted, err = options.Expected(buffer[:n]); err != nil {
				return err
			}
		}
		if f.Size += int64(n); f.Size > MaxSize-options.spent {
			return errTooLarge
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
