// Keeps NVIDIA's driver from giving up the dump of a failed assertion.
//
// A warp that has failed one may end in a routine of the driver's, which dumps do not show. Driver 580 leaves out a warp
// that stands there with all its lanes. But if only some are active it finds "no active lanes", and writes nothing
// at all. So its copy of the warps' state is made to say that the other lanes of such a warp have ended.
//
// The layout and the routine's place are those seen on Hopper. A read of another size is left alone. Should a
// kernel lie at that place of another block of code, its warps there lose only their inactive lanes.
#include "control.h"

enum { WARPS_OF_SM = 64, MASKS_OF_SM = 64, STATE_HEADER = 16 };
enum { CODE_ALIGNMENT = 16 << 20, ROUTINE_START = 0x2a00, ROUTINE_END = 0x3200 };

struct warp {
  uint32_t before[161], active;
  uint64_t pc;
  uint32_t ended, after[3];
};

void end_laggards(const struct read *read) {
  enum { SM_SIZE = WARPS_OF_SM * sizeof(struct warp) + MASKS_OF_SM };
  if (read->offset || read->length % SM_SIZE != STATE_HEADER) return;
  struct warp *warps = (struct warp *)(read->buffer + STATE_HEADER);
  for (struct warp *warp = warps; warp < warps + read->length / SM_SIZE * WARPS_OF_SM; warp++)
    if (warp->pc % CODE_ALIGNMENT >= ROUTINE_START && warp->pc % CODE_ALIGNMENT < ROUTINE_END) warp->ended = ~warp->active;
}
