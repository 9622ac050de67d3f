package cuda

import (
	"os"
	"path/filepath"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
	"gpudbg/internal/dev/testenv"
)

// A script whose host code was edited runs its kernel from Triton's cache.
func TestARunningScriptIsNotTakenForEdited(t *testing.T) {
	snapshot, dir := open(t, corpusDump(t, "triton_oob")).Snapshot, t.TempDir()
	script := testenv.ReadFile(t, testenv.Corpus(t, "cuda", "triton_oob", "paged_copy.py"))
	if err := os.WriteFile(filepath.Join(dir, "paged_copy.py"), append(script, "print('done')\n"...), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, live := range []bool{true, false} {
		table := symbols.New(snapshot, symbols.Options{SearchPath: []string{dir}, Live: live})
		source, err := table.Source(table.Places(snapshot.Waves[0].PC)[0].File)
		if err != nil || source.Changed == live || (len(table.Checksums()) == 1) != live {
			t.Errorf("live: %v: %v, warnings %q", live, err, table.Warnings())
		}
	}
}
