package triage

import "testing"

func TestCollectiveKernels(t *testing.T) {
	for kernel, want := range map[Text]bool{"ncclDevKernel_Generic_1": true, "mscclKernel_Sum_float_LL_false": true, "handoff": false} {
		if isCollectiveKernel(kernel) != want {
			t.Errorf("%s: want %v", kernel, want)
		}
	}
}
