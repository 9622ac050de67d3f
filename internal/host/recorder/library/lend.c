// Lets the watcher read the GPU's memory while NVIDIA's driver has it stopped.
//
// A dump has all of that memory, which takes minutes, or none. But a verdict wants a few words of it: the
// index that failed an assertion, the lock that warps wait for. The driver reads by an allocation's handle,
// so the handles are noted as it maps them. The calls are in uvm_ioctl.h and nvos.h of its open modules.
#include "control.h"

// These numbers are small, so another device may use them, and for something else than a pointer.
enum { UVM_MAP_EXTERNAL = 33, UVM_FREE = 34, UVM_UNMAP_EXTERNAL = 66 };
#define FREE_OBJECT 0xc0104629 // _IOWR('F', NV_ESC_RM_FREE, four words)

struct span {
  uint64_t address, length, offset;
};

static struct mapping {
  // 0 marks a free entry.
  uint32_t memory, client;
  struct span span;
} mappings[1 << 16];
static unsigned mapping_count;

static void add_mapping(const char *parameters) {
  enum { ATTRIBUTES_SIZE = 36, CLIENT_MARK = 0xc1 };
  struct span span;
  struct {
    uint64_t attribute_count;
    uint32_t fd, client, memory, status;
  } tail;
  // Between the two lies a list with room for 32 GPUs, or in later drivers 256.
  for (int room = 32; room <= 256 && fetch(&span, parameters, sizeof span) == sizeof span; room *= 8) {
    if (fetch(&tail, parameters + sizeof span + room * ATTRIBUTES_SIZE, sizeof tail) != sizeof tail || tail.client >> 24 != CLIENT_MARK || tail.status) continue;
    for (unsigned i = 0; i < LENGTH(mappings); i++) {
      uint32_t free = 0;
      if (LOAD(mappings[i].memory) || !__atomic_compare_exchange_n(&mappings[i].memory, &free, tail.memory, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) continue;
      mappings[i].client = tail.client, mappings[i].span = span;
      __atomic_fetch_max(&mapping_count, i + 1, __ATOMIC_RELEASE);
      return;
    }
  }
}

static void drop(struct mapping *mapping) { mapping->span.length = 0, STORE(mapping->memory, 0); }

void track_mappings(unsigned long request, const void *argument) {
  struct span gone;
  struct mapping *end = mappings + LOAD(mapping_count);
  if (request == UVM_MAP_EXTERNAL) {
    add_mapping(argument);
  } else if ((request == UVM_FREE || request == UVM_UNMAP_EXTERNAL) && fetch(&gone, argument, 16) == 16) {
    for (struct mapping *m = mappings; m < end; m++)
      if (m->span.length && (m->span.address == gone.address || m->span.address - gone.address < gone.length)) drop(m);
  } else if ((uint32_t)request == FREE_OBJECT) {
    const uint32_t *handles = argument;
    for (struct mapping *m = mappings; m < end; m++)
      if (m->span.length && m->client == handles[0] && (m->memory == handles[2] || m->client == handles[2])) drop(m);
  }
}

static bool read_page(uint64_t address, char *page) {
  for (struct mapping *m = mappings; m < mappings + LOAD(mapping_count); m++)
    if (address - m->span.address < m->span.length)
      return read_memory(m->client, &(struct read){m->memory, PAGE_SIZE, m->span.offset + (address - m->span.address), page});
  return false;
}

void lend_memory(void) {
  if (shared_header()) STORE(shared_header()->stage, DUMPED), serve_watcher();
}

void serve_watcher(void) {
  enum { INTERVAL = 200, PATIENCE = 10000000 };
  struct header *header = shared_header();
  // A watcher that has died must not hold the job for ever.
  for (uint64_t since = microseconds(); LOAD(header->loan.wanted) && microseconds() - since < PATIENCE; usleep(INTERVAL)) {
    uint64_t asked = LOAD(header->loan.asked);
    if (asked == header->loan.answered) continue;
    header->loan.found = read_page(header->loan.address & -PAGE_SIZE, header->loan.page);
    STORE(header->loan.answered, asked);
    since = microseconds();
  }
  STORE(header->loan.wanted, 0);
}
