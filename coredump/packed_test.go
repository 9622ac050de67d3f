package coredump

import (
	"io"
	"os"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/store/unpack"
)

func TestOnlyBuffersAreBulk(t *testing.T) {
	for name, want := range map[string]int64{"scale/sparse-6gib": 6, "scale/mi300x-x8": 0, "cuda/full_grid": 0} {
		f, err := os.Open(testenv.Corpus(t, name, "core.zst"))
		if err != nil {
			t.Fatal(err)
		}
		stream, _ := unpack.NewReader(f)
		head, _ := io.ReadAll(io.LimitReader(stream, 1<<20))
		f.Close()
		plan, err := planUnpacking(head)
		var bulk int64
		for _, span := range plan.Bulk {
			bulk += max(span.End-span.Start, 0)
		}
		if err != nil || bulk != want<<30 {
			t.Errorf("%s: %d bytes of bulk and %v, want %d GiB", name, bulk, err, want)
		}
	}
}
