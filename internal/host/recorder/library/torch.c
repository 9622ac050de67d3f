// PyTorch, on either vendor. Both functions are called from one of its libraries into another.
// Their names spell out their arguments, so a version that changes those is not hooked.
#include "library.h"

// c10::reportMemoryUsageToProfiler, which the caching allocator calls for each block, with or without a profiler.
#define REPORT_MEMORY _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
// torch::autograd::Engine::execute, which gives the backward pass to other threads and waits for them.
#define RUN_BACKWARD _ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_
#define EXPANDED(macro, ...) macro(__VA_ARGS__)

EXPANDED(HOOK, void, REPORT_MEMORY, Word address, int64_t size, Word allocated, Word reserved, uint16_t device) {
  enum { CPU = 0 };
  if ((uint8_t)device != CPU && size > 0) note_allocation(POOL, address, size);
  if ((uint8_t)device != CPU && size < 0) note_free(POOL, address);
  __auto_type real = EXPANDED(REAL, REPORT_MEMORY);
  if (real) real(address, size, allocated, reserved, device);
}

// A std::vector, which the callee builds where the caller says.
struct tensors {
  Word begin, end, capacity;
};

EXPANDED(HOOK, struct tensors, RUN_BACKWARD, Word engine, Word roots, Word inputs, Word keep, Word create, Word accumulate, Word outputs) {
  if (shared_record()) add_traced_event((struct event){.kind = BACKWARD}, false);
  return EXPANDED(REAL, RUN_BACKWARD)(engine, roots, inputs, keep, create, accumulate, outputs);
}
