package collect

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"testing"

	"gpudbg/elfwriter"
	"gpudbg/internal/dev/testcore"
)

// FuzzSpool follows any headers with more bytes than may fit, so that segments are dropped.
func FuzzSpool(f *testing.F) {
	const segmentSize, headersSize = 32 << 10, 256
	filler := bytes.Repeat([]byte{1}, 4*segmentSize)
	core := elfwriter.Core{Machine: elf.EM_AMDGPU}
	for i := range uint64(3) {
		core.Segments = append(core.Segments, elfwriter.Segment{Address: (i + 1) << 20, Data: bytes.NewReader(filler[:segmentSize])})
	}
	var seed bytes.Buffer
	_, err := core.WriteTo(&seed)
	testcore.Check(f, err)
	f.Add(seed.Bytes()[:headersSize], uint8(30))
	f.Add(seed.Bytes()[:headersSize], uint8(255))
	f.Fuzz(func(t *testing.T, head []byte, blocks uint8) {
		q := &quota{dir: t.TempDir(), limit: int64(blocks) << 12, warnings: new([]string)}
		testcore.Check(t, os.Mkdir(filepath.Join(q.dir, waitingDir), 0o700))
		testcore.Check(t, os.WriteFile(filepath.Join(q.dir, waitingDir, lockName), nil, 0o600))
		room, err := q.open()
		testcore.Check(t, err)
		defer room.close()
		file, err := os.Create(room.draftPath())
		testcore.Check(t, err)
		defer file.Close()
		_ = spool(file, bytes.NewReader(append(bytes.Clone(head), filler...)), room) // the quota holds either way
		if _, space := contents(q.dir); space > q.limit {
			t.Errorf("%d bytes are used, of a quota of %d", space, q.limit)
		}
	})
}
