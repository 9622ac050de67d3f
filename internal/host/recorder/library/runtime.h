// What CUDA and HIP have in common. A hook passes on as many arguments as any function of its kind has.
#pragma once
#include "library.h"

#define OR(value, otherwise) ((value) ? (value) : (otherwise))
#define SHAPE uint32_t gx, uint32_t gy, uint32_t gz, uint32_t bx, uint32_t by, uint32_t bz

enum { LEGACY_STREAM = 1, THREAD_STREAM = 2 };

static inline Word stream_key(Word stream) { return stream == THREAD_STREAM ? (Word)thread_id() << 2 | THREAD_STREAM : stream; }

struct launch_config {
  struct shape shape;
  uint32_t shared;
  Word stream;
};

static inline Status offer_ours(Status status, const char *name, void **function) {
  if (!status && *function) *function = in_place_of(name, *function);
  return status;
}

// gridid.c
struct count {
  // It is 0 for a launch that is not counted.
  uint64_t launch, grid;
  bool searches;
};
struct count before_launch(Word context);
uint64_t grid_id_after(struct count before);
void doubt_context(void);

// ON_SUCCESS defines a hook whose statement sees the arguments as a to f.
#define ON_SUCCESS(name, statement)                                    \
  HOOK(Status, name, Word a, Word b, Word c, Word d, Word e, Word f) { \
    Status status = CALL(name, a, b, c, d, e, f);                      \
    if (!status) statement;                                            \
    return status;                                                     \
  }

#define ALLOCATES(name, source) ON_SUCCESS(name, note_allocation(source, *(Word *)a, b))
#define ALLOCATES_ROWS(name) ON_SUCCESS(name, note_allocation(DRIVER, *(Word *)a, *(Word *)b * d))
#define FREES(name, source) ON_SUCCESS(name, note_free(source, a))
#define MAPS(name) ON_SUCCESS(name, note_allocation(DRIVER, a, b))
// One call may undo many maps.
#define UNMAPS(name) ON_SUCCESS(name, for (Word at = a, size = 1; size && at < a + b; at += size) size = note_free(DRIVER, at))

#define BEGINS_CAPTURE(name) ON_SUCCESS(name, note_capture_begun())
#define ENDS_CAPTURE(name) ON_SUCCESS(name, note_capture_ended((Word *)b))
#define BUILDS_GRAPH(name) \
  ON_SUCCESS(name, if (shared_record()) add_event((struct event){.kind = GRAPH_BUILT, .subject = *(Word *)a, .detail = b}, true))
