package diagnose_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gpudbg/internal/dev/testenv"
	"gpudbg/wave"
)

// build is one way to compile testdata/bugs.hip.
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
	out := filepath.Join(t.TempDir(), "bugs.co")
	args := append(strings.Fields(b.flags), "-x", "hip", "--offload-device-only", "--offload-arch="+string(b.arch),
		"--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-fuse-cuid=none", "-o", out, "testdata/bugs.hip")
	if text, err := exec.Command(testenv.Tool(t, "clang"), args...).CombinedOutput(); err != nil {
		t.Fatalf("compiling for %v: %v\n%s", b, err, text)
	}
	object, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	compiled.Store(b, object)
	return object
}
