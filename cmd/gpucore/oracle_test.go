package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
)

// TestWavesAgreeWithAMDsLibrary holds `waves --json` against the answers that librocm-dbgapi gave.
func TestWavesAgreeWithAMDsLibrary(t *testing.T) {
	gpucore, python, compare := testenv.Program(t, "gpucore"), testenv.Tool(t, "python3"), testenv.Corpus(t, "..", "oracle", "compare")
	for _, part := range []string{"matrix", "rocm", "shapes", "scale"} {
		for _, dir := range testenv.Cases(t, part) {
			t.Run(part+"/"+filepath.Base(dir), func(t *testing.T) {
				t.Parallel()
				args := []string{"waves", "--json"}
				if part != "scale" {
					args = append(args, "--registers", "--lds")
				} else if strings.HasSuffix(dir, "x8") || strings.HasSuffix(dir, "gib") {
					testenv.Long(t)
				}
				listing, err := exec.Command(gpucore, append(args, testenv.DumpFiles(dir)...)...).Output()
				if err != nil {
					t.Fatal(err)
				}
				expected := filepath.Join(dir, "expected-registers.json.zst")
				if _, err := os.Stat(expected); err != nil {
					expected = filepath.Join(dir, "expected.json.zst")
				}
				cmd := exec.Command(python, compare, expected, "-")
				cmd.Stdin = bytes.NewReader(listing)
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s", err, output)
				}
			})
		}
	}
}
