package unpack

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestAWideWindowMattersOnlyIfUsed(t *testing.T) {
	const window = 1 << 18
	noise := make([]byte, 2*window)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	for _, single := range []bool{false, true} {
		encoder, err := zstd.NewWriter(nil, zstd.WithSingleSegment(single), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
		if err != nil {
			t.Fatal(err)
		}
		read := func(plain []byte) ([]byte, error) {
			r, err := newZstdReader(bufio.NewReader(bytes.NewReader(encoder.EncodeAll(plain, nil))), window)
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			return io.ReadAll(r)
		}
		near := slices.Concat(noise, noise[len(noise)-1000:])
		if got, err := read(near); err != nil || !bytes.Equal(got, near) {
			t.Errorf("single segment %v: got %d of %d bytes, and %v", single, len(got), len(near), err)
		}
		if _, err := read(slices.Concat(noise, noise)); err == nil || !strings.Contains(err.Error(), "zstd -d --long") {
			t.Errorf("single segment %v: a far match gives %v", single, err)
		}
	}
}

func TestWindowGrowsWithTheFile(t *testing.T) {
	for size, want := range map[int64]uint64{0: 128 << 20, 7 << 20: 128 << 20, 9 << 20: 256 << 20, 64 << 20: 2 << 30, 1 << 62: 2 << 30} {
		if got := windowFor(size); got != want {
			t.Errorf("%d bytes: got %d, want %d", size, got, want)
		}
	}
}
