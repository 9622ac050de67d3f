package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Pythons returns the path of a CPython of each version that can be read, by version. .ci/run installs them.
func Pythons(t testing.TB) map[string]string {
	t.Helper()
	cache, _ := os.UserCacheDir() // Without one, none is found.
	found := map[string]string{}
	for _, version := range []string{"3.10", "3.11", "3.12", "3.13", "3.14"} {
		found[version] = filepath.Join(cache, "gpudbg", "pythons", version, "bin", "python")
		if _, err := os.Stat(found[version]); err != nil {
			Missing(t, "Python "+version+", which .ci/run installs")
		}
	}
	return found
}
