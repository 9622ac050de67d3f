package live

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gpudbg/internal/base/elfread"
	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// A dump that would fill the disk loses its start, and what was there must not read as zeros.
func TestDroppedMemoryIsNotRead(t *testing.T) {
	raw := testenv.ReadFile(t, testenv.Unpack(t, testenv.Corpus(t, "cuda", "illegal_inline", "core.zst"), t.TempDir(), "raw"))
	header, _ := elfread.ParseHeader(raw)
	for _, drop := range []int64{0, 1 << 20} {
		file, err := os.Create(filepath.Join(t.TempDir(), "kept"))
		if err != nil {
			t.Fatal(err)
		}
		dump, err := store(file, bufio.NewReader(bytes.NewReader(raw)), header, drop)
		if err != nil {
			t.Fatal(err)
		}
		memory := dump.Snapshot.Memory
		_, err = memory.ReadAt(make([]byte, 4), memory.Map().Mappings[0].Start)
		if _, lost := errors.AsType[*wave.MemoryError](err); lost != (drop > 0) || faultOf(dump.Snapshot) != wave.MemoryViolation {
			t.Errorf("with %d bytes dropped, a read gives %v, and the fault is %v", drop, err, faultOf(dump.Snapshot))
		}
		_ = file.Close()
	}
}

func TestDumpThatWouldFillTheDiskStaysOffIt(t *testing.T) {
	if scratchFor(1<<60, t.TempDir()) != nil || scratchFor(inMemory, t.TempDir()) != nil {
		t.Error("it goes to the disk")
	}
}
