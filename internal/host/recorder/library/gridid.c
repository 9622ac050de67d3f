// Tells apart launches that differ only in where they were made.
//
// NVIDIA's dump numbers its grids, but no call gives that number, and copies and graphs use numbers up.
// The driver counts them in its own memory, near the context. So the first launches find the words there
// that rise with each one. Of those the highest is the grid's number, as the others count only launches.
// All reads go through the kernel, so no stale pointer can crash the job.
#include "runtime.h"

enum { CONTEXT_WORDS = 512, NEAR_WORDS = 1024, MOST_COUNTERS = 16, TRIALS = 3, EARLIER_GRIDS = 8, TWINS = 1 << 14 };

struct copy {
  Word pointers[CONTEXT_WORDS];
  uint64_t near[CONTEXT_WORDS][NEAR_WORDS], again[NEAR_WORDS];
};

// Only the process's first context has a counter.
static Word counted_context;
static unsigned trials_begun, trials_ended, counter_count;
static struct iovec counters[MOST_COUNTERS];
static struct copy *copy;
static uint64_t before[MOST_COUNTERS];
static _Thread_local bool in_trial;

// It returns the words that could be read.
static size_t read_words(void *out, size_t room, const struct iovec *places, size_t count) {
  int error = *__errno_location();
  long size = process_vm_readv(getpid(), &(struct iovec){out, room}, 1, places, count, 0);
  *__errno_location() = error;
  return size < 0 ? 0 : size / 8;
}

static size_t read_at(Word address, void *out, size_t size) {
  return address >> 16 && address % 8 == 0 ? read_words(out, size, &(struct iovec){(void *)address, size}, 1) : 0;
}

static void begin_trial(Word context) {
  if (trials_ended) {
    read_words(before, sizeof before, counters, counter_count);
  } else if ((copy = mmap(NULL, sizeof *copy, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0)) != (void *)-1) {
    counted_context = context;
    read_at(context, copy->pointers, sizeof copy->pointers);
    for (int i = 0; i < CONTEXT_WORDS; i++) read_at(copy->pointers[i], copy->near[i], sizeof copy->near[i]);
  }
}

static void add_counter(Word address) {
  for (unsigned i = 0; i < counter_count; i++)
    if (counters[i].base == (void *)address) return;
  if (counter_count < MOST_COUNTERS) counters[counter_count++] = (struct iovec){(void *)address, 8};
}

void end_trial(void) {
  if (!in_trial) return;
  in_trial = false;
  if (trials_ended) {
    uint64_t after[MOST_COUNTERS];
    size_t count = read_words(after, sizeof after, counters, counter_count);
    counter_count = 0;
    for (size_t i = 0; i < count; i++)
      if (after[i] == before[i] + 1) counters[counter_count++] = counters[i];
  } else if (copy != (void *)-1) {
    for (int i = 0; i < CONTEXT_WORDS; i++)
      for (size_t j = read_at(copy->pointers[i], copy->again, sizeof copy->again); j-- > 0;)
        if (copy->near[i][j] <= EARLIER_GRIDS && copy->again[j] == copy->near[i][j] + 1) add_counter(copy->pointers[i] + 8 * j);
    munmap(copy, sizeof *copy);
  }
  STORE(trials_ended, trials_ended + 1);
}

// has_twin reports whether a launch like this one has come from elsewhere.
static bool has_twin(const struct event *launch) {
  enum { SEVERAL = 1 };
  static struct {
    uint32_t launch, origin;
  } seen[TWINS];
  Key key = mix(launch->subject, launch->detail);
  uint32_t origin = mix(launch->python, launch->native);
  __auto_type entry = &seen[key % TWINS];
  if (entry->launch != key >> 32) entry->launch = key >> 32, entry->origin = origin;
  if (entry->origin != origin) entry->origin = SEVERAL;
  return entry->origin == SEVERAL;
}

// It returns the number that a launch is about to get, where that is needed and known. end_trial must follow the launch.
uint64_t next_grid_id(const struct event *launch) {
  unsigned ended = LOAD(trials_ended), begun = ended;
  bool twin = has_twin(launch);
  if (ended && launch->device != counted_context) return 0;
  if (ended < TRIALS && __atomic_compare_exchange_n(&trials_begun, &begun, ended + 1, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
    in_trial = true, begin_trial(launch->device);
  if (!twin || (ended < TRIALS && !in_trial) || !counter_count) return 0;
  uint64_t values[MOST_COUNTERS], highest = 0;
  for (size_t i = read_words(values, sizeof values, counters, counter_count); i-- > 0;) highest = values[i] > highest ? values[i] : highest;
  return highest ? highest + 1 : 0;
}
