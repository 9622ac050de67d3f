package diagnose

import "testing"

func TestCollectiveKernels(t *testing.T) {
	for kernel, want := range map[Text]bool{
		"ncclDevKernel_Generic_1": true, "ncclSymkDevKernel_AllGather_LL": true, "ncclAllReduceRingLLKernel_sum_f32": true,
		"rccl_main_kernel": true, "mscclKernel_Sum_float_LL_false": true, "handoff": false, "pack_for_nccl_kernel": false,
	} {
		if IsCollective(kernel) != want {
			t.Errorf("%s: want %v", kernel, want)
		}
	}
}
