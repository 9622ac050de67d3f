// Tells apart launches that differ only in where they were made.
//
// NVIDIA's dump numbers its grids, but no call gives that number, and copies and graphs use numbers up.
// The driver keeps the last one in its heap, a little before its count of launches. So the first launches
// search what the context points to for such a pair. Where it is not found, launches have no number.
#include "runtime.h"

struct counters {
  uint64_t grid_id, others[8], launches;
};

enum { PAGES = 4096, CANDIDATES = 8192, CONTEXT_PAGES = 6, LAST_TRIAL = 8, OTHER_GRIDS = 4096 };

static Word candidates[CANDIDATES];
static unsigned candidate_count, trials;
static bool searching;
// Only the process's first context is counted.
static Word counted_context;
static const struct counters *found;
// After a call that may have ended the context, found may lead to no memory.
static bool doubtful;

static void search_page(Word page, Word *pages, unsigned *count) {
  uint64_t words[(PAGE_SIZE + sizeof(struct counters)) / 8];
  size_t size = fetch(words, (void *)page, sizeof words) / 8;
  for (size_t i = 0; i < size && i < PAGE_SIZE / 8; i++) {
    const struct counters *c = (struct counters *)&words[i];
    if (i + sizeof *c / 8 <= size && c->launches == 1 && c->grid_id - 1 < OTHER_GRIDS && candidate_count < CANDIDATES) candidates[candidate_count++] = page + 8 * i;
    // What lies far from the context is not in its heap.
    if (words[i] % 8 || words[i] - counted_context + (1ull << 32) > 1ull << 33) continue;
    for (Word next = words[i] & -PAGE_SIZE, end = next + 2 * PAGE_SIZE; next < end && *count < PAGES; next += PAGE_SIZE) {
      unsigned seen = *count;
      while (seen > 0 && pages[seen - 1] != next) seen--;
      if (!seen) pages[(*count)++] = next;
    }
  }
}

static void search(void) {
  static Word pages[PAGES];
  unsigned count = 0;
  for (; count < CONTEXT_PAGES; count++) pages[count] = (counted_context & -PAGE_SIZE) + count * PAGE_SIZE;
  for (unsigned i = 0; i < count; i++) search_page(pages[i], pages, &count);
}

// It returns the number of the launch that has just been made, if all the candidates that are left agree on it.
static uint64_t try_candidates(void) {
  uint64_t id = 0;
  unsigned kept = 0;
  for (unsigned i = 0; i < candidate_count; i++) {
    struct counters c;
    if (fetch(&c, (void *)candidates[i], sizeof c) != sizeof c || c.launches != trials || c.grid_id - trials >= OTHER_GRIDS) continue;
    id = !kept || id == c.grid_id ? c.grid_id : 0;
    candidates[kept++] = candidates[i];
  }
  if ((candidate_count = kept) == 1 && trials > 2) STORE(found, (struct counters *)candidates[0]);
  return id;
}

void doubt_context(void) { STORE(doubtful, true); }

static struct counters read_counters(void) {
  struct counters c = {};
  if (LOAD(doubtful)) fetch(&c, found, sizeof c);
  else c.grid_id = LOAD(found->grid_id), c.launches = LOAD(found->launches);
  return c;
}

uint64_t launches_so_far(Word context) { return LOAD(found) && context == counted_context ? read_counters().launches : 0; }

// It returns the number of a launch that has just been made, or 0.
uint64_t grid_id_after(Word context, uint64_t launches_before) {
  if (launches_before) {
    struct counters c = read_counters();
    // With another thread's launch between, the number may be that one's.
    if (c.launches != launches_before + 1) return 0;
    if (LOAD(doubtful)) STORE(doubtful, false);
    return c.grid_id;
  }
  if (LOAD(found) || LOAD(trials) >= LAST_TRIAL || __atomic_exchange_n(&searching, true, __ATOMIC_ACQUIRE)) return 0;
  uint64_t id = 0;
  if (!trials) trials = 1, counted_context = context, search();
  else if (context == counted_context) trials++, id = try_candidates();
  STORE(searching, false);
  return id;
}
