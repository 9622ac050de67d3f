// Package libraries gives tests the GPU code of AMD's real libraries and of Triton, which `make libraries` fetches.
package libraries

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/internal/sim/codeobject"
	"gpudbg/wave"
)

// GPUs are those whose code is measured.
var GPUs = []wave.Arch{"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"}

// Names are the folders that hold a library each.
var Names = []string{"librocblas5", "libhipblaslt1", "librccl1", "librocrand1", "librocsparse1", "triton-kernels"}

// ErrNotFetched means that GPUDBG_LIBRARIES names no folder.
var ErrNotFetched = errors.New("needs `make libraries`")

// Files is [Find] for a test.
func Files(t testing.TB, library string, parts ...string) []string {
	t.Helper()
	files, err := Find(library, parts...)
	if errors.Is(err, ErrNotFetched) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return files
}

// Find lists the files of a library that hold GPU code and whose names have all the parts.
func Find(library string, parts ...string) (files []string, err error) {
	dir := os.Getenv("GPUDBG_LIBRARIES")
	if dir == "" {
		return nil, ErrNotFetched
	}
	err = filepath.WalkDir(filepath.Join(dir, library), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		holdsCode := strings.HasSuffix(name, ".co") || strings.HasSuffix(name, ".hsaco") || strings.HasPrefix(name, "lib") && strings.Contains(name, ".so.")
		if holdsCode && entry.Type().IsRegular() && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(name, part) }) {
			files = append(files, path)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no GPU code with %q in its name", library, parts)
	}
	return files, err
}

// Each visits a library's code objects for [GPUs].
func Each(t testing.TB, library string, visit func(arch wave.Arch, object []byte)) {
	for _, path := range Files(t, library) {
		name := filepath.Base(path)
		if strings.Contains(name, "gfx") && !slices.ContainsFunc(GPUs, func(arch wave.Arch) bool { return strings.Contains(name, string(arch)) }) {
			continue
		}
		objects, err := codeobject.Split(testenv.ReadFile(t, path))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for _, object := range objects {
			if arch := codeobject.ArchOf(object); slices.Contains(GPUs, arch) {
				visit(arch, object)
			}
		}
	}
}
