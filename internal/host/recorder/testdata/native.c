// Usage: native SYMBOL BLOCKS THREADS LAUNCHES [fault sync|free|copy | again]. It is linked with the stand-in.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct dim3 {
  uint32_t x, y, z;
};

int hipLaunchKernel(const char *, struct dim3, struct dim3, void **, size_t, void *), hipMalloc(uint64_t *, size_t), hipFree(uint64_t);
int cuCtxSynchronize(void), cuMemFree_v2(uint64_t), cuMemcpy3D_v2(void *), fault(void), ioctl(int, unsigned long, void *);

int main(int argc, char **argv) {
  getchar();
  for (uint64_t i = 0, count = atoll(argv[4]); i < count; i++) {
    uint64_t address = (i + 1) << 9;
    hipMalloc(&address, 512);
    hipLaunchKernel(argv[1], (struct dim3){atoi(argv[2]), 1, 1}, (struct dim3){atoi(argv[3]), 1, 1}, NULL, 0, NULL);
    hipFree(address);
  }
  // The driver asks the kernel to put faults off.
  uint32_t fatal = 1;
  struct {
    uint32_t client, object, command, flags, *parameters, size, status;
  } control = {1, 2, 0x83de0309, 0, &fatal, 4, 0};
  ioctl(3, 0xc020462a, &control);
  if (argc > 5 && *argv[5] == 'f') fault();
  printf("status %d\n", argc < 7 || *argv[6] == 's' ? cuCtxSynchronize() : *argv[6] == 'f' ? cuMemFree_v2(512) : cuMemcpy3D_v2(NULL));
  if (argc > 5 && *argv[5] == 'a')
    hipLaunchKernel(argv[1], (struct dim3){atoi(argv[2]), 1, 1}, (struct dim3){atoi(argv[3]), 1, 1}, NULL, 0, NULL);
  fflush(stdout);
  _Exit(0);
}
