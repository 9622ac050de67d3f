package elfwriter

import (
	"cmp"
	"io"

	"gpudbg/internal/store/sparse"
)

const bufferSize = 1 << 20

// WriteTo writes the file from first byte to last, and implements [io.WriterTo].
// At the end of a regular [*os.File], blocks of zeros become holes. Data that
// gives fewer bytes than its size is an error: nothing is filled in.
func (c *Core) WriteTo(w io.Writer) (int64, error) {
	l, err := c.layOut()
	if err != nil {
		return 0, err
	}
	s := &stream{out: sparse.NewWriter(w), buffer: make([]byte, 0, min(bufferSize, l.size)), total: l.size, progress: c.Progress}
	for _, p := range append(l.pieces, piece{offset: l.size}) {
		if err := s.skip(p.offset - s.position()); err != nil {
			return s.written, err
		}
		if err := s.copy(p.data); err != nil {
			return s.written, err
		}
	}
	if err := s.flush(); err != nil {
		return s.written, err
	}
	return s.written, s.out.Finish()
}

// stream gathers small pieces into large writes.
type stream struct {
	out            *sparse.Writer
	buffer         []byte
	written, total int64
	progress       func(done, total int64)
}

func (s *stream) position() int64 { return s.written + int64(len(s.buffer)) }

func (s *stream) advance(n int64) {
	if s.written += n; s.progress != nil {
		s.progress(s.written, s.total)
	}
}

func (s *stream) flush() error {
	n, err := s.out.Write(s.buffer)
	s.buffer = s.buffer[:0]
	s.advance(int64(n))
	return err
}

// reserve returns the buffer's next bytes: at most n, and at least one.
func (s *stream) reserve(n int64) ([]byte, error) {
	if len(s.buffer) == cap(s.buffer) {
		if err := s.flush(); err != nil {
			return nil, err
		}
	}
	start := len(s.buffer)
	s.buffer = s.buffer[:min(int64(start)+n, int64(cap(s.buffer)))]
	return s.buffer[start:], nil
}

func (s *stream) skip(n int64) error {
	if n <= int64(cap(s.buffer)-len(s.buffer)) {
		s.buffer = append(s.buffer, make([]byte, n)...)
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.advance(n)
	return s.out.WriteZeros(n)
}

func (s *stream) copy(data Data) error {
	holes, _ := data.(SparseData)
	for done, size := int64(0), sizeOf(data); done < size; {
		if holes != nil && size-done > sparse.BlockSize {
			if zeros := min(holes.ZerosAt(done), size-done); zeros > 0 {
				if err := s.skip(zeros); err != nil {
					return err
				}
				done += zeros
				continue
			}
		}
		chunk, err := s.reserve(size - done)
		if err != nil {
			return err
		}
		if n, err := data.ReadAt(chunk, done); n < len(chunk) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		done += int64(len(chunk))
	}
	return nil
}
