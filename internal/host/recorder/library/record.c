// Writing to the record.
#include "library.h"

enum state { CLOSED, OPENING, OPEN };
static enum state state;
static struct header *header;
static struct record *record;
static _Thread_local uint32_t thread;

// Some of the stacks in the record. Its own slots lie a page apart, which is slow.
static Key known_stacks[1 << 14];

// A child gets a record of its own.
static void forget(void) {
  for (size_t i = 0; record && i < LENGTH(known_stacks); i++) known_stacks[i] = 0;
  state = CLOSED, header = NULL, record = NULL, thread = 0;
}

__attribute__((cold, noinline)) static void open_record(void) {
  enum state closed = CLOSED;
  if (!__atomic_compare_exchange_n(&state, &closed, OPENING, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return;
  int error = *__errno_location();
  const char *prefix = getenv("GPUDBG_RECORD");
  char path[1024];
  int fd = -1;
  if (prefix && __register_atfork && snprintf(path, sizeof path, "%s%d", prefix, getpid()) < (int)sizeof path)
    fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd >= 0) {
    long size = lseek(fd, 0, SEEK_END);
    void *memory = size == HEADER_SIZE || size == sizeof *record ? mmap(NULL, size, PROT_READ_WRITE, MAP_SHARED, fd, 0) : (void *)-1;
    close(fd);
    if (memory != (void *)-1) {
      __register_atfork(NULL, NULL, forget, NULL);
      header = memory;
      record = size == sizeof *record ? memory : NULL;
    }
  }
  *__errno_location() = error;
  STORE(state, OPEN);
}

struct header *shared_header(void) {
  if (LOAD(state) == CLOSED) open_record();
  return LOAD(state) == OPEN ? header : NULL;
}

// The driver dumps a process once. What the job does after that must not push out what led to it.
struct record *shared_record(void) { return shared_header() && LOAD(header->stage) < DUMPED ? record : NULL; }

Tick now(void) { return shared_header() ? LOAD(header->now) + 1 : 0; }

uint32_t thread_id(void) {
  if (!thread) thread = syscall(SYS_gettid);
  return thread;
}

size_t fetch(void *out, const void *from, size_t size) {
  int error = *__errno_location();
  long done = process_vm_readv(getpid(), &(struct iovec){out, size}, 1, &(struct iovec){(void *)from, size}, 1, 0);
  *__errno_location() = error;
  return done < 0 ? 0 : done;
}

void name_kernel(struct kernel *kernel, const char *symbol) {
  kernel->name = 0;
  for (const char *c = symbol; c && *c; c++) kernel->name = mix(kernel->name, (unsigned char)*c);
  snprintf(kernel->symbol, sizeof kernel->symbol, "%s", symbol && strlen(symbol) < sizeof kernel->symbol ? symbol : "");
}

#define BEING_WRITTEN UINT64_MAX

// It returns NULL if other threads are filling all the slots that the key may take.
static void *find_slot(void *table, size_t count, size_t size, Key key, bool *found, bool claim) {
  char *set = (char *)table + (key % count & -WAYS) * size;
  struct slot *oldest = NULL;
  Tick age = BEING_WRITTEN;
  for (int way = 0; way < WAYS; way++) {
    struct slot *slot = (struct slot *)(set + way * size);
    Tick used = LOAD(slot->used);
    if ((*found = LOAD(slot->key) == key)) {
      if (used != BEING_WRITTEN && used + EVENTS < LOAD(header->now)) __atomic_compare_exchange_n(&slot->used, &used, now(), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
      return slot;
    }
    if (used < age) oldest = slot, age = used;
    if (!used) break; // Slots fill in order, and the rest need not be paged in.
  }
  if (!claim || !oldest || !__atomic_compare_exchange_n(&oldest->used, &age, BEING_WRITTEN, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return NULL;
  STORE(known_stacks[oldest->key % LENGTH(known_stacks)], 0);
  STORE(oldest->key, 0);
  return oldest;
}

struct stack *stack_slot(Key key, bool *found) { return find_slot(record->stacks, STACKS, sizeof(struct stack), key, found, true); }
struct site *site_slot(Key key, bool *found) { return find_slot(record->sites, SITES, sizeof(struct site), key, found, true); }
struct kernel *kernel_slot(Key key, bool *found) { return find_slot(record->kernels, KERNELS, sizeof(struct kernel), key, found, true); }

bool is_known_stack(Key key) {
  Key *hint = &known_stacks[key % LENGTH(known_stacks)];
  bool found = LOAD(*hint) == key;
  if (!found && find_slot(record->stacks, STACKS, sizeof(struct stack), key, &found, false)) STORE(*hint, key);
  return found;
}

void publish(struct slot *slot, Key key) {
  STORE(slot->key, key);
  STORE(slot->used, now());
}

struct event *add_event(struct event event, bool of_graph) {
  Tick tick = COUNT(header->now);
  struct event *place = of_graph ? &record->graph_events[COUNT(header->graph_events) % EVENTS] : &record->events[COUNT(header->events) % EVENTS];
  STORE(place->tick, 0);
  event.thread = thread_id();
  *place = event;
  STORE(place->tick, tick);
  // A ring is cold, and the next atomic operation would wait for it.
  __builtin_prefetch((char *)(place + 2), 1), __builtin_prefetch((char *)(place + 2) + 64, 1);
  return place;
}

struct event *add_traced_event(struct event event, bool of_graph) {
  event.python = python_stack();
  event.native = native_stack(event.python, event.subject);
  return add_event(event, of_graph);
}

// A launch is recorded before it is made, as its fault may come before the call returns.
Status note_result(struct event *event, Status status) {
  // The error of a kernel may be that of this one.
  if (event && status && !is_kernels_error(status)) event->kind = REFUSED;
  return status;
}

static int captures;
static _Thread_local Tick capture_began;

bool may_capture(void) { return LOAD(captures) > 0; }

void note_capture_begun(void) { COUNT(captures), capture_began = now(); }

// A capture that fails to end leaves the count too high, which only costs a call at each launch.
void note_capture_ended(const Word *graph) {
  __atomic_sub_fetch(&captures, 1, __ATOMIC_RELAXED);
  if (graph && shared_record()) add_event((struct event){.kind = GRAPH_CAPTURED, .subject = *graph, .detail = capture_began}, true);
}

// Buffers come and go too often for two stacks. In Python, a native one would show only the framework.
static Key nearest_stack(void) { return python_address() ? python_stack() : native_stack(0, 0); }

static Key buffer_key(enum source source, Word address) { return address | (Key)source << 56; }
static struct buffer *buffer_set(Key key) { return &record->buffers[mix(key, 0) % BUFFERS & -WAYS]; }

// Empty slots go first, then those of the buffers freed longest ago, and last the oldest that lives.
static uint64_t worth(const struct buffer *buffer) { return buffer->died ? buffer->died : buffer->born ? buffer->born | 1ull << 63 : 0; }

void note_allocation(enum source source, Word address, uint64_t size) {
  if (!address || !shared_record()) return;
  Key key = buffer_key(source, address);
  struct buffer *set = buffer_set(key), *place = set;
  __builtin_prefetch(set, 1), __builtin_prefetch((char *)set + 64, 1);
  Key allocated = nearest_stack();
  for (int way = 0; way < WAYS && place->key != key; way++)
    if (set[way].key == key || worth(&set[way]) < worth(place)) place = &set[way];
  struct buffer before = *place;
  if (!__atomic_compare_exchange_n(&place->key, &before.key, 0, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return;
  // The host runs ahead, so a kernel that has yet to fail may have been given the earlier one.
  if (before.died) {
    struct buffer *past = &record->past_buffers[COUNT(header->past_buffers) % PAST_BUFFERS];
    Key past_key = before.key;
    STORE(past->key, 0);
    before.key = 0, *past = before;
    STORE(past->key, past_key);
    __builtin_prefetch(past + 2, 1);
  }
  *place = (struct buffer){.born = COUNT(header->now), .size = size, .allocated = allocated};
  STORE(place->key, key);
}

// It returns the buffer's size, or 0 for one that is not known.
uint64_t note_free(enum source source, Word address) {
  if (!address || !shared_record()) return 0;
  Key key = buffer_key(source, address);
  struct buffer *set = buffer_set(key);
  __builtin_prefetch(set, 1);
  Key freed = nearest_stack();
  for (struct buffer *buffer = set; buffer < set + WAYS; buffer++) {
    if (LOAD(buffer->key) != key || buffer->died) continue;
    buffer->freed = freed;
    STORE(buffer->died, COUNT(header->now));
    return buffer->size;
  }
  return 0;
}
