package damage

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testcore"
	"gpudbg/internal/dev/testenv"
)

// bomb returns a zstd frame of head and then zeros, which asks for a window of 2^windowLog bytes.
// It has no last block, so that a reader who gets to its end says so.
func bomb(head []byte, zeros int, windowLog byte) []byte {
	const blockSize, raw, repeated = 128 << 10, 0, 2
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3}
	block := func(kind, size int, contents ...byte) {
		header := size<<3 | kind
		frame = append(append(frame, byte(header), byte(header>>8), byte(header>>16)), contents...)
	}
	for part := range slices.Chunk(head, blockSize) {
		block(raw, len(part), part...)
	}
	for range zeros / blockSize {
		block(repeated, blockSize, 0)
	}
	return frame
}

func TestDecompressionBombs(t *testing.T) {
	const endless, sectionTable, entrySize = 250 << 30, 40, 54
	core := testenv.ReadFile(t, testenv.Fixture("dumps", "format-1.core.zst"))
	with := func(offset int, value uint16) []byte {
		changed := slices.Clone(core)
		binary.LittleEndian.PutUint16(changed[offset:], value)
		return changed
	}
	claiming, err := os.ReadFile(forge(1, 1).write(t))
	testcore.Check(t, err)
	const loadSizes = 64 + 56 + 32
	copy(claiming[loadSizes:], pack[uint64](2<<30, 2<<30))

	for name, c := range map[string]struct {
		packed []byte
		// refusal is empty where the dump is read.
		refusal string
	}{
		"zeros":                  {bomb(nil, endless, 20), "not an ELF file"},
		"zeros, largest window":  {bomb(nil, endless, 41), "a window over the limit"},
		"after a dump":           {bomb(core, endless, 20), ""},
		"after a section table":  {bomb(with(sectionTable, 64), endless, 20), ""},
		"after a damaged header": {bomb(with(entrySize, 1), endless, 20), "header is damaged"},
		"claimed, long window":   {bomb(claiming[:1<<20], endless, 27), ""},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "core.zst")
			testcore.Check(t, os.WriteFile(path, c.packed, 0o600))
			got := gpucore(t, "explain", path)
			if strings.Contains(got.stderr, "compressed data is damaged (") || got.failed != (c.refusal != "") || !strings.Contains(got.stderr, c.refusal) {
				t.Errorf("want %q, got %s", c.refusal, got.stderr)
			}
		})
	}
}

// Half a pair makes gpucore look into every file beside it.
func TestBombsBesideADump(t *testing.T) {
	pair := testcore.Of(t, "rocm/oob_store-gfx942")
	for i := range 8 {
		path := filepath.Join(filepath.Dir(pair.Paths[0]), fmt.Sprintf("core.%d.zst", i))
		testcore.Check(t, os.WriteFile(path, bomb(nil, 1<<36, 31), 0o600))
	}
	if alone, both := gpucore(t, "waves", pair.Paths[0]), gpucore(t, "waves", pair.Paths[0], pair.Paths[1]); alone != both || both.failed {
		t.Errorf("got %v, want %v", alone, both)
	}
}
