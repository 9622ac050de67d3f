package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"gpudbg/internal/dev/testwave"
)

// The same spin is a hang of its own under another name. The real library is in libraries_test.go.
func TestCollectiveOnlyWaits(t *testing.T) {
	for kernel, waits := range map[string]bool{"ncclDevKernel_Generic": true, "own": false} {
		m := newMachine(t, "gfx942", nil)
		m.write("spin.hip", fmt.Sprintf(`extern "C" __attribute__((global)) void %s(volatile int *flag) { while (!*flag) {} }`, kernel))
		m.write("spin.co", string(testwave.Compile(t, m.path("spin.hip"), m.arch, "-O2")))
		job := m.start("gpudbg watch -o dumps --hang-after 1s -- gpusim app --code spin.co --arg buf:4")
		job.await("gpudbg: wrote")
		if text := m.run("gpucore explain --json " + m.dumps(1)[0]); strings.Contains(text, `"absent_peer"`) != waits {
			t.Errorf("%s: %s", kernel, text)
		}
		job.signal(syscall.SIGTERM)
		job.ends(-int(syscall.SIGTERM))
	}
}
