package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"gpudbg/internal/store/corefile"
)

// benchPacked measures explaining compressed dumps beside zstd's only checking them.
func benchPacked(b *bench) error {
	weights, err := b.withWeights()
	if err != nil {
		return err
	}
	for _, c := range []struct{ name, path string }{
		{"1 GiB of weights", weights},
		{"sparse-6gib", b.shared("corpus", "scale", "sparse-6gib", "core.zst")},
		{"mi300x-x8", b.shared("corpus", "scale", "mi300x-x8", "core.zst")},
		{"full_grid", b.shared("corpus", "cuda", "full_grid", "core.zst")},
	} {
		explain := []string{b.program("gpucore"), "explain", c.path}
		t, err := medians(3, command(explain...), command("zstd", "-qt", c.path))
		if err != nil {
			return err
		}
		peak, err := peakMemory(explain...)
		if err != nil {
			return err
		}
		b.atMost("explain .zst, "+c.name+": times zstd -t", ratio(t[0], t[1]), 1.3, versus(t[0], t[1]))
		b.atMost("  MiB written to disk", float64(peak.written), 300, fmt.Sprintf("%.0f MiB resident", peak.resident))
	}
	return nil
}

// withWeights makes a dump that is nearly all data which hardly shrinks, as a training job's is:
// the small one with a large segment, of which the first GiB has become bfloat16 numbers.
func (b *bench) withWeights() (string, error) {
	const size = 1 << 30
	core, err := b.unpacked("scale/sparse-6gib/core.zst")
	if err != nil {
		return "", err
	}
	f, err := os.Open(core)
	if err != nil {
		return "", err
	}
	defer f.Close()
	headers, err := corefile.ReadHeaders(f)
	if err != nil {
		return "", err
	}
	large := slices.MaxFunc(headers.Loads, func(a, b corefile.Segment) int { return cmp.Compare(a.Size, b.Size) })
	if large.Size < size {
		return "", errors.New("sparse-6gib has no large segment")
	}
	packed := filepath.Join(b.dir, "weights.zst")
	zstd := exec.Command("zstd", "-q", "-1", "-o", packed)
	zstd.Stdin = io.MultiReader(io.NewSectionReader(f, 0, large.Offset), io.LimitReader(weights{rand.NewChaCha8([32]byte{})}, size),
		io.NewSectionReader(f, large.Offset+size, headers.Length()))
	if output, err := zstd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("zstd: %w: %s", err, output)
	}
	return packed, command("sync", packed)()
}

// weights have random signs and fractions, and few exponents.
type weights struct{ random *rand.ChaCha8 }

func (w weights) Read(p []byte) (int, error) {
	n, err := w.random.Read(p)
	for i := 1; i < n; i += 2 {
		p[i] = p[i]&0x81 | 0x3c
	}
	return n, err
}
