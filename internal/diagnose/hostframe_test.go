package diagnose_test

import (
	"testing"

	"gpudbg/internal/diagnose"
	"gpudbg/wave"
)

func TestToolkitsHeadersAreNotTheUsersLine(t *testing.T) {
	for _, header := range []string{
		"/usr/local/cuda/bin/../targets/x86_64-linux/include/cccl/cub/device/dispatch.cuh",
		"/opt/rocm-6.4.3/include/rocprim/device/device_scan.hpp",
		"/usr/include/c++/13/bits/invoke.h",
	} {
		stack := diagnose.HostStackOf(wave.HostStack{
			{Language: wave.Native, Function: "invoke<int>", File: header, Line: 333},
			{Language: wave.Native, Function: "main", File: "/src/include/sort.cu", Line: 9},
		})
		if got := stack.Where(); got != "sort.cu:9" {
			t.Errorf("through %s: %s", header, got)
		}
	}
}
