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

// The outer dump alone shows a warp that spins, and no fault.
func TestCutOffPackedDumpIsWholeOrSaysSo(t *testing.T) {
	data := packed(t, open(t, Fixture(t, "gone")))
	outer, err := openFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	want, inner := describe(open(t, data)), outer.child(rowID{}, packedDump)
	for size := outer.child(rowID{}, metadata).offset; size < uint64(len(data)); size += 1 + uint64(len(data)-int(size))/200 {
		d := open(t, data[:size])
		whole := len(d.Snapshot.Queues) > 0 && d.Snapshot.Queues[0].Orphan != nil
		if whole == d.Snapshot.Incomplete || len(d.Snapshot.Warnings) == 0 || size > inner.offset+inner.size+16 && describe(d) != want {
			t.Fatalf("%d of %d bytes: has the fault: %v, warnings: %q", size, len(data), whole, d.Snapshot.Warnings)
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
