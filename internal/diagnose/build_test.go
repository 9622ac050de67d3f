package diagnose_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// build is one way to compile kernels.
type build struct {
	arch  wave.Arch
	flags string
}

func (b build) String() string { return string(b.arch) + strings.ReplaceAll(b.flags, " ", "") }

var compiled sync.Map

func (b build) object(t testing.TB) []byte {
	t.Helper()
	if object, ok := compiled.Load(b); ok {
		return object.([]byte)
	}
	object := b.compile(t, "testdata/bugs.hip")
	compiled.Store(b, object)
	return object
}

func (b build) compile(t testing.TB, source string) []byte {
	t.Helper()
	out := filepath.Join(t.TempDir(), "kernels.co")
	args := append(strings.Fields(b.flags), "-x", "hip", "--offload-device-only", "--offload-arch="+string(b.arch),
		"--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-fuse-cuid=none", "-I", testenv.Fixture("kernels"), "-o", out, source)
	if text, err := exec.Command(testenv.Tool(t, "clang"), args...).CombinedOutput(); err != nil {
		t.Fatalf("compiling for %v: %v\n%s", b, err, text)
	}
	return testenv.ReadFile(t, out)
}
