// The little that the library needs of the C library, on 64-bit Linux. With these in
// place of headers, one compiler builds the same bytes for each machine, anywhere.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RTLD_NEXT ((void *)-1)
enum { RTLD_LAZY = 1, RTLD_NOLOAD = 4, O_RDWR = 2, O_CLOEXEC = 02000000, SEEK_END = 2 };
enum { PROT_READ_WRITE = 3, MAP_SHARED = 1, MAP_PRIVATE_ANONYMOUS = 0x22, CLOCK_MONOTONIC = 1, PT_LOAD = 1 };
#ifdef __x86_64__
enum { SYS_ioctl = 16, SYS_gettid = 186 };
#else
enum { SYS_ioctl = 29, SYS_gettid = 178 };
#endif

struct timespec {
  long seconds, nanoseconds;
};

struct iovec {
  void *base;
  size_t size;
};

struct segment {
  uint32_t type, flags;
  uint64_t offset, address, physical, file_size, memory_size, alignment;
};

struct loaded_object {
  uintptr_t bias;
  const char *path;
  const struct segment *segments;
  uint16_t segment_count;
};

struct signals {
  uint64_t bits[16];
};

struct thread_attributes {
  uint64_t opaque[8];
};

void *dlopen(const char *path, int flags);
__attribute__((weak)) void *dlvsym(void *handle, const char *name, const char *version);
int dlclose(void *handle);
char *dlerror(void);
int dl_iterate_phdr(int (*visit)(struct loaded_object *, size_t, void *), void *state);

int *__errno_location(void);
int __cxa_atexit(void (*call)(void *), void *argument, void *owner);
__attribute__((weak)) int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *owner);
char *getenv(const char *name);
int getpid(void);
_Noreturn void abort(void);
long syscall(long number, ...);
int clock_gettime(int clock, struct timespec *time);
int usleep(unsigned microseconds);

int open(const char *path, int flags, ...);
int close(int fd);
int access(const char *path, int mode);
int unlink(const char *path);
int symlink(const char *target, const char *path);
long write(int fd, const void *bytes, size_t size);
int fflush(void *stream);
long lseek(int fd, long offset, int whence);
long readlink(const char *path, char *out, size_t size);
void *mmap(void *address, size_t size, int protection, int flags, int fd, long offset);
int munmap(void *address, size_t size);
long process_vm_readv(int pid, const struct iovec *to, size_t to_count, const struct iovec *from, size_t from_count, size_t flags);

uintptr_t pthread_self(void);
int pthread_create(uintptr_t *thread, const struct thread_attributes *attributes, void *(*run)(void *), void *argument);
int pthread_sigmask(int how, const struct signals *wanted, struct signals *before);
int pthread_getattr_np(uintptr_t thread, struct thread_attributes *attributes);
int pthread_attr_getstack(const struct thread_attributes *attributes, void **low, size_t *size);
int pthread_attr_destroy(struct thread_attributes *attributes);

int snprintf(char *out, size_t size, const char *format, ...);
void *memcpy(void *to, const void *from, size_t size);
size_t strlen(const char *text);
char *strstr(const char *text, const char *part);
int strcmp(const char *a, const char *b);
int strncmp(const char *a, const char *b, size_t count);
