// Tells apart launches that differ only in where they were made.
//
// NVIDIA's dump numbers its grids, but no call gives that number, and copies and graphs use numbers up.
// The driver keeps the last one in its heap, a little before its count of launches. So the first launches
// search the heap for such a pair. Where it is not found, launches have no number.
#include "runtime.h"

struct counters {
  uint64_t grid_id, others[8], launches;
};

enum { CANDIDATES = 1 << 19, FIRST_TRIAL = 2, LAST_TRIAL = 6, OTHER_GRIDS = 1024, REACH = 256 << 20, THREADS_HEAP = 64 << 20 };

static struct {
  Word address;
  uint64_t grid_id;
} candidates[CANDIDATES];
static unsigned candidate_count, trials;
static bool searching;
// Only the process's first context is counted.
static Word counted_context;
static const struct counters *found;
// After a call that may have ended the context, found may lead to no memory.
static bool doubtful;

static bool fits(const struct counters *c) { return c->launches == trials && c->grid_id - trials < OTHER_GRIDS; }

// It reads the heap that the context is in: the program's first, or the one of the thread that made it.
static void search(void) {
  static uint64_t words[8192];
  Word start = counted_context & -THREADS_HEAP, end = start + THREADS_HEAP, top = (Word)sbrk(0);
  if (counted_context < top) {
    start = counted_context > REACH ? (counted_context - REACH) & -PAGE_SIZE : 0;
    end = top - counted_context < REACH ? top : counted_context + REACH;
  }
  for (Word at = start; at < end;) {
    size_t size = fetch(words, (void *)at, sizeof words), places = size < sizeof(struct counters) ? 0 : (size - sizeof(struct counters)) / 8 + 1;
    for (size_t i = 0; i < places && candidate_count < CANDIDATES; i++)
      if (fits((struct counters *)&words[i])) candidates[candidate_count].address = at + 8 * i, candidates[candidate_count++].grid_id = words[i];
    at += places ? 8 * places : sizeof words;
  }
}

// It returns the number of the launch that has just been made, if all the candidates that are left agree on it.
static uint64_t try_candidates(void) {
  uint64_t id = 0;
  unsigned kept = 0;
  for (unsigned i = 0; i < candidate_count; i++) {
    struct counters c;
    if (fetch(&c, (void *)candidates[i].address, sizeof c) != sizeof c || !fits(&c) || c.grid_id <= candidates[i].grid_id) continue;
    id = !kept || id == c.grid_id ? c.grid_id : 0;
    candidates[kept].address = candidates[i].address, candidates[kept++].grid_id = c.grid_id;
  }
  candidate_count = kept;
  if (id && trials == LAST_TRIAL) STORE(found, (struct counters *)candidates[0].address);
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
  counted_context = OR(counted_context, context);
  if (context == counted_context && ++trials == FIRST_TRIAL) search();
  else if (context == counted_context) id = try_candidates();
  STORE(searching, false);
  return id;
}
