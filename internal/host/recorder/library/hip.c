// AMD's HIP runtime. It does not say how large a kernel's arguments are, so they are not hashed.
#include "runtime.h"

NEEDED(Status, hipGetDevice, int *device);
NEEDED(Status, hipStreamIsCapturing, Word stream, int *status);
NEEDED(const char *, hipKernelNameRef, Word function);
NEEDED(const char *, hipKernelNameRefByPtr, Word stub, Word stream);

HOOK(Status, hipGetProcAddress, const char *name, void **function, Word version, Word flags, Word outcome) {
  return offer_ours(CALL(hipGetProcAddress, name, function, version, flags, outcome), name, function);
}

static struct event on_stream(enum kind kind, Word stream) {
  int device = 0;
  (void)CALL(hipGetDevice, &device);
  return (struct event){.kind = kind, .device = device, .stream = stream_key(OR(stream, LEGACY_STREAM))};
}

static uint64_t unloads;

HOOK(Status, hipModuleUnload, Word module) { return COUNT(unloads), CALL(hipModuleUnload, module); }

// A kernel is a module's function, or the host's stub of one that was compiled in.
enum handle { FUNCTION, STUB };

static const char *name_of(enum handle kind, Word handle, Word stream) {
  if (kind == STUB) return REAL(hipKernelNameRefByPtr) ? REAL(hipKernelNameRefByPtr)(handle, stream) : NULL;
  return REAL(hipKernelNameRef) ? REAL(hipKernelNameRef)(handle) : NULL;
}

static struct event *note_launch(enum handle kind, Word handle, struct shape shape, Word stream) {
  if (!handle || !shared_record()) return NULL;
  struct event event = on_stream(LAUNCH, stream);
  event.shape = shape, event.subject = mix(handle, LOAD(unloads) << 48);
  bool found;
  struct kernel *kernel = kernel_slot(event.subject, &found);
  if (kernel && !found) {
    name_kernel(kernel, name_of(kind, handle, stream)), kernel->argument_count = 0;
    publish(&kernel->slot, event.subject);
  }
  int capturing = 0;
  if (may_capture() && stream > LEGACY_STREAM && CALL(hipStreamIsCapturing, stream, &capturing)) capturing = 0;
  return add_traced_event(event, capturing);
}

struct dim3 {
  uint32_t x, y, z;
};

#define LAUNCH_STUB(name)                                                                                                        \
  HOOK(Status, name, Word stub, struct dim3 g, struct dim3 b, Word each, Word shared, Word stream, Word start, Word stop, Word flags) { \
    struct event *event = note_launch(STUB, stub, (struct shape){{g.x, g.y, g.z}, {b.x, b.y, b.z}}, stream);                     \
    return note_result(event, CALL(name, stub, g, b, each, shared, stream, start, stop, flags));                                 \
  }
LAUNCH_STUB(hipLaunchKernel)
LAUNCH_STUB(hipExtLaunchKernel)
LAUNCH_STUB(hipLaunchCooperativeKernel)

#define LAUNCH_FUNCTION(name)                                                                             \
  HOOK(Status, name, Word function, SHAPE, Word shared, Word stream, Word each, Word options) {           \
    struct event *event = note_launch(FUNCTION, function, (struct shape){{gx, gy, gz}, {bx, by, bz}}, stream); \
    return note_result(event, CALL(name, function, gx, gy, gz, bx, by, bz, shared, stream, each, options)); \
  }
LAUNCH_FUNCTION(hipModuleLaunchKernel)
LAUNCH_FUNCTION(hipModuleLaunchCooperativeKernel)

#define LAUNCH_CONFIGURED(name, kind)                                                                \
  HOOK(Status, name, const struct launch_config *config, Word handle, Word each, Word options) {     \
    struct event *event = config ? note_launch(kind, handle, config->shape, config->stream) : NULL; \
    return note_result(event, CALL(name, config, handle, each, options));                            \
  }
LAUNCH_CONFIGURED(hipLaunchKernelExC, STUB)
LAUNCH_CONFIGURED(hipDrvLaunchKernelEx, FUNCTION)

static uint32_t groups(uint32_t items, uint32_t each) { return each ? items / each + (items % each != 0) : 0; }

// This one counts work-items. Before ROCm 6 it had a C++ name.
#define LAUNCH_ITEMS(name)                                                                                                   \
  HOOK(Status, name, Word function, SHAPE, Word shared, Word stream, Word each, Word options, Word start, Word stop, Word flags) { \
    struct event *event = note_launch(FUNCTION, function, (struct shape){{groups(gx, bx), groups(gy, by), groups(gz, bz)}, {bx, by, bz}}, stream); \
    return note_result(event, CALL(name, function, gx, gy, gz, bx, by, bz, shared, stream, each, options, start, stop, flags)); \
  }
LAUNCH_ITEMS(hipExtModuleLaunchKernel)
LAUNCH_ITEMS(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)

HOOK(Status, hipGraphLaunch, Word built, Word stream) {
  struct event *noted = NULL;
  if (shared_record()) {
    struct event event = on_stream(REPLAY, stream);
    event.subject = built, noted = add_traced_event(event, false);
  }
  return note_result(noted, CALL(hipGraphLaunch, built, stream));
}

BEGINS_CAPTURE(hipStreamBeginCapture)
ENDS_CAPTURE(hipStreamEndCapture)
BUILDS_GRAPH(hipGraphInstantiate)
BUILDS_GRAPH(hipGraphInstantiateWithFlags)

static Status note_done(enum kind kind, Word stream, Tick began, Status status) {
  if (status || !shared_record()) return status;
  struct event event = on_stream(kind, stream);
  event.detail = began;
  add_event(event, false);
  return status;
}

HOOK(Status, hipDeviceSynchronize, void) {
  Tick began = now();
  return note_done(DEVICE_DONE, 0, began, CALL(hipDeviceSynchronize));
}

HOOK(Status, hipStreamSynchronize, Word stream) {
  Tick began = now();
  return note_done(STREAM_DONE, stream, began, CALL(hipStreamSynchronize, stream));
}

// Only a copy to the host is sure to have waited.
static Status note_copy(Word size, int direction, Word stream, Tick began, Status status) {
  enum { TO_HOST = 2 };
  return size && direction == TO_HOST ? note_done(STREAM_DONE, stream, began, status) : status;
}

HOOK(Status, hipMemcpy, Word to, Word from, Word size, int direction) {
  Tick began = now();
  return note_copy(size, direction, 0, began, CALL(hipMemcpy, to, from, size, direction));
}

HOOK(Status, hipMemcpyWithStream, Word to, Word from, Word size, int direction, Word stream) {
  Tick began = now();
  return note_copy(size, direction, stream, began, CALL(hipMemcpyWithStream, to, from, size, direction, stream));
}

ALLOCATES(hipMalloc, DRIVER)
ALLOCATES(hipExtMallocWithFlags, DRIVER)
ALLOCATES(hipMallocManaged, DRIVER)
ALLOCATES(hipMallocAsync, DRIVER)
ALLOCATES(hipMallocFromPoolAsync, DRIVER)
ALLOCATES(hipHostMalloc, PINNED)
ALLOCATES_ROWS(hipMallocPitch)
MAPS(hipMemMap)
FREES(hipFree, DRIVER)
FREES(hipFreeAsync, DRIVER)
FREES(hipHostFree, PINNED)
UNMAPS(hipMemUnmap)
