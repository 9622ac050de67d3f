// Commands to the debugger object of NVIDIA's kernel driver, from ctrl83dedebug.h of its open modules.
// CUDA makes such an object for each context that it may have to dump, and another for the dump.
#pragma once
#include "library.h"

#define CONTROL 0xc020462a // _IOWR('F', NV_ESC_RM_CONTROL, struct control)

enum command : uint32_t {
  DEBUGGER_CLASS = 0x83de,
  SET_MMU_DEBUG = 0x83de0307,
  SET_EXCEPTION_MASK = 0x83de0309,
  READ_SM_ERRORS = 0x83de030c,
  READ_MEMORY = 0x83de0315,
  SUSPEND_CONTEXT = 0x83de0317,
  RESUME_CONTEXT = 0x83de0318,
  READ_MMU_FAULTS = 0x83de0328,
};

struct control {
  uint32_t client, object;
  enum command command;
  uint32_t flags;
  void *parameters;
  uint32_t size, status;
};

struct read {
  uint32_t memory, length;
  uint64_t offset;
  char *buffer;
};

// guard.c. These two report whether the driver did as it was told.
bool send_control(int fd, struct control *control);
bool read_memory(uint32_t client, struct read *read);
uint64_t microseconds(void);
// It sends the command for each context in turn, until heard returns true.
bool ask_contexts(enum command command, void *parameters, uint32_t size, bool (*heard)(const void *parameters));
// It reports whether a wait has met a fault that the driver has not begun to dump.
bool awaits_dump(void);

// lend.c
void track_mappings(unsigned long request, const void *argument);
void lend_memory(void);
// It and call_watcher need a header, and return when the watcher has done.
void serve_watcher(void);

// watcher.c
void outlive_watcher(void);
void call_watcher(void);

// readahead.c
bool read_ahead(int fd, struct control *control);
void forget_read_ahead(void);

// laggards.c takes each read of a dump once it is answered.
void end_laggards(const struct read *read);
