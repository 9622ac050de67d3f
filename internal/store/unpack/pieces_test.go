package unpack

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// mixed has noise, zeros and runs of other bytes, none of them aligned.
func mixed(size int) (plain []byte) {
	random := rand.NewChaCha8([32]byte{})
	for kind := 0; len(plain) < size; kind++ {
		part := bytes.Repeat([]byte{byte(kind % 4)}, 300_001)
		if kind%4 > 1 {
			_, _ = random.Read(part)
		}
		plain = append(plain, part...)
	}
	return plain[:size]
}

func zstdOf(plain []byte) []byte {
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	return z.EncodeAll(plain, nil)
}

func TestBulkIsLeftOutAndFetchedIfItIsRead(t *testing.T) {
	defer func(usual int64) { bulkBudget = usual }(bulkBudget)
	bulkBudget = 1 << 20
	plain, path := mixed(40<<20+5), filepath.Join(t.TempDir(), "core.zst")
	check(t, os.WriteFile(path, zstdOf(plain), 0o600))
	open := func() *File {
		f, err := Open(path, Options{Plan: func([]byte) (Plan, error) { return Plan{Bulk: []Span{{100, 39 << 20}}}, nil }})
		check(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	read := func(f *File, offset, size int) {
		got := make([]byte, size)
		n, err := f.ReadAt(got, int64(offset))
		if want := plain[offset:min(offset+size, len(plain))]; !bytes.Equal(got[:n], want) || (err == nil) != (n == size) {
			t.Errorf("%d bytes at %d: got %d that differ, and %v", size, offset, n, err)
		}
	}
	f := open()
	read(f, 39<<20, 2<<20)
	if f.Size != int64(len(plain)) || f.Damage != nil || f.pieces.spool.file != nil || f.pieces.later.stream != nil {
		t.Errorf("%d bytes with %v took a spool of %d, or a second pass", f.Size, f.Damage, f.pieces.spool.used.Load())
	}
	if got, want := f.ZerosAt(7, 1<<30), int64(300_001/pieceSize*pieceSize-7); got != want || f.ZerosAt(7, 9) != 9 {
		t.Errorf("got %d zeros, want %d", got, want)
	}
	var readers sync.WaitGroup
	for first := range 3 {
		readers.Go(func() {
			for offset := 38<<20 + first*99_999; offset > 0; offset -= 700_000 {
				read(f, offset, 200_000)
			}
		})
	}
	if readers.Wait(); f.pieces.later.lead > 8*firstLead {
		t.Errorf("reading backwards took more than two passes")
	}

	f = open()
	check(t, os.Truncate(path, 1<<20))
	if _, err := io.Copy(io.Discard, io.NewSectionReader(f, 0, f.Size)); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("a file that was cut meanwhile gave %v", err)
	}
}

// FuzzZstd holds the stream with its runs written out against the decoder alone.
func FuzzZstd(f *testing.F) {
	runs := zstdOf(bytes.Repeat([]byte{7}, 300_000))
	f.Add(runs)
	f.Add(bytes.Join([][]byte{runs, []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), zstdOf(make([]byte, 1<<17)), zstdOf([]byte("end"))}, nil))
	f.Add(runs[:len(runs)-5])
	f.Add([]byte("\x28\xb5\x2f\xfd\x00\x00\x02\x00\x00a\x1b\x00\x00b"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		const window, most = 1 << 20, 4 << 20
		alone, _ := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1))
		want, wantErr := io.ReadAll(io.LimitReader(alone, most))
		ours, _ := openZstd(bytes.NewReader(packed), window)
		if got, err := io.ReadAll(io.LimitReader(ours, most)); !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Errorf("got %d bytes and %v, want %d and %v", len(got), err, len(want), wantErr)
		}
	})
}

func TestPiecesComeBackWhereverTheDecodersBlocksEnd(t *testing.T) {
	for _, size := range []int{1, pieceSize, headSize, headSize + 1, 9<<20 + 5} {
		plain, path := mixed(size), filepath.Join(t.TempDir(), "core.zst")
		var packed []byte
		for frame := range slices.Chunk(plain, 3*pieceSize-777) {
			packed = append(packed, zstdOf(frame)...)
		}
		for _, cut := range []bool{false, size > 2*headSize} {
			if cut {
				packed = packed[:len(packed)*2/3]
			}
			check(t, os.WriteFile(path, packed, 0o600))
			f, err := Open(path, Options{})
			check(t, err)
			got, err := io.ReadAll(io.NewSectionReader(f, 0, f.Size))
			check(t, errors.Join(err, f.Close()))
			if !bytes.HasPrefix(plain, got) || len(got) < size/2 || (len(got) < size) != cut || (f.Damage != nil) != cut {
				t.Errorf("of %d bytes (cut: %v), %d came back, with %v", size, cut, len(got), f.Damage)
			}
		}
	}
}
