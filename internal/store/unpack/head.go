package unpack

import (
	"io"
	"slices"
)

// Head gives random access to the start of a stream, reading no more of it than is asked for.
type Head struct {
	stream io.Reader
	limit  int64
	data   []byte
	err    error
}

// NewHead returns a Head that keeps at most limit bytes, and ends there.
func NewHead(stream io.Reader, limit int64) *Head { return &Head{stream: stream, limit: limit} }

// Bytes returns all that has been taken from the stream.
func (h *Head) Bytes() []byte { return h.data }

// ReadAt implements io.ReaderAt, for one goroutine.
func (h *Head) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= h.limit {
		return 0, io.EOF
	}
	const step = 1 << 20 // so that a short stream never costs the whole limit
	for want := min(offset+int64(len(p)), h.limit); int64(len(h.data)) < want && h.err == nil; {
		have, more := len(h.data), int(min(want-int64(len(h.data)), step))
		h.data = slices.Grow(h.data, more)
		more, h.err = ReadSome(h.stream, h.data[have:have+more])
		h.data = h.data[:have+more]
	}
	n := copy(p, h.data[min(offset, int64(len(h.data))):])
	if n == len(p) {
		return n, nil
	}
	if h.err != nil {
		return n, h.err
	}
	return n, io.EOF
}
