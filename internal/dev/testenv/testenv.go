// Package testenv finds what tests need beyond the checkout: the corpus, outside
// tools and our own built programs. What is missing is a skip that names it, and
// in CI a failure.
package testenv

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gpudbg/internal/store/sparse"
	"gpudbg/internal/store/unpack"
	"gpudbg/wave"
)

// Root returns the top of the checkout.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

// SharedDir returns the folder that holds the corpus and the oracle: $GPUDBG_SHARED,
// or "shared" beside the checkout.
func SharedDir() string {
	return cmp.Or(os.Getenv("GPUDBG_SHARED"), filepath.Join(Root(), "..", "shared"))
}

// Missing skips the test for lack of something, or fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Long skips a slow test unless `make test-long` runs it.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("GPUDBG_LONG") == "" {
		t.Skip("needs `make test-long`")
	}
}

// Corpus returns a path in the corpus, such as Corpus(t, "rocm", "assert-gfx942").
func Corpus(t testing.TB, elem ...string) string {
	t.Helper()
	dir := filepath.Join(SharedDir(), "corpus")
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "the corpus in ../shared")
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}

// Cases returns the folders of one part of the corpus, such as "rocm".
func Cases(t testing.TB, part string) []string {
	t.Helper()
	dir := Corpus(t, part)
	entries, err := os.ReadDir(dir)
	var cases []string
	for _, entry := range entries {
		if entry.IsDir() {
			cases = append(cases, filepath.Join(dir, entry.Name()))
		}
	}
	if len(cases) == 0 {
		t.Fatalf("no cases in %s: %v", dir, err)
	}
	return cases
}

// DumpFiles returns the one or two dump files of a corpus case, the GPU's first.
func DumpFiles(caseDir string) []string {
	var files []string
	for _, name := range []string{"gpucore.zst", "core.zst", "hostcore.zst"} {
		if _, err := os.Stat(filepath.Join(caseDir, name)); err == nil {
			files = append(files, filepath.Join(caseDir, name))
		}
	}
	return files
}

// Fixture returns a path in the checkout's fixtures folder.
func Fixture(elem ...string) string {
	return filepath.Join(append([]string{Root(), "fixtures"}, elem...)...)
}

// ReadFile returns a file's contents, unpacked if it is compressed.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	var data []byte
	if err := withContents(path, func(r io.Reader) (err error) { data, err = io.ReadAll(r); return err }); err != nil {
		t.Fatal(err)
	}
	return data
}

// Unpack writes a file's plain contents to a new file in dir, and returns its path.
func Unpack(t testing.TB, path, dir, name string) string {
	t.Helper()
	target := filepath.Join(dir, name)
	if err := UnpackTo(path, target); err != nil {
		t.Fatal(err)
	}
	return target
}

// UnpackTo writes a file's plain contents to target, sparsely.
func UnpackTo(path, target string) error {
	return withContents(path, func(r io.Reader) error {
		f, err := os.Create(target)
		if err != nil {
			return err
		}
		defer f.Close()
		out := sparse.NewWriter(f)
		if _, err := io.Copy(out, r); err != nil {
			return err
		}
		return out.Finish()
	})
}

func withContents(path string, use func(io.Reader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r, err := unpack.NewReader(f)
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}

// Example returns the Starlark script of docs/scripts.md that starts with its file's name.
func Example(t testing.TB, name string) string {
	t.Helper()
	_, rest, found := strings.Cut(string(ReadFile(t, filepath.Join(Root(), "docs", "scripts.md"))), "# "+name+"\n")
	if !found {
		t.Fatalf("the manual has no %s", name)
	}
	text, _, _ := strings.Cut(rest, "```")
	return text
}

// GPUs lists the simulated GPUs to test on: one of each kind, and all of them in a long run.
func GPUs() []wave.Arch {
	gpus := []wave.Arch{"gfx942", "gfx90a", "gfx1201"}
	if os.Getenv("GPUDBG_LONG") != "" {
		gpus = append(gpus, "gfx1100", "gfx1030", "gfx1151", "gfx950")
	}
	return gpus
}

// Lanes is the width of a wave that clang compiles for a GPU by default.
func Lanes(arch wave.Arch) int {
	if strings.HasPrefix(string(arch), "gfx9") {
		return 64
	}
	return 32
}
