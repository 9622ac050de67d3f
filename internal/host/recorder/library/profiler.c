// NVIDIA's profiling interface, which torch.profiler uses, takes the place of the driver's dump for good.
// But at a fault the GPU still stops and waits for that dump, so the job would hang. Nothing was found that
// makes the driver report it. So a thread looks out for that, and aborts the job, as the driver does by default.
#include "control.h"

NEEDED(Status, cuDeviceGetAttribute, int *value, int attribute, int device);

enum { SMS_AT_ONCE = 100 };

struct sm_errors {
  uint32_t channel, count;
  struct {
    uint32_t global, warp;
    uint64_t rest[5];
  } list[SMS_AT_ONCE];
  uint32_t mmu[3], first;
};

static bool has_error(const void *parameters) {
  const struct sm_errors *errors = parameters;
  enum { PAUSED = 0x20, WARP_ERROR = 0xffff };
  for (uint32_t i = 0; i < errors->count; i++)
    if (errors->list[i].global & PAUSED || errors->list[i].warp & WARP_ERROR) return true;
  return false;
}

static bool any_sm_has_faulted(void) {
  enum { MULTIPROCESSOR_COUNT = 16 };
  int sms = 0;
  if (CALL(cuDeviceGetAttribute, &sms, MULTIPROCESSOR_COUNT, 0)) return false;
  for (int first = 0; first < sms; first += SMS_AT_ONCE) {
    struct sm_errors errors = {.count = sms - first < SMS_AT_ONCE ? sms - first : SMS_AT_ONCE, .first = first};
    if (ask_contexts(READ_SM_ERRORS, &errors, sizeof errors, has_error)) return true;
  }
  return false;
}

static bool is_blocked(const struct header *header) {
  for (size_t i = 0; i < LENGTH(header->blocked); i++)
    if (LOAD(header->blocked[i])) return true;
  return false;
}

// An SM that has stopped counts only if the program waits, and nothing of it has got on for some looks.
static void *watch_for_faults(void *state) {
  enum { INTERVAL = 500000, LOOKS = 4 };
  struct header *header = state;
  uint64_t unready = 0;
  for (int stuck = 0; LOAD(header->stage) == HEALTHY; usleep(INTERVAL)) {
    bool moved = __atomic_exchange_n(&header->moved, 0, __ATOMIC_RELAXED), polls = LOAD(header->unready) != unready;
    unready = LOAD(header->unready);
    stuck = awaits_dump() || ((polls || (!moved && is_blocked(header))) && any_sm_has_faulted()) ? stuck + 1 : 0;
    uint64_t healthy = HEALTHY;
    if (stuck == LOOKS && __atomic_compare_exchange_n(&header->stage, &healthy, ABORTED, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) call_watcher(), abort();
  }
  return NULL;
}

static void begin_profiling(void) {
  enum { SIG_SETMASK = 2 };
  struct header *header = shared_header();
  if (!header || __atomic_exchange_n(&header->profiled, 1, __ATOMIC_ACQ_REL)) return;
  uintptr_t thread;
  struct signals before;
  pthread_sigmask(SIG_SETMASK, &(struct signals){{UINT64_MAX}}, &before);
  pthread_create(&thread, NULL, watch_for_faults, header);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

#define STARTS_PROFILER(name) \
  HOOK(Status, name, Word a, Word b, Word c, Word d) { return begin_profiling(), CALL(name, a, b, c, d); }

STARTS_PROFILER(cuptiSubscribe)
STARTS_PROFILER(cuptiSubscribe_v2)
STARTS_PROFILER(cuptiActivityEnable)
STARTS_PROFILER(cuptiActivityEnableContext)
STARTS_PROFILER(cuptiActivityRegisterCallbacks)
STARTS_PROFILER(cuptiProfilerInitialize)
