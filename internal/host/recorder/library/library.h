// The library that `gpudbg watch` preloads into a job. It passes every call on, and allocates nothing.
#pragma once
#include "layout.h"

#define EXPORTED __attribute__((visibility("default")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define COUNT(place) __atomic_add_fetch(&(place), 1, __ATOMIC_RELAXED)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

// Word is an integer or pointer argument. Each takes one register or stack slot, whatever its type.
typedef uintptr_t Word;
// Status is CUDA's and HIP's result, of which 0 is success.
typedef int Status;
enum { NOT_INITIALIZED = 3, NOT_READY = 600 };

// These end the context: a bad address, a timeout, an assertion, and the other faults.
static inline bool is_kernels_error(Status status) { return status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 719); }

// Mixing is one multiplication, whose halves are folded.
static inline Key mix(Key key, uint64_t value) {
  unsigned __int128 product = (unsigned __int128)(key ^ value ^ 0x243f6a8885a308d3) * 0x9e3779b97f4a7c15;
  return (Key)product ^ (Key)(product >> 64);
}

// hooks.c

struct hook {
  const char *name;
  void *ours, *real;
};

void *real_function(struct hook *hook);
void *find_symbol(void *handle, const char *name);
void *in_place_of(const char *prefix, void *function);

// HOOK defines a function that stands in for another library's. Its body finds that with REAL.
#define HOOK(type, name, ...)                                                                                 \
  EXPORTED type name(__VA_ARGS__);                                                                            \
  __attribute__((section("hooks"), used)) static struct hook hook_##name = {#name, (void *)name, NULL}; \
  type name(__VA_ARGS__)
#define REAL(name) ((__typeof__(&name))real_function(&hook_##name))
// NEEDED declares another library's function that is only called.
#define NEEDED(type, name, ...) \
  type name(__VA_ARGS__);       \
  static struct hook hook_##name = {#name, NULL, NULL}
// CALL calls the real function, or fails as a driver does that is not there.
#define CALL(name, ...) (REAL(name) ? REAL(name)(__VA_ARGS__) : NOT_INITIALIZED)

// record.c

// The header is there under any watcher, and the record unless it was turned off.
struct header *shared_header(void);
struct record *shared_record(void);
Tick now(void);
uint32_t thread_id(void);
// It reads through the kernel, so that a bad pointer cannot crash the job, and returns the bytes read.
size_t fetch(void *out, const void *from, size_t size);

// Each returns the slot that has the key, or else one to fill in and then publish, or NULL.
struct stack *stack_slot(Key key, bool *found);
struct site *site_slot(Key key, bool *found);
struct kernel *kernel_slot(Key key, bool *found);
void publish(struct slot *slot, Key key);
bool is_known_stack(Key key);

// These two need a record. The second adds the calling thread's stacks.
struct event *add_event(struct event event, bool of_graph);
struct event *add_traced_event(struct event event, bool of_graph);
Status note_result(struct event *event, Status status);
bool may_capture(void);
void note_capture_begun(void);
void note_capture_ended(const Word *graph);
void note_allocation(enum source source, Word address, uint64_t size);
uint64_t note_free(enum source source, Word address);
void name_kernel(struct kernel *kernel, const char *symbol);

// python.c and native.c return the key of the calling thread's stack, or 0.

Key python_stack(void);
void *python_address(void);
// Calls from the same place in Python, for the same subject and from the same depth are taken to have the same stack.
Key native_stack(Key python, Key subject);

// guard.c

// The driver's calls that wait for the GPU have at most three arguments.
struct wait {
  Status (*call)(Word, Word, Word);
  Word a, b, c;
};
// Scope names the work that a wait covers, if it is all that was given to a stream or device.
enum { NO_SCOPE, WHOLE_DEVICE };
Status guarded(struct wait wait, Key scope);
// It is for a wait that has succeeded and cannot be repeated.
Status guarded_afterwards(void);
// It returns once the dump of a fault so far, if any, has been made.
void finish_dump(void);
// These two go round any call that may block until the GPU gets on.
void begin_blocking(void);
Status end_blocking(Status status);
