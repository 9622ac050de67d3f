package cuda

import (
	"bytes"
	"testing"

	"gpudbg/internal/dev/testenv"
)

func TestFoldingLosesNothing(t *testing.T) {
	for _, name := range []string{"callers_debug", "hang_split", "gone"} {
		dump := shrunk(t, open(t, Fixture(t, name)), least)
		folded := fold(bytes.Clone(dump))
		if _, err := unfold(bytes.Clone(folded[:len(folded)-1])); err == nil {
			t.Errorf("%s unfolds without its last byte", name)
		}
		if got, err := unfold(folded); err != nil || !bytes.Equal(got, dump) {
			t.Errorf("%s has changed (%v)", name, err)
		}
	}
}

func TestStoredPackedDumpsOpenWhole(t *testing.T) {
	want := describe(open(t, Fixture(t, "gone")))
	for _, name := range []string{"packed-cuda.core.zst", "folded-1-cuda.core.zst"} {
		d := open(t, testenv.ReadFile(t, testenv.Fixture("dumps", name)))
		if got := describe(d); got != want || d.Snapshot.Queues[0].Orphan == nil {
			t.Errorf("%s:\n%s\nwant\n%s", name, got, want)
		}
	}
}

func FuzzUnfold(f *testing.F) {
	f.Add(fold(shrunk(f, open(f, Fixture(f, "null_field")), least)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if dump, _ := unfold(bytes.Clone(data)); len(dump) > len(data) {
			t.Errorf("%d bytes became %d", len(data), len(dump))
		}
	})
}
