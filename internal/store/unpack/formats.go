package unpack

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/mholt/archives"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gpudbg/internal/base/terminal"
)

// compressions are asked one by one, as archives.Identify also guesses at formats
// that have no magic number, and so takes some logs for them.
var compressions = []archives.Compression{archives.Zstd{}, archives.Gz{}, archives.Xz{}, archives.Lz4{}, archives.Bz2{}}

// Endings are those of the names of compressed files.
var Endings = []string{".zst", ".gz", ".xz", ".lz4", ".bz2"}

// PlainName returns a name without the ending that says that its file is compressed.
func PlainName(path string) string {
	if ending := filepath.Ext(path); slices.Contains(Endings, ending) {
		return strings.TrimSuffix(path, ending)
	}
	return path
}

const magicSize = 8

func matches(format archives.Format, start []byte) bool {
	result, _ := format.Match(context.Background(), "", bytes.NewReader(start)) // bytes in memory can be read
	return result.ByStream
}

func compressionOf(start []byte) archives.Compression {
	if bytes.HasPrefix(start, []byte("\x50\x2a\x4d\x18")) { // pzstd begins with a skippable frame
		return archives.Zstd{}
	}
	for _, format := range compressions {
		if matches(format, start) {
			return format
		}
	}
	return nil
}

// IsPacked reports whether a file is compressed.
func IsPacked(r io.ReaderAt) bool {
	var start [magicSize]byte
	n, _ := r.ReadAt(start[:], 0) // a short or unreadable file fails later, with a better message
	return compressionOf(start[:n]) != nil
}

// NewReader returns the contents of r, unpacked if need be. Closing it does not close r.
func NewReader(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(magicSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch format := compressionOf(start).(type) {
	case nil:
		return io.NopCloser(buffered), nil
	case archives.Zstd:
		window := windowFor(r)
		format.DecoderOptions = []zstd.DOption{zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false)}
		plain, err := format.OpenReader(buffered)
		return zstdReader{plain, window}, err
	default:
		plain, err := format.OpenReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("the compressed data is damaged: %w", err)
		}
		return plain, nil
	}
}

// windowFor bounds how far back a zstd frame may refer. The decoder takes that much
// memory, and six bytes can ask for gigabytes, so it grows with a file's size from
// what `zstd --long` uses to what `zstd --long=31` does.
func windowFor(r io.Reader) uint64 {
	const least, most, perPackedByte = 1 << 27, 1 << 31, 32
	if file, ok := r.(interface{ Size() int64 }); ok {
		return uint64(max(least, min(file.Size(), most/perPackedByte)*perPackedByte))
	}
	return least
}

type zstdReader struct {
	io.ReadCloser
	window uint64
}

func (z zstdReader) Read(p []byte) (int, error) {
	n, err := z.ReadCloser.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("it needs a window over the limit of %s: unpack it first with `zstd -d --long=31`", terminal.Size(z.window))
	}
	return n, err
}

// Text returns r as UTF-8 without a byte order mark. UTF-16 is known by its mark.
func Text(r *bufio.Reader) io.Reader {
	// No mark starts with ASCII, and copying a large log would cost a third of its scan.
	if start, _ := r.Peek(1); len(start) == 1 && start[0] < 0x80 {
		return r
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
