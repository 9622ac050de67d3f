// NVIDIA's profiling interface, which torch.profiler uses, takes the place of the driver's dump for good.
// The kernel is not told, and goes on putting faults off, so the next one would hang the job.
#include "runtime.h"

#define STARTS_PROFILER(name) \
  HOOK(Status, name, Word a, Word b, Word c, Word d) { return give_up_dumps(), CALL(name, a, b, c, d); }

STARTS_PROFILER(cuptiSubscribe)
STARTS_PROFILER(cuptiSubscribe_v2)
STARTS_PROFILER(cuptiActivityEnable)
STARTS_PROFILER(cuptiActivityEnableContext)
STARTS_PROFILER(cuptiActivityRegisterCallbacks)
STARTS_PROFILER(cuptiProfilerInitialize)
