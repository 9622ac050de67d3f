// NVIDIA's driver. Names that end in _ptsz or _ptds take stream 0 for the calling thread's own.
#include "runtime.h"

NEEDED(Status, cuCtxGetCurrent, Word *context);
NEEDED(Status, cuStreamIsCapturing, Word stream, int *status);
NEEDED(Status, cuFuncGetName, const char **name, Word function);
NEEDED(Status, cuKernelGetName, const char **name, Word kernel);
NEEDED(Status, cuFuncGetParamInfo, Word function, size_t index, size_t *offset, size_t *size);
NEEDED(Status, cuKernelGetParamInfo, Word kernel, size_t index, size_t *offset, size_t *size);

// BOTH defines a hook and its twin for per-thread streams.
#define BOTH(define, name) define(name, LEGACY_STREAM) define(name##_ptsz, THREAD_STREAM)

HOOK(Status, cuGetProcAddress, const char *name, void **function, Word version, Word flags) {
  return offer_ours(CALL(cuGetProcAddress, name, function, version, flags), name, function);
}

HOOK(Status, cuGetProcAddress_v2, const char *name, void **function, Word version, Word flags, Word outcome) {
  return offer_ours(CALL(cuGetProcAddress_v2, name, function, version, flags, outcome), name, function);
}

static struct event on_stream(enum kind kind, Word stream) {
  struct event event = {.kind = kind, .stream = stream_key(stream)};
  Word context = 0;
  if (!CALL(cuCtxGetCurrent, &context)) event.device = context;
  return event;
}

// Launches

// A kernel's handle may stand for another after a module has gone.
static uint64_t unloads;

HOOK(Status, cuModuleUnload, Word module) { return COUNT(unloads), CALL(cuModuleUnload, module); }
HOOK(Status, cuLibraryUnload, Word library) { return COUNT(unloads), CALL(cuLibraryUnload, library); }

// A launch takes either kind of handle. Drivers before 12.4 lack some of these functions.
static void describe(struct kernel *kernel, Word handle) {
  const char *name = NULL;
  bool is_function = !CALL(cuFuncGetName, &name, handle);
  name_kernel(kernel, is_function || !CALL(cuKernelGetName, &name, handle) ? name : NULL);
  uint32_t count = 0;
  for (size_t offset, size; kernel->name && count < MOST_ARGUMENTS; count++) {
    if (is_function ? CALL(cuFuncGetParamInfo, handle, count, &offset, &size) : CALL(cuKernelGetParamInfo, handle, count, &offset, &size)) break;
    kernel->arguments[count].offset = offset, kernel->arguments[count].size = size;
  }
  kernel->argument_count = count;
}

// Arguments come as a pointer to each, or packed in a buffer among the options.
static Key hash_arguments(const struct kernel *kernel, const char *const *each, const Word *options) {
  enum { BUFFER = 1, BUFFER_SIZE = 2 };
  const char *packed = NULL;
  size_t room = 0;
  for (; !each && options && (options[0] == BUFFER || options[0] == BUFFER_SIZE); options += 2) {
    if (options[0] == BUFFER) packed = (const char *)options[1];
    else if (options[1]) room = *(size_t *)options[1];
  }
  Key sum = 0;
  for (uint32_t i = 0; i < kernel->argument_count; i++) {
    size_t offset = kernel->arguments[i].offset, size = kernel->arguments[i].size, at = 0;
    const char *bytes = each ? each[i] : packed && offset + size <= room ? packed + offset : NULL;
    if (!bytes) return 0;
    for (uint64_t word; at + 8 <= size; at += 8) __builtin_memcpy(&word, bytes + at, 8), sum += mix(word, (offset + at) << 48);
    for (; at < size; at++) sum += mix((uint8_t)bytes[at], (offset + at) << 48);
  }
  return sum;
}

static struct event *note_launch(Word handle, struct shape shape, Word stream, const void *each, const void *options, struct event **counted) {
  struct event event = on_stream(LAUNCH, stream);
  event.shape = shape, event.subject = mix(handle, LOAD(unloads) << 48);
  bool found;
  struct kernel *slot = kernel_slot(event.subject, &found);
  if (slot && !found) describe(slot, handle), publish(&slot->slot, event.subject);
  // A copy, as another thread may take the slot, and the wrong sizes would read past the arguments.
  struct kernel kernel;
  if (slot) {
    kernel.argument_count = LOAD(slot->argument_count);
    for (uint32_t i = 0; i < kernel.argument_count && i < MOST_ARGUMENTS; i++) kernel.arguments[i] = slot->arguments[i];
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (LOAD(slot->slot.key) == event.subject) event.detail = hash_arguments(&kernel, each, options);
  }
  int capturing = 0;
  if (may_capture() && stream != LEGACY_STREAM && CALL(cuStreamIsCapturing, stream, &capturing)) capturing = 0;
  struct event *noted = add_traced_event(event, capturing);
  *counted = capturing ? NULL : noted;
  return noted;
}

// A launch blocks while the queue is full.
struct launch {
  struct event *event, *counted;
  struct count before;
};

static inline void begin_launch(struct launch *launch, Word handle, struct shape shape, Word stream, const void *each, const void *options) {
  launch->counted = NULL;
  launch->event = handle && shared_record() ? note_launch(handle, shape, stream, each, options, &launch->counted) : NULL;
  if (launch->counted) launch->before = before_launch(launch->counted->device);
  begin_blocking();
}

static inline Status end_launch(struct launch *launch, Status status) {
  if (launch->counted && !status) launch->counted->grid_id = grid_id_after(launch->before);
  return note_result(launch->event, end_blocking(status));
}

#define LAUNCH_KERNEL(name, usual)                                                                                \
  HOOK(Status, name, Word kernel, SHAPE, Word shared, Word stream, void *each, void *options) {                   \
    struct launch launch;                                                                                         \
    begin_launch(&launch, kernel, (struct shape){{gx, gy, gz}, {bx, by, bz}}, OR(stream, usual), each, options);  \
    return end_launch(&launch, CALL(name, kernel, gx, gy, gz, bx, by, bz, shared, stream, each, options));        \
  }
BOTH(LAUNCH_KERNEL, cuLaunchKernel)

#define LAUNCH_COOPERATIVE(name, usual)                                                                        \
  HOOK(Status, name, Word kernel, SHAPE, Word shared, Word stream, void *each) {                               \
    struct launch launch;                                                                                      \
    begin_launch(&launch, kernel, (struct shape){{gx, gy, gz}, {bx, by, bz}}, OR(stream, usual), each, NULL);  \
    return end_launch(&launch, CALL(name, kernel, gx, gy, gz, bx, by, bz, shared, stream, each));              \
  }
BOTH(LAUNCH_COOPERATIVE, cuLaunchCooperativeKernel)

#define LAUNCH_CONFIGURED(name, usual)                                                              \
  HOOK(Status, name, const struct launch_config *config, Word kernel, void *each, void *options) {  \
    if (!config) return CALL(name, config, kernel, each, options);                                  \
    struct launch launch;                                                                           \
    begin_launch(&launch, kernel, config->shape, OR(config->stream, usual), each, options);         \
    return end_launch(&launch, CALL(name, config, kernel, each, options));                          \
  }
BOTH(LAUNCH_CONFIGURED, cuLaunchKernelEx)

// Graphs

BEGINS_CAPTURE(cuStreamBeginCapture_v2)
BEGINS_CAPTURE(cuStreamBeginCapture_v2_ptsz)
BEGINS_CAPTURE(cuStreamBeginCaptureToGraph)
BEGINS_CAPTURE(cuStreamBeginCaptureToGraph_ptsz)
ENDS_CAPTURE(cuStreamEndCapture)
ENDS_CAPTURE(cuStreamEndCapture_ptsz)
BUILDS_GRAPH(cuGraphInstantiate_v2)
BUILDS_GRAPH(cuGraphInstantiateWithFlags)
BUILDS_GRAPH(cuGraphInstantiateWithParams)
BUILDS_GRAPH(cuGraphInstantiateWithParams_ptsz)

static struct event *note_replay(Word built, Word stream) {
  if (!shared_record()) return NULL;
  struct event event = on_stream(REPLAY, stream);
  event.subject = built;
  return add_traced_event(event, false);
}

#define REPLAY_GRAPH(name, usual)                                \
  HOOK(Status, name, Word built, Word stream) {                  \
    struct event *event = note_replay(built, OR(stream, usual)); \
    begin_blocking();                                            \
    return note_result(event, end_blocking(CALL(name, built, stream))); \
  }
BOTH(REPLAY_GRAPH, cuGraphLaunch)

// Waits

static Status wait_for(enum kind kind, Word stream, Word context, void *wait, Word a, Word b, Word c) {
  struct event event = on_stream(kind, stream);
  event.device = OR(context, event.device), event.detail = now();
  Status status = guarded((struct wait){wait, a, b, c}, mix(event.device, event.stream << 16));
  if (!status && shared_record()) add_event(event, false);
  return status;
}

HOOK(Status, cuCtxSynchronize, void) { return wait_for(DEVICE_DONE, 0, 0, REAL(cuCtxSynchronize), 0, 0, 0); }
HOOK(Status, cuCtxSynchronize_v2, Word context) { return wait_for(DEVICE_DONE, 0, context, REAL(cuCtxSynchronize_v2), context, 0, 0); }

#define WAIT_FOR_STREAM(name, usual) \
  HOOK(Status, name, Word stream) { return wait_for(STREAM_DONE, OR(stream, usual), 0, REAL(name), stream, 0, 0); }
BOTH(WAIT_FOR_STREAM, cuStreamSynchronize)
BOTH(WAIT_FOR_STREAM, cuStreamQuery)

#define COPY_TO_HOST(name, usual) \
  HOOK(Status, name, Word to, Word from, Word size) { return size ? wait_for(STREAM_DONE, usual, 0, REAL(name), to, from, size) : CALL(name, to, from, size); }
COPY_TO_HOST(cuMemcpyDtoH_v2, LEGACY_STREAM)
COPY_TO_HOST(cuMemcpyDtoH_v2_ptds, THREAD_STREAM)

// After these the host may use results, but they do not say that a stream is done.
#define MAY_WAIT(name) \
  HOOK(Status, name, Word a, Word b, Word c) { return guarded((struct wait){(void *)REAL(name), a, b, c}, NO_SCOPE); }
MAY_WAIT(cuEventSynchronize)
MAY_WAIT(cuEventQuery)
MAY_WAIT(cuMemcpy)
MAY_WAIT(cuMemcpy_ptds)
MAY_WAIT(cuMemcpy2D_v2)
MAY_WAIT(cuMemcpy2D_v2_ptds)
MAY_WAIT(cuMemcpy2DUnaligned_v2)
MAY_WAIT(cuMemcpy2DUnaligned_v2_ptds)
MAY_WAIT(cuMemcpy3D_v2)
MAY_WAIT(cuMemcpy3D_v2_ptds)

// These block if the host's memory is not pinned.
#define MAY_BLOCK(name) \
  HOOK(Status, name, Word a, Word b, Word c, Word d) { return begin_blocking(), end_blocking(CALL(name, a, b, c, d)); }
MAY_BLOCK(cuMemcpyAsync)
MAY_BLOCK(cuMemcpyAsync_ptsz)
MAY_BLOCK(cuMemcpyDtoHAsync_v2)
MAY_BLOCK(cuMemcpyDtoHAsync_v2_ptsz)

// Contexts

NEEDED(Status, cuCtxGetDevice, int *device);

// Ending a context waits for its kernels, and with dumps on would wait for ever for one that faults.
static void drain_context(void) {
  begin_blocking(), CALL(cuCtxSynchronize), finish_dump(), end_blocking(0);
}

HOOK(Status, cuCtxDestroy_v2, Word context) {
  Word current = 0;
  if (context && !CALL(cuCtxGetCurrent, &current) && current == context) drain_context();
  return doubt_context(), CALL(cuCtxDestroy_v2, context);
}

#define RESETS_DEVICE(name)                                                    \
  HOOK(Status, name, int device) {                                             \
    int current = -1;                                                          \
    if (!CALL(cuCtxGetDevice, &current) && current == device) drain_context(); \
    return doubt_context(), CALL(name, device);                                \
  }
RESETS_DEVICE(cuDevicePrimaryCtxReset)
RESETS_DEVICE(cuDevicePrimaryCtxReset_v2)

#define MAY_END_CONTEXT(name) \
  HOOK(Status, name, Word device) { return doubt_context(), CALL(name, device); }
MAY_END_CONTEXT(cuDevicePrimaryCtxRelease)
MAY_END_CONTEXT(cuDevicePrimaryCtxRelease_v2)

// Buffers

ALLOCATES(cuMemAlloc_v2, DRIVER)
ALLOCATES(cuMemAllocManaged, DRIVER)
ALLOCATES(cuMemAllocAsync, DRIVER)
ALLOCATES(cuMemAllocAsync_ptsz, DRIVER)
ALLOCATES(cuMemAllocFromPoolAsync, DRIVER)
ALLOCATES(cuMemAllocFromPoolAsync_ptsz, DRIVER)
ALLOCATES(cuMemAllocHost_v2, PINNED)
ALLOCATES(cuMemHostAlloc, PINNED)
ALLOCATES_ROWS(cuMemAllocPitch_v2)
MAPS(cuMemMap)
FREES(cuMemFreeAsync, DRIVER)
FREES(cuMemFreeAsync_ptsz, DRIVER)
UNMAPS(cuMemUnmap)

// These wait for the GPU first, and cannot be repeated.
#define WAITS_AND_FREES(name, source)                                      \
  HOOK(Status, name, Word address) {                                       \
    begin_blocking();                                                      \
    Status status = CALL(name, address);                                   \
    if (!status) note_free(source, address);                               \
    return status || !address ? end_blocking(status) : guarded_afterwards(); \
  }
WAITS_AND_FREES(cuMemFree_v2, DRIVER)
WAITS_AND_FREES(cuMemFreeHost, PINNED)
