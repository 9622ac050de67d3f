package unpack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/klauspost/compress/zstd"

	"gpudbg/internal/base/terminal"
)

// A zstd frame says how far back it may refer, and the decoder takes that much
// memory. Six bytes can ask for gigabytes, so a file gets a window in
// proportion to its size. Most frames that ask for more never use it.
const (
	// leastWindow is what `zstd --long` uses, and all that `zstd -d` allows unasked.
	leastWindow = 1 << 27
	// maxWindow is that of `zstd --long=31`.
	maxWindow           = 1 << 31
	windowPerPackedByte = 32
)

// NewPeekReader is [NewReader] for a caller that reads at most limit bytes, a power
// of two. Those cannot refer further back than that, so no larger window is set aside.
func NewPeekReader(r io.Reader, limit uint64) (io.ReadCloser, error) {
	stream, _ := narrow(bufio.NewReader(r), limit)
	return NewReader(stream)
}

// windowFor returns a power of two.
func windowFor(packedSize int64) uint64 {
	wanted := uint64(min(packedSize, maxWindow/windowPerPackedByte)) * windowPerPackedByte
	return 1 << (bits.Len64(max(wanted, leastWindow)) - 1)
}

// narrow rewrites the first frame's header if it asks for more than window.
func narrow(packed *bufio.Reader, window uint64) (stream io.Reader, narrowed bool) {
	const magicSize, singleSegment, smallestWindowLog = 4, 1 << 5, 10
	var header zstd.Header
	start, _ := packed.Peek(zstd.HeaderMaxSize) // the decoder names a header that is cut off
	if header.Decode(start) != nil || header.Skippable {
		return packed, false
	}
	// A single segment has no byte for its window, which is its whole length.
	asked, oldSize := header.WindowSize, magicSize+2
	if header.SingleSegment {
		asked, oldSize = header.FrameContentSize, magicSize+1
	}
	if asked <= window {
		return packed, false
	}
	head := bytes.Clone(start[:magicSize])
	head = append(head, start[magicSize]&^singleSegment, byte(bits.Len64(window)-1-smallestWindowLog)<<3)
	_, _ = packed.Discard(oldSize) // they have been peeked at
	return io.MultiReader(bytes.NewReader(head), packed), true
}

type zstdReader struct {
	io.ReadCloser
	window   uint64
	narrowed bool
}

func newZstdReader(packed *bufio.Reader, window uint64) (io.ReadCloser, error) {
	stream, narrowed := narrow(packed, window)
	decoder, err := zstd.NewReader(stream, zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	if err != nil {
		return nil, err
	}
	return &zstdReader{decoder.IOReadCloser(), window, narrowed}, nil
}

func (z *zstdReader) Read(p []byte) (int, error) {
	n, err := z.ReadCloser.Read(p)
	ended := err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if !ended && (z.narrowed || errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded)) {
		err = fmt.Errorf("%w; it may need a window over the limit of %s: unpack it first with `zstd -d --long=31`", err, terminal.Size(z.window))
	}
	return n, err
}
