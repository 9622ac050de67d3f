// The name of the driver's dump, which is a link to a pipe of the watcher's.
#include "control.h"

enum { LONGEST_PATH = 1024 };

static bool find_link(char path[LONGEST_PATH]) {
  const char *pattern = getenv("CUDA_COREDUMP_FILE"), *pid = pattern ? strstr(pattern, "/dump.%p") : NULL;
  if (!pid) return false;
  snprintf(path, LONGEST_PATH, "%.*s/dump.%d", (int)(pid - pattern), pattern, getpid());
  char target[6];
  return readlink(path, target, sizeof target) == sizeof target && !strncmp(target, "/proc/", sizeof target);
}

// A killed watcher leaves the link leading nowhere, and the driver would stand still. Without
// the link it writes a file in its place, unless that might fill the disk.
void outlive_watcher(void) {
  enum { INTERVAL = 2000 };
  static uint64_t next;
  if (microseconds() < next) return;
  next = microseconds() + INTERVAL;
  int error = *__errno_location();
  char path[LONGEST_PATH];
  if (find_link(path) && access(path, 0) && !unlink(path)) {
    const char *flags = getenv("CUDA_COREDUMP_GENERATION_FLAGS");
    if (!flags || !strstr(flags, "skip_global_memory")) symlink("/dev/null", path);
    if (shared_header()) STORE(shared_header()->loan.wanted, 0);
  }
  *__errno_location() = error;
}

// The link goes once a dump has come. In place of one, a byte has the watcher look at the process while it stands at its fault.
void call_watcher(void) {
  int error = *__errno_location();
  char path[LONGEST_PATH];
  // As a reader too, so that a watcher that dies causes no SIGPIPE.
  int fd = find_link(path) ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (fd >= 0) {
    STORE(shared_header()->loan.wanted, 1);
    bool called = write(fd, "", 1) == 1;
    close(fd);
    if (called) serve_watcher();
  }
  *__errno_location() = error;
}
