package coredump

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/corefile"
	"gpudbg/wave"
)

// smallSeed returns a stored dump without the code objects that it carries, which have their own fuzz test.
func smallSeed(f *testing.F) []byte {
	dump, err := Open([]string{testenv.Fixture("dumps", "format-1.core.zst")}, Options{})
	if err != nil {
		f.Fatal(err)
	}
	defer dump.Close()
	dump.Image.CodeObjects = nil
	small := slices.DeleteFunc(dump.Image.Memory.(SavedMemory).Saved(), func(r wave.Range) bool { return r.Size() > 64<<10 })
	var seed bytes.Buffer
	if err := Write(&seed, dump.Image, WriteOptions{Keep: small}); err != nil {
		f.Fatal(err)
	}
	return seed.Bytes()
}

func FuzzOpen(f *testing.F) {
	f.Add(smallSeed(f))
	f.Add(testenv.ReadFile(f, testenv.Fixture("cuda", "device_assert.core.zst")))
	packed, err := os.ReadFile(testenv.Fixture("cuda", "device_assert.core.zst"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(packed)
	path := filepath.Join(f.TempDir(), "core")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, identifyErr := Identify(path)
		dump, err := Open([]string{path}, Options{Alone: true})
		if err != nil {
			return
		}
		defer dump.Close()
		if errors.Is(identifyErr, ErrNotDump) {
			t.Errorf("it opens, but Identify says: %v", identifyErr)
		}
		for _, w := range dump.Snapshot.Waves[:min(len(dump.Snapshot.Waves), 4)] {
			_, _ = w.Registers() // they may be missing
		}
		if dump.Image != nil {
			_ = Write(io.Discard, dump.Image, WriteOptions{}) // it may refuse, but not panic
		}
	})
}

func FuzzOwnNotes(f *testing.F) {
	f.Add(byte(0), []byte(`{"version":1,"host":"node7","rank":3,"fault_pages":["0x1000"],"dropped":[{"start":"0x1","end":"0x2"}]}`))
	f.Add(byte(1), encodeMemoryMap(&wave.MemoryMap{Mappings: []wave.Mapping{{Range: wave.RangeOf(4096, 4096), Path: "/lib"}, {Range: wave.RangeOf(8192, 1), Path: "/lib"}}}))
	f.Add(byte(2), []byte("\x09\x00\x00\x00file:///a\x7fELF"))
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		var own ownNotes
		if own.read(&corefile.Note{Type: infoNote + uint32(kind%3), Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}) != nil {
			return
		}
		if m := own.memoryMap; m != nil && !reflect.DeepEqual(decodeMemoryMap(encodeMemoryMap(m)), m) {
			t.Errorf("the map %+v changes when written and read", m)
		}
		for uri, object := range own.codeObjects {
			if file, err := io.ReadAll(object); err != nil || uri+string(file) != string(data[4:]) {
				t.Errorf("got %q and %q, %v", uri, file, err)
			}
		}
	})
}
