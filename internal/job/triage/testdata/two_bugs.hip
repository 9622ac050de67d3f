// Three ways to overrun a buffer in one kernel. The arguments choose which.
#include "device.h"

__device__ inline void put(int *buffer, long at, int value) { buffer[at] = value; }

extern "C" __global__ void update(int *a, int *b, long first, long second, long third) {
  int i = __builtin_amdgcn_workitem_id_x();
  a[i + first] = i;
  put(b, i + second, 1);
  put(b, 3 * i + third, 2);
}
