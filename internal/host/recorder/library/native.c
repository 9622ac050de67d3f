// The calling thread's native stack, as far as the Python interpreter.
//
// Unwinding by the tables takes 7 µs and more. So it is done once for each stack, and shows where each
// return address lies. A later call has the same stack if those places hold the same addresses.
#include "library.h"

enum { TRACES = 1 << 12, TRACE_WAYS = 16, PLACE_BITS = 16, CLAIMED = 1 };

// Each step is a return address, and below it the words from the last one's place to its own.
static struct trace {
  Key stack;
  uint64_t depth, steps[DEEPEST];
} traces[TRACES];
// What each trace was made for. They lie apart, so that a search reads two cache lines.
static Key purposes[TRACES];
// The calling thread's stack.
static _Thread_local struct {
  const Word *low, *high;
} bounds;

static bool still_holds(const struct trace *trace, const Word *place) {
  for (uint64_t i = 0, depth = LOAD(trace->depth); i < depth; i++) {
    uint64_t step = LOAD(trace->steps[i]);
    if ((place += (uint16_t)step) >= bounds.high || *place != step >> PLACE_BITS) return false;
  }
  return true;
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

struct walk {
  // The place of the last return address, and at first of the one to start from.
  const Word *place;
  struct trace trace;
};

static int visit_frame(void *context, void *state) {
  enum { GO_ON = 0, STOP = 4 };
  struct walk *walk = state;
  Word pc = unwinder.pc(context);
  // With a frame's PC comes the top of the frame that it called, in which that PC is saved.
  const Word *place = (const Word *)unwinder.frame_top(context) - 1;
  if (place < walk->place) return GO_ON;
  if (!pc || place >= bounds.high) return STOP;
  while (place > walk->place && *place != pc) place--;
  if (*place != pc || place - walk->place > UINT16_MAX) return STOP;
  walk->trace.steps[walk->trace.depth++] = pc << PLACE_BITS | (place - walk->place);
  walk->trace.stack = mix(walk->trace.stack, pc), walk->place = place;
  return walk->trace.depth == DEEPEST || (pc >= unwinder.interpreter.start && pc < unwinder.interpreter.end) ? STOP : GO_ON;
}

static void publish_trace(const struct trace *trace) {
  bool found;
  struct stack *stack = trace->depth ? stack_slot(trace->stack, &found) : NULL;
  if (!stack || found) return;
  stack->depth = trace->depth;
  for (uint64_t i = 0; i < trace->depth; i++) describe(trace->steps[i] >> PLACE_BITS), stack->sites[i] = mix(trace->steps[i] >> PLACE_BITS, 0);
  publish(&stack->slot, trace->stack);
}

static Key unwind(const Word *place, size_t set, Key purpose) {
  struct walk walk;
  walk.place = place, walk.trace.depth = walk.trace.stack = 0;
  uint64_t turn = COUNT(shared_header()->unwinds);
  if (find_unwinder()) unwinder.backtrace(visit_frame, &walk);
  publish_trace(&walk.trace);
  size_t way = 0;
  while (way < TRACE_WAYS && LOAD(purposes[set + way])) way++;
  size_t i = set + (way < TRACE_WAYS ? way : mix(turn, 0) % TRACE_WAYS);
  if (__atomic_exchange_n(&purposes[i], CLAIMED, __ATOMIC_ACQ_REL) != CLAIMED) {
    memcpy(&traces[i], &walk.trace, offsetof(struct trace, steps) + walk.trace.depth * sizeof(uint64_t));
    STORE(purposes[i], purpose);
  }
  return walk.trace.stack;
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

__attribute__((noinline)) Key native_stack(Key python, Key subject) {
  const Word *place = (const Word *)__builtin_frame_address(0) + 1;
  if (!bounds.low) find_bounds();
  // The end of a coroutine's stack is not known.
  if (place < bounds.low || place >= bounds.high) return 0;
  Key purpose = mix(python + subject, bounds.high - place);
  size_t set = purpose % TRACES & -TRACE_WAYS;
  for (size_t i = set; i < set + TRACE_WAYS; i++) {
    if (LOAD(purposes[i]) != purpose || !(python || still_holds(&traces[i], place))) continue;
    Key key = LOAD(traces[i].stack);
    if (LOAD(purposes[i]) == purpose && (!key || is_known_stack(key))) return key;
  }
  Key key = unwind(place, set, purpose);
  __asm__ volatile("" ::: "memory"); // A tail call would take this frame away.
  return key;
}
