// Tells apart launches that differ only in where they were made.
//
// NVIDIA's dump numbers its grids, but no call gives that number, and copies and graphs use numbers up. Driver 580 keeps
// the last one 28 KiB into the record that the context's third word points to. So that is compared before and after an early
// launch, for a small word that it counts up. Other records have counts of launches and of commands, which look alike.
// Where none is found, launches have no number.
#include "runtime.h"

enum { RECORD_POINTER = 2, WORDS = (32 << 10) / 8, SEARCH_AT = 2, OTHER_GRIDS = 8, PROVEN_AT = 64 };

static const uint64_t *record, *counter;
static uint64_t earlier[WORDS];
// Only the process's first context is counted. Threads may lose some of the count, which is a lower bound.
static Word counted_context;
static uint64_t launches;
static bool searched;
// After a call that may have ended the context, the counter may be no memory.
static bool doubtful;

void doubt_context(void) { STORE(doubtful, true); }

static uint64_t read_counter(void) {
  const uint64_t *place = LOAD(counter);
  uint64_t value = 0;
  // At first it may be a word of a neighbour's, which can be unmapped.
  if (place && (LOAD(doubtful) || LOAD(launches) < PROVEN_AT)) fetch(&value, place, sizeof value);
  else if (place) value = LOAD(*place);
  return value;
}

struct count before_launch(Word context) {
  if (!LOAD(counted_context)) STORE(counted_context, context);
  if (!context || context != LOAD(counted_context)) return (struct count){};
  struct count count = {.launch = LOAD(launches) + 1, .grid = read_counter()};
  STORE(launches, count.launch);
  count.searches = count.launch >= SEARCH_AT && !LOAD(searched) && !__atomic_exchange_n(&searched, true, __ATOMIC_ACQ_REL);
  if (count.searches && fetch(&record, (Word *)context + RECORD_POINTER, sizeof record)) fetch(earlier, record, sizeof earlier);
  return count;
}

static void search(struct count *before) {
  static uint64_t later[WORDS];
  for (size_t i = 0, size = fetch(later, record, sizeof later) / 8; i < size && !LOAD(counter); i++)
    if (later[i] == earlier[i] + 1 && later[i] - before->launch < OTHER_GRIDS) before->grid = earlier[i], STORE(counter, record + i);
}

// It returns the number of the launch that has just been made, or 0.
uint64_t grid_id_after(struct count before) {
  if (before.searches) search(&before);
  if (!before.launch || !before.grid) return 0;
  uint64_t grid = read_counter();
  // One that fails to go up, or falls behind, counts something else.
  if (grid <= before.grid || grid < before.launch) return STORE(counter, NULL), 0;
  if (grid != before.grid + 1) return 0;
  if (LOAD(doubtful)) STORE(doubtful, false);
  return grid;
}
