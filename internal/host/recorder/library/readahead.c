// Makes NVIDIA's dump of a full GPU several times quicker.
//
// The driver fetches each warp's state in some twenty reads of 128 bytes, and each read is a round trip
// to the GPU's firmware. That takes half a minute, after which launchers kill the job. Nothing changes
// while the context is suspended, so the small reads are answered from a large one.
#include "control.h"

enum { WINDOW = 32 << 10, FEW_READS = 500 };

static char data[WINDOW];
static bool busy, stale;
// What data holds, and the last read that went past the end of its memory.
static struct read window, too_far;
static uint32_t client, reads;
// A read that does not go further than the last may be waiting for a change.
static uint64_t last_offset;

void forget_read_ahead(void) { STORE(stale, true); }

static bool fill(int fd, struct control control, const struct read *wanted) {
  if (__atomic_exchange_n(&stale, false, __ATOMIC_ACQ_REL) || control.client != client) window = too_far = (struct read){};
  client = control.client;
  bool further = wanted->offset > last_offset;
  last_offset = wanted->offset;
  if (++reads < FEW_READS) return false;
  if (further && wanted->memory == window.memory && wanted->offset >= window.offset && wanted->offset - window.offset <= WINDOW - wanted->length) return true;
  if (wanted->memory == too_far.memory && wanted->offset >= too_far.offset) return false;
  struct read larger = {wanted->memory, WINDOW, wanted->offset & -PAGE_SIZE, data};
  control.parameters = &larger, window.memory = 0;
  bool done = send_control(fd, &control);
  *(done ? &window : &too_far) = larger;
  return done;
}

// It reports whether it has answered the read.
bool read_ahead(int fd, struct control *control) {
  const struct read *wanted = control->parameters;
  if (control->size != sizeof *wanted || !wanted->memory || wanted->length > PAGE_SIZE || __atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE)) return false;
  bool done = fill(fd, *control, wanted);
  if (done) memcpy(wanted->buffer, data + (wanted->offset - window.offset), wanted->length), control->status = 0;
  STORE(busy, false);
  return done;
}
