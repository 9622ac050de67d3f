// The memory that a process shares with its watcher. Both come from one build, so
// nothing here is a stored format; layout.go has the same.
//
// Writers take no lock. An entry's first word is 0 while it is written, and every table
// overwrites its oldest entries. Entries name each other by hashes of their contents, so
// what has been overwritten is missing and never wrong.
#pragma once
#include "libc.h"

typedef uint64_t Key;
// Tick counts the process's events, allocations and frees, from 1.
typedef uint64_t Tick;

enum {
  PAGE_SIZE = 4096,
  HEADER_SIZE = 2 * PAGE_SIZE,
  EVENTS = 1 << 16,
  BUFFERS = 1 << 17,
  PAST_BUFFERS = 1 << 15,
  STACKS = 1 << 14,
  SITES = 1 << 15,
  KERNELS = 1 << 13,
  // A key may lie in any of this many slots in a row.
  WAYS = 8,
  DEEPEST = 125,
  MOST_ARGUMENTS = 121,
  MOST_FAULTS = 4,
};

enum kind { LAUNCH = 1, REPLAY, STREAM_DONE, DEVICE_DONE, BACKWARD, GRAPH_CAPTURED, GRAPH_BUILT, REFUSED };

// Workgroups, and the work-items of one.
struct shape {
  uint32_t grid[3], block[3];
};

struct event {
  Tick tick;
  uint32_t kind, thread;
  uint64_t device, stream;
  Key python, native;
  // Of a launch, a kernel's key. Of a replay or a graph built, what can be replayed. Of a graph captured, the graph.
  uint64_t subject;
  // Of a launch, the hash of its arguments. Of work done or a graph captured, the tick at which the
  // wait or the capture began. Of a graph built, the graph.
  uint64_t detail;
  struct shape shape;
  // The number that the driver seems to have given the launch, or 0.
  uint64_t grid_id;
};

enum source { DRIVER = 1, POOL, PINNED };

struct buffer {
  // The address, with its source in the top byte.
  Key key;
  // It is freed at tick died, and 0 until then.
  Tick died, born;
  uint64_t size;
  Key allocated, freed;
};

// What stacks, sites and kernels begin with.
struct slot {
  Key key;
  Tick used;
};

struct stack {
  struct slot slot;
  uint64_t depth;
  Key sites[DEEPEST];
};

// A line of Python, or with an empty function, an address in a file.
struct site {
  struct slot slot;
  uint64_t place;
  char function[88], file[400];
};

struct kernel {
  struct slot slot;
  // The hash of its symbol, or 0.
  Key name;
  // With 0, the arguments are unknown.
  uint32_t argument_count;
  struct {
    uint16_t offset, size;
  } arguments[MOST_ARGUMENTS];
  // Empty if it is too long.
  char symbol[1536];
};

// What has become of the process's first fault. With FAILED it got no dump, and with ABORTED no error either.
enum stage { HEALTHY, DUMPING, DUMPED, FAILED, ABORTED };

struct header {
  // The first two are flags: it holds waits at a fault, and a profiler has put an end to dumps.
  uint64_t guarding, profiled;
  // The first error of a kernel that the program was given.
  uint64_t stage, error;
  // The first of its dump's commands that the kernel refused, above the reason.
  uint64_t refusal;
  // A flag from the watcher: the dump shows a failed assertion.
  uint64_t asserted;
  // How often a call that waits for the GPU has said that it is not ready.
  uint64_t unready;
  // A flag that each such call sets when it succeeds.
  uint64_t moved;
  Tick now;
  uint64_t events, graph_events, past_buffers;
  // How often the slow way to a native stack was taken.
  uint64_t unwinds;
  // The pages at which the GPU faulted.
  uint64_t fault_count, faults[MOST_FAULTS];
  // While wanted is set, the watcher may count asked up for the page of the GPU's memory at address.
  struct {
    uint64_t wanted, address, asked, answered, found;
    char page[PAGE_SIZE];
  } loan;
  // By thread, the number of such a call that it is in now, or 0.
  uint32_t blocked[512];
};

struct record {
  union {
    struct header header;
    char page[HEADER_SIZE];
  };
  // Graphs have a ring of their own, as they are replayed long after they are made.
  struct event events[EVENTS], graph_events[EVENTS];
  struct buffer buffers[BUFFERS], past_buffers[PAST_BUFFERS];
  struct stack stacks[STACKS];
  struct site sites[SITES];
  struct kernel kernels[KERNELS];
};
