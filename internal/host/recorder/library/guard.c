// Keeps NVIDIA's dumps from hiding a fault.
//
// To dump a fault, the driver has the kernel put off the end of the context, and a thread of its own
// reports the error later. Until then, and again between the dump and that report, the GPU runs on,
// and a wait for it succeeds. So a wait that succeeds asks the kernel whether a fault has been put
// off, and if so is repeated until the driver owns up. No error is ever made up.
#include "control.h"

struct mmu_faults {
  struct {
    uint64_t page;
    uint32_t type, access;
  } list[MOST_FAULTS];
  uint32_t count;
};

// In microseconds.
enum {
  // Asking takes 90. The GPU stands still for several times this long over a fault, so the answer holds that long.
  QUICKEST_FAULT = 1000,
  // How long a wait is held while the driver shows no sign of life. On a crowded GPU it has taken over 10 s.
  UNTIL_DUMP = 30000000,
  UNTIL_ERROR = 5000000,
  // The thread that dumps has done once it has been idle for this long.
  WINDING_DOWN = 300000,
  RETRY_INTERVAL = 500,
};

// A session is the driver's own debugger object for one context.
static struct session {
  uint32_t object, client;
  int fd;
  // The hash of the faults that a wait has already been held for.
  Key seen;
} sessions[64];
static unsigned session_count;

// The steps of the process's one dump. It is expected once the program has been given a kernel's error.
static bool expected, attached, suspended, dumped;
// The thread that makes it.
static uint32_t dumper;
// Until doubt_until, a wait that succeeds is not believed.
static uint64_t doubt_until, last_look, last_command;

static int real_ioctl(int fd, unsigned long request, void *argument) {
  static __typeof__(&real_ioctl) real;
  if (!LOAD(real)) STORE(real, (__typeof__(real))find_symbol(RTLD_NEXT, "ioctl"));
  return LOAD(real) ? LOAD(real)(fd, request, argument) : syscall(SYS_ioctl, fd, request, argument);
}

bool send_control(int fd, struct control *control) { return !real_ioctl(fd, CONTROL, control) && !control->status; }

bool read_memory(uint32_t client, struct read *read) {
  for (struct session *s = sessions; s < sessions + LENGTH(sessions); s++)
    if (s->object && s->client == client && send_control(s->fd, &(struct control){client, s->object, READ_MEMORY, 0, read, sizeof *read, 0})) return true;
  return false;
}

bool ask_contexts(enum command command, void *parameters, uint32_t size, bool (*heard)(const void *parameters)) {
  for (struct session *s = sessions; s < sessions + LENGTH(sessions); s++)
    if (s->object && send_control(s->fd, &(struct control){s->client, s->object, command, 0, parameters, size, 0}) && heard(parameters)) return true;
  return false;
}

bool awaits_dump(void) { return !LOAD(attached) && microseconds() < LOAD(doubt_until); }

static uint64_t clock_microseconds(int clock) {
  struct timespec time = {};
  clock_gettime(clock, &time);
  return time.seconds * 1000000 + time.nanoseconds / 1000;
}

uint64_t microseconds(void) { return clock_microseconds(CLOCK_MONOTONIC); }

static void look_for_faults(void) {
  for (struct session *s = sessions; s < sessions + LENGTH(sessions) && s < sessions + LOAD(session_count); s++) {
    struct mmu_faults faults = {};
    uint32_t object = LOAD(s->object);
    if (!object) continue;
    if (!send_control(s->fd, &(struct control){s->client, object, READ_MMU_FAULTS, 0, &faults, sizeof faults, 0})) {
      STORE(s->object, 0); // Its context has gone.
      continue;
    }
    Key hash = 0;
    for (uint32_t i = 0; i < faults.count && i < MOST_FAULTS; i++) hash = mix(hash, faults.list[i].page);
    if (hash == LOAD(s->seen)) continue;
    STORE(doubt_until, microseconds() + UNTIL_DUMP);
    STORE(s->seen, hash);
    // The dump lacks the pages. Those of kernels that run on after it are not its own.
    struct header *header = shared_header();
    if (!header || header->fault_count || dumped) continue;
    for (uint32_t i = 0; i < MOST_FAULTS; i++) header->faults[i] = faults.list[i].page;
    STORE(header->fault_count, faults.count);
  }
  STORE(last_look, microseconds());
}

static bool makes_dump(void) { return LOAD(dumper) && LOAD(dumper) == thread_id(); }

static bool is_dumping(void) { return (LOAD(expected) || LOAD(attached)) && !LOAD(dumped) && microseconds() < LOAD(doubt_until); }

static void advance(enum stage from, enum stage to) {
  uint64_t stage = from;
  if (shared_header()) __atomic_compare_exchange_n(&shared_header()->stage, &stage, to, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

// A failed assertion is reported before its dump has even begun, and the program may end at once.
static void await_dump(void) {
  struct header *header = shared_header();
  if (LOAD(session_count) && !LOAD(attached) && !LOAD(expected) && !(header && header->profiled)) {
    STORE(doubt_until, microseconds() + UNTIL_DUMP), STORE(expected, true);
    advance(HEALTHY, DUMPING);
  }
  while (is_dumping()) usleep(RETRY_INTERVAL);
  if (!LOAD(attached)) STORE(doubt_until, 0), advance(DUMPING, FAILED), advance(HEALTHY, FAILED);
}

NEEDED(Status, cuStreamQuery, Word stream);

// The query would spoil a graph's capture, so it waits for a sign of a fault.
static Status kernels_error(Word, Word, Word) {
  Status status = microseconds() < LOAD(doubt_until) ? CALL(cuStreamQuery, 0) : 0;
  return is_kernels_error(status) ? status : 0;
}

Status guarded_afterwards(void) { return guarded((struct wait){.call = kernels_error}, WHOLE_DEVICE); }

// The thread that dumps goes on after its last command, and corrupts the heap if the program's destructors run meanwhile.
static void await_dumper(void) {
  enum { THREADS_CPU_TIME = 6 };
  int clock = ~LOAD(dumper) << 3 | THREADS_CPU_TIME;
  for (uint64_t end = microseconds() + UNTIL_DUMP; LOAD(dumper) && microseconds() < end;) {
    uint64_t spent = clock_microseconds(clock);
    usleep(WINDING_DOWN);
    if (clock_microseconds(clock) < spent + WINDING_DOWN / 20 && microseconds() > LOAD(last_command) + WINDING_DOWN) return;
  }
}

void finish_dump(void) {
  if (!LOAD(session_count)) return;
  if (!LOAD(attached) && !LOAD(expected)) {
    look_for_faults();
    if (is_kernels_error(CALL(cuStreamQuery, 0))) await_dump();
  }
  // After a dump, the driver may crash as the program ends. Its last words must be out by then.
  if (LOAD(attached)) fflush(NULL);
  while (is_dumping() || awaits_dump()) usleep(RETRY_INTERVAL);
  await_dumper();
}

// A program that ends before its dump does would lose it.
static void at_exit(void *) {
  static bool done;
  if (!__atomic_exchange_n(&done, true, __ATOMIC_RELAXED)) finish_dump();
}

static void forget_sessions(void) { session_count = 0, doubt_until = last_command = dumper = 0, expected = attached = false; }

static void add_session(int fd, const struct control *control) {
  unsigned count = LOAD(session_count), i = 0;
  while (i < count && i < LENGTH(sessions) && LOAD(sessions[i].object)) i++;
  if (i == count) i = COUNT(session_count) - 1;
  if (i >= LENGTH(sessions)) return;
  sessions[i].client = control->client, sessions[i].fd = fd, sessions[i].seen = 0;
  STORE(sessions[i].object, control->object);
  if (shared_header()) shared_header()->guarding = 1;
  if (count) return;
  __cxa_atexit(at_exit, NULL, NULL);
  if (__register_atfork) __register_atfork(NULL, NULL, forget_sessions, NULL);
}

static void observe(int fd, const struct control *control) {
  enum { FATAL_EXCEPTIONS = 1 };
  if (control->command == SET_EXCEPTION_MASK && control->size == 4 && *(uint32_t *)control->parameters & FATAL_EXCEPTIONS) add_session(fd, control);
  if (control->command == SET_MMU_DEBUG && !LOAD(attached)) {
    STORE(dumper, thread_id()), STORE(doubt_until, microseconds() + UNTIL_DUMP), STORE(attached, true);
    if (shared_header()) STORE(shared_header()->stage, DUMPING);
  }
  // The driver gives a dump up without a word, and ends the context. Only then does the program read its errors.
  if (control->command == READ_SM_ERRORS && LOAD(attached) && !makes_dump()) STORE(doubt_until, microseconds() + UNTIL_ERROR);
  if (!makes_dump()) return;
  outlive_watcher();
  if (control->command == SUSPEND_CONTEXT) look_for_faults(), STORE(suspended, true);
  if (control->command == RESUME_CONTEXT) STORE(suspended, false), STORE(dumped, true);
  // The last handler runs first, and the dump's code has registered destructors since ours.
  if (control->command == SET_MMU_DEBUG || control->command == RESUME_CONTEXT) __cxa_atexit(at_exit, NULL, NULL);
  STORE(doubt_until, microseconds() + (LOAD(dumped) ? UNTIL_ERROR : UNTIL_DUMP));
}

EXPORTED int ioctl(int fd, unsigned long request, void *argument) {
  struct control *control = argument;
  bool is_control = (uint32_t)request == CONTROL;
  if (is_control && LOAD(suspended) && control->command == READ_MEMORY && read_ahead(fd, control)) return observe(fd, control), 0;
  if (is_control && LOAD(suspended) && !LOAD(dumped) && control->command == RESUME_CONTEXT) lend_memory();
  if (makes_dump()) STORE(last_command, microseconds() + UNTIL_ERROR);
  int result = real_ioctl(fd, request, argument);
  if (makes_dump()) STORE(last_command, microseconds());
  if (!result) track_mappings(request, argument);
  if (!is_control || result || control->command >> 16 != DEBUGGER_CLASS) return result;
  if (control->status) {
    struct header *header = shared_header();
    if (header && LOAD(attached) && !header->refusal) header->refusal = (uint64_t)control->command << 32 | control->status;
    return result;
  }
  if (control->command != READ_MEMORY) forget_read_ahead();
  else if (LOAD(suspended) && control->size == sizeof(struct read)) end_laggards(control->parameters);
  observe(fd, control);
  return result;
}

// Each thread has a word, as an atomic count would wait for the driver's writes to the GPU.
static uint32_t *blocked_call(struct header *header) { return &header->blocked[thread_id() % LENGTH(header->blocked)]; }

void begin_blocking(void) {
  struct header *header = shared_header();
  static _Thread_local uint32_t calls;
  if (header) STORE(*blocked_call(header), ++calls);
}

static void unblock(Status status) {
  struct header *header = shared_header();
  if (!header) return;
  STORE(*blocked_call(header), 0);
  if (status == NOT_READY) COUNT(header->unready);
  if (!status && !LOAD(header->moved)) STORE(header->moved, 1);
}

__attribute__((cold, noinline)) static Status end_at_fault(Status status) {
  enum { ASSERTION_FAILED = 710 };
  if (!makes_dump()) await_dump();
  unblock(status);
  struct header *header = shared_header();
  if (!header) return status;
  // After a dump the driver forgets that it was an assertion, and the program's own message would change.
  if (LOAD(header->asserted)) status = ASSERTION_FAILED;
  uint64_t none = 0;
  if (__atomic_compare_exchange_n(&header->error, &none, status, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED) && !makes_dump()) call_watcher();
  return status;
}

__attribute__((noinline)) Status end_blocking(Status status) { return is_kernels_error(status) ? end_at_fault(status) : (unblock(status), status); }

Status guarded(struct wait wait, Key scope) {
  static _Thread_local struct {
    Key scope;
    uint64_t time;
  } last;
  if (!wait.call) return NOT_INITIALIZED;
  begin_blocking();
  Status status = wait.call(wait.a, wait.b, wait.c);
  if (!status && LOAD(session_count)) {
    uint64_t time = microseconds();
    // Between two waits for the same stream that end so close together, nothing in it has faulted.
    bool quick = scope != NO_SCOPE && scope == last.scope && time - last.time < QUICKEST_FAULT;
    if (!quick && time > LOAD(last_look) + QUICKEST_FAULT) look_for_faults();
    last.scope = scope, last.time = time;
    for (; !status && time < LOAD(doubt_until); time = microseconds()) usleep(RETRY_INTERVAL), status = wait.call(wait.a, wait.b, wait.c);
  }
  return end_blocking(status);
}
