// Tells apart launches that differ only in where they were made.
//
// NVIDIA's dump numbers its grids, but no call gives that number, and copies and graphs use numbers up.
// Driver 580 keeps the last one in a record that the context points to. So such memory is compared before and
// after an early launch, for small words that it counts up. Where none is found, launches have no number.
#include "runtime.h"

enum { POINTERS = 16, REACH = 64 << 10, PAGES = POINTERS * REACH / PAGE_SIZE, WORDS = PAGE_SIZE / 8, SEARCH_AT = 2, OTHER_GRIDS = 8, PROVEN_AT = 64 };

static const uint64_t *pages[PAGES];
static int page_count;

static uint64_t earlier[PAGES][WORDS];
static const uint64_t *counters[MOST_COUNTERS];
// Only the process's first context is counted. Threads may lose some of the count, which is a lower bound.
static Word counted_context;
static uint64_t launches;
static bool searched;
// After a call that may have ended the context, the counters may be no memory.
static bool doubtful;

void doubt_context(void) { STORE(doubtful, true); }

static void remember(const uint64_t *page) {
  for (int i = 0; i < page_count; i++)
    if (pages[i] == page) return;
  if (fetch(earlier[page_count], page, PAGE_SIZE) == PAGE_SIZE) pages[page_count++] = page;
}

static void remember_records(void) {
  Word pointers[POINTERS] = {};
  fetch(pointers, (void *)counted_context, sizeof pointers);
  for (int i = 0; i < POINTERS; i++)
    for (Word offset = 0; offset < REACH; offset += PAGE_SIZE) remember((uint64_t *)((pointers[i] & -PAGE_SIZE) + offset));
}

static uint64_t read_counter(const uint64_t *counter) {
  uint64_t value = 0;
  // At first it may be a word of another thread's, which can be unmapped.
  if (counter && (LOAD(doubtful) || LOAD(launches) < PROVEN_AT)) fetch(&value, counter, sizeof value);
  else if (counter) value = LOAD(*counter);
  return value;
}

void before_launch(struct counts *counts, Word context) {
  counts->launch = 0;
  if (!LOAD(counted_context)) STORE(counted_context, context);
  if (!context || context != LOAD(counted_context)) return;
  STORE(launches, counts->launch = LOAD(launches) + 1);
  counts->searches = counts->launch >= SEARCH_AT && !LOAD(searched) && !__atomic_exchange_n(&searched, true, __ATOMIC_ACQ_REL);
  if (counts->searches) remember_records();
  for (int i = 0; i < MOST_COUNTERS; i++) counts->values[i] = read_counter(LOAD(counters[i]));
}

static void search(struct counts *before) {
  static uint64_t page[WORDS];
  for (int i = 0, found = 0; i < page_count; i++)
    for (size_t j = 0, size = fetch(page, pages[i], PAGE_SIZE) / 8; j < size && found < MOST_COUNTERS; j++) {
      if (page[j] != earlier[i][j] + 1 || page[j] - before->launch >= OTHER_GRIDS) continue;
      before->values[found] = earlier[i][j];
      STORE(counters[found++], pages[i] + j);
    }
}

// It returns the number of the launch that has just been made, or 0. The driver's counter is found first. Others
// are its copies, or count commands and so run ahead. So the first must be the least of those that went up by one.
uint64_t grid_id_after(struct counts *before) {
  if (!before->launch) return 0;
  if (before->searches) search(before);
  uint64_t id = 0;
  bool least = true;
  for (int i = 0; i < MOST_COUNTERS; i++) {
    const uint64_t *counter = LOAD(counters[i]);
    uint64_t value = read_counter(counter);
    // One that fails to go up, or falls behind, counts something else.
    if (counter && (value <= before->values[i] || value < before->launch)) STORE(counters[i], NULL);
    else if (counter && value == before->values[i] + 1) id = OR(id, value), least &= id <= value;
  }
  if (id && LOAD(doubtful)) STORE(doubtful, false);
  return least ? id : 0;
}
