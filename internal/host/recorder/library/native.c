// The calling thread's native stack, as far as the Python interpreter.
//
// Unwinding by the tables takes 7 µs and more. So it is done once for each stack, and shows how far
// each return address lies from the next. Later walks take those steps, and are believed only if
// they arrive at a stack that the tables have given.
#include "library.h"

enum { STEPS = 1 << 14, LAST = 0xffff, STEP_BITS = 16 };
// Each is a return address, and below it the words from its place to the next one's.
static uint64_t steps[STEPS];
// The calling thread's stack.
static _Thread_local struct {
  const Word *low, *high;
} bounds;

static uint64_t *step_pair(Word pc) { return &steps[mix(pc, 0) % STEPS & -2]; }

static unsigned step_after(Word pc) {
  const uint64_t *pair = step_pair(pc);
  uint64_t first = LOAD(pair[0]), entry = first >> STEP_BITS == pc ? first : LOAD(pair[1]);
  return entry >> STEP_BITS == pc ? entry & LAST : 0;
}

static void learn_step(Word pc, unsigned step) {
  uint64_t *pair = step_pair(pc), first = LOAD(pair[0]);
  if (first >> STEP_BITS != pc) STORE(pair[1], first);
  STORE(pair[0], pc << STEP_BITS | step);
}

// It returns 0 where the steps are not known.
static Key retrace(const Word *place) {
  Key key = 0;
  for (int depth = 0; depth < DEEPEST && place < bounds.high; depth++) {
    unsigned step = step_after(*place);
    if (!step) return 0;
    key = mix(key, *place);
    if (step == LAST) return key;
    place += step;
  }
  return place < bounds.high ? key : 0;
}

struct search {
  Word pc, start, end;
  struct site *site;
};

static int find_object(struct loaded_object *object, size_t, void *state) {
  struct search *search = state;
  for (const struct segment *s = object->segments; s < object->segments + object->segment_count; s++) {
    if (s->type != PT_LOAD || search->pc - object->bias - s->address >= s->memory_size) continue;
    search->start = object->bias + s->address, search->end = search->start + s->memory_size;
    struct site *site = search->site;
    if (!site) return 1;
    site->place = search->pc - object->bias;
    long length = *object->path ? snprintf(site->file, sizeof site->file, "%s", object->path) : readlink("/proc/self/exe", site->file, sizeof site->file);
    site->file[length > 0 && length < (long)sizeof site->file ? length : 0] = 0;
    return 1;
  }
  return 0;
}

static void describe(Word pc) {
  bool found;
  struct site *site = site_slot(mix(pc, 0), &found);
  if (!site || found) return;
  site->place = pc, site->function[0] = site->file[0] = 0;
  dl_iterate_phdr(find_object, &(struct search){.pc = pc, .site = site});
  publish(&site->slot, mix(pc, 0));
}

static struct {
  bool looked;
  int (*backtrace)(int (*visit)(void *context, void *state), void *state);
  Word (*pc)(void *context), (*frame_top)(void *context);
  struct search interpreter;
} unwinder;

static bool find_unwinder(void) {
  if (LOAD(unwinder.looked)) return unwinder.backtrace;
  void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
  if (library) {
    unwinder.pc = find_symbol(library, "_Unwind_GetIP"), unwinder.frame_top = find_symbol(library, "_Unwind_GetCFA");
    unwinder.backtrace = find_symbol(library, "_Unwind_Backtrace");
  } else {
    dlerror();
  }
  if ((unwinder.interpreter.pc = (Word)python_address())) dl_iterate_phdr(find_object, &unwinder.interpreter);
  STORE(unwinder.looked, true);
  return unwinder.backtrace;
}

struct trace {
  // The place of the last return address, and at first of the one to start from.
  const Word *place;
  int depth;
  Word pcs[DEEPEST];
};

static int visit_frame(void *context, void *state) {
  enum { GO_ON = 0, STOP = 4 };
  struct trace *trace = state;
  Word pc = unwinder.pc(context);
  // With a frame's PC comes the top of the frame that it called, in which that PC is saved.
  const Word *place = (const Word *)unwinder.frame_top(context) - 1;
  if (place < trace->place) return GO_ON;
  if (!pc || place >= bounds.high) return STOP;
  while (place > trace->place && *place != pc) place--;
  if (trace->depth) learn_step(trace->pcs[trace->depth - 1], place - trace->place < LAST ? place - trace->place : 0);
  trace->place = place, trace->pcs[trace->depth++] = pc;
  return trace->depth == DEEPEST || (pc >= unwinder.interpreter.start && pc < unwinder.interpreter.end) ? STOP : GO_ON;
}

static Key unwind(const Word *place) {
  struct trace trace;
  trace.place = place, trace.depth = 0;
  COUNT(shared_header()->unwinds);
  if (find_unwinder()) unwinder.backtrace(visit_frame, &trace);
  if (!trace.depth) return 0;
  if (trace.depth < DEEPEST) learn_step(trace.pcs[trace.depth - 1], LAST);
  Key key = 0;
  for (int i = 0; i < trace.depth; i++) key = mix(key, trace.pcs[i]);
  bool found;
  struct stack *stack = stack_slot(key, &found);
  if (!stack || found) return key;
  stack->depth = trace.depth;
  for (int i = 0; i < trace.depth; i++) describe(trace.pcs[i]), stack->sites[i] = mix(trace.pcs[i], 0);
  publish(&stack->slot, key);
  return key;
}

static void find_bounds(void) {
  struct thread_attributes attributes;
  void *low = (void *)1;
  size_t size = 0;
  if (!pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
  }
  bounds.low = low, bounds.high = bounds.low + size / sizeof(Word);
}

__attribute__((noinline)) Key native_stack(Key purpose) {
  // Each is a stack's key, and that mixed with its purpose, so that a torn one is not believed.
  static struct {
    Key stack, check;
  } earlier[1 << 11];
  const Word *place = (const Word *)__builtin_frame_address(0) + 1;
  if (!bounds.low) find_bounds();
  // The end of a coroutine's stack is not known.
  if (place < bounds.low || place >= bounds.high) return 0;
  Key call = mix(purpose, bounds.high - place);
  __auto_type entry = &earlier[call % LENGTH(earlier)];
  Key key = LOAD(entry->stack);
  if (!purpose || LOAD(entry->check) != mix(call, key)) key = retrace(place);
  if (!key || !is_known_stack(key)) key = unwind(place);
  if (purpose) STORE(entry->stack, key), STORE(entry->check, mix(call, key));
  __asm__ volatile("" ::: "memory"); // A tail call would take this frame away.
  return key;
}
