package unpack

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gpudbg/internal/base/terminal"
)

// opener starts to unpack. window is the most that a zstd frame may refer back.
type opener func(packed io.Reader, window uint64) (io.Reader, error)

// compressions has each format by its magic number. One library for all of them, mholt/archives,
// would add a sixth to the time of explaining a small dump, by what it links and initialises.
var compressions = map[string]opener{
	"\x28\xb5\x2f\xfd": openZstd,
	"\x50\x2a\x4d\x18": openZstd, // pzstd begins with a skippable frame
	"\x1f\x8b":         func(r io.Reader, _ uint64) (io.Reader, error) { return gzip.NewReader(r) },
	"\xfd7zXZ\x00":     func(r io.Reader, _ uint64) (io.Reader, error) { return xz.NewReader(r, 0) },
	"\x04\x22\x4d\x18": func(r io.Reader, _ uint64) (io.Reader, error) { return lz4.NewReader(r), nil },
	"BZh":              func(r io.Reader, _ uint64) (io.Reader, error) { return bzip2.NewReader(r), nil },
}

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

func compressionOf(start []byte) opener {
	for magic, open := range compressions {
		if bytes.HasPrefix(start, []byte(magic)) {
			return open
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
	plain, err := openStream(r)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(plain), nil
}

func openStream(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(magicSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	open := compressionOf(start)
	if open == nil {
		return buffered, nil
	}
	plain, err := open(buffered, windowFor(r))
	if err != nil {
		return nil, fmt.Errorf("the compressed data is damaged: %w", err)
	}
	return plain, nil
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

func openZstd(packed io.Reader, window uint64) (io.Reader, error) {
	decoder, err := zstd.NewReader(&runFiller{packed: bufio.NewReader(packed)}, zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	return zstdReader{decoder, window}, err
}

// zstdReader starts no goroutine, so it needs no closing.
type zstdReader struct {
	decoder *zstd.Decoder
	window  uint64
}

func (z zstdReader) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	return n, z.explained(err)
}

func (z zstdReader) explained(err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("it needs a window over the limit of %s: unpack it first with `zstd -d --long=31`", terminal.Size(z.window))
	}
	return err
}

// Text returns r as UTF-8 without a byte order mark. UTF-16 is known by its mark.
func Text(r *bufio.Reader) io.Reader {
	// No mark starts with ASCII, and copying a large log would cost a third of its scan.
	if start, _ := r.Peek(1); len(start) == 1 && start[0] < 0x80 {
		return r
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
