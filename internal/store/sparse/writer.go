// Package sparse writes files with holes where the data is zero, and finds the
// holes of files being read. It knows nothing of their contents.
package sparse

import (
	"bytes"
	"io"
	"os"
)

// BlockSize is the unit in which common file systems make holes.
const BlockSize = 4096

var zeros [64 << 10]byte

// IsZero reports whether p holds only zeros.
func IsZero(p []byte) bool {
	for len(p) > 0 {
		n := min(len(p), len(zeros))
		if !bytes.Equal(p[:n], zeros[:n]) {
			return false
		}
		p = p[n:]
	}
	return true
}

// Writer writes a stream. At the end of a regular file it leaves zero blocks as
// holes; anywhere else it writes every byte.
type Writer struct {
	out  io.Writer
	file *os.File // nil unless holes can be left
	// offset is the position in file, or else the bytes written.
	offset, stored int64
}

// NewWriter returns a Writer on w. Call Finish after the last write.
func NewWriter(w io.Writer) *Writer {
	if f, ok := w.(*os.File); ok {
		info, statErr := f.Stat()
		offset, seekErr := f.Seek(0, io.SeekCurrent)
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() && offset == info.Size() && !appends(f) {
			return &Writer{out: w, file: f, offset: offset}
		}
	}
	return &Writer{out: w}
}

// Stored returns the bytes written that did not become holes.
func (w *Writer) Stored() int64 { return w.stored }

func (w *Writer) Write(p []byte) (int, error) {
	if w.file == nil {
		n, err := w.out.Write(p)
		w.offset, w.stored = w.offset+int64(n), w.stored+int64(n)
		return n, err
	}
	for done := 0; done < len(p); {
		n, zero := leadingRun(p[done:], w.offset)
		if !zero {
			if _, err := w.file.WriteAt(p[done:done+n], w.offset); err != nil {
				return done, err
			}
			w.stored += int64(n)
		}
		done, w.offset = done+n, w.offset+int64(n)
	}
	return len(p), nil
}

// leadingRun measures the blocks at the start of p that are all zero, or all not.
func leadingRun(p []byte, offset int64) (n int, zero bool) {
	n = min(len(p), BlockSize-int(offset%BlockSize))
	zero = IsZero(p[:n])
	for n < len(p) {
		next := min(len(p), n+BlockSize)
		if IsZero(p[n:next]) != zero {
			break
		}
		n = next
	}
	return n, zero
}

// WriteZeros writes n zeros.
func (w *Writer) WriteZeros(n int64) error {
	if w.file != nil {
		w.offset += n
		return nil
	}
	for n > 0 {
		written, err := w.Write(zeros[:min(n, int64(len(zeros)))])
		if err != nil {
			return err
		}
		n -= int64(written)
	}
	return nil
}

// Finish gives a file that ends in a hole its full length, and moves to its end.
func (w *Writer) Finish() error {
	if w.file == nil {
		return nil
	}
	if err := w.file.Truncate(w.offset); err != nil {
		return err
	}
	_, err := w.file.Seek(w.offset, io.SeekStart)
	return err
}
