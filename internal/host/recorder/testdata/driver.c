// Stands in for NVIDIA's driver and for HIP's runtime. A kernel's handle is its name, and it has three arguments of 8 bytes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int capturing, faulted, dumps_off, late_waits = 3;

// The context leads to the last grid's number, and to counts of commands and of launches.
static struct {
  uint64_t commands, launches, unused[3635], grid;
} own = {.commands = 2};
static void *context[16] = {&own, [2] = own.unused};
static int numbered;
int number_grids(void) { return numbered = 1; }
int cuCtxGetCurrent(void **current) { return *current = context, !numbered; }

static int find(const char *name, void **function) {
  *function = dlsym(dlopen("libdriver.so", RTLD_LAZY), name);
  return !*function;
}

int cuGetProcAddress_v2(const char *name, void **function) { return find(name, function); }
int hipGetProcAddress(const char *name, void **function) { return find(name, function); }
int cuFuncGetName(const char **name, const char *kernel) { return *name = kernel, 0; }
const char *hipKernelNameRef(const char *kernel) { return kernel; }
const char *hipKernelNameRefByPtr(const char *kernel) { return kernel; }
int cuFuncGetParamInfo(void *kernel, size_t i, size_t *offset, size_t *size) { return *offset = 8 * i, *size = 8, i >= 3; }

#define RETURNS(name, status) \
  int name(void) { return status; }
RETURNS(cuLaunchKernel, (own.grid++, own.commands++, own.launches++, 0))
RETURNS(cuMemcpyAsync, (own.grid++, own.commands++, 0))
RETURNS(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE, 0)
RETURNS(cuMemMap, 0)
RETURNS(cuMemUnmap, 0)
RETURNS(hipModuleLaunchKernel, 0)
RETURNS(hipLaunchKernel, 0)
RETURNS(hipDrvLaunchKernelEx, 0)
// The caller chooses the address.
RETURNS(cuMemAlloc_v2, 0)
RETURNS(hipMalloc, 0)
RETURNS(cuMemFree_v2, 0)
RETURNS(hipFree, 0)
RETURNS(hipDeviceSynchronize, 0)
RETURNS(hipMemcpyWithStream, 0)
RETURNS(cuStreamBeginCapture_v2, (capturing = 1, 0))
RETURNS(hipStreamBeginCapture, (capturing = 1, 0))
RETURNS(cuStreamEndCapture, capturing = 0)
RETURNS(hipStreamEndCapture, capturing = 0)
RETURNS(cuGraphInstantiateWithFlags, 0)
RETURNS(hipGraphInstantiateWithFlags, 0)
RETURNS(cuGraphLaunch, 0)
RETURNS(hipGraphLaunch, 0)
int cuStreamIsCapturing(void *stream, int *status) { return *status = capturing, 0; }
int hipStreamIsCapturing(void *stream, int *status) { return *status = capturing, 0; }

// With dumps on, driver 580 lets waits succeed for a while after a fault, although the kernel already lists it.
RETURNS(fault, faulted = 1)

int ioctl(int fd, unsigned long request, struct { uint32_t client, object, command, flags; uint64_t *parameters; } *control) {
  if (request != 0xc020462a) return syscall(SYS_ioctl, fd, request, control);
  if (control->command == 0x83de0328 && faulted) control->parameters[0] = 0x7000, control->parameters[8] = 1;
  return 0;
}

// After the error come the commands of its dump: attach, suspend and resume.
static void *dump(void *unused) {
  for (uint32_t *command = (uint32_t[]){0x83de0307, 0x83de0317, 0x83de0318, 0}; *command; command++) {
    usleep(20000);
    if (!command[1]) puts("dumped");
    ioctl(3, 0xc020462a, (void *)(uint32_t[8]){1, 3, *command});
  }
  return NULL;
}

static int outcome(void) {
  pthread_t thread;
  if (!faulted || late_waits-- > 0) return 0;
  if (!dumps_off) pthread_create(&thread, NULL, dump, NULL);
  return 719;
}

RETURNS(cuCtxSynchronize, outcome())
RETURNS(never_ready, late_waits = 1)
RETURNS(cuEventQuery, late_waits-- > 0 ? 600 : 0)
RETURNS(cuStreamQuery, outcome())
RETURNS(cuMemcpy3D_v2, outcome())
RETURNS(cuptiSubscribe, !(dumps_off = 1))
