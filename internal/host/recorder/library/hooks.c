// How calls come to the hooks. The linker binds direct calls to them, but CUDA's runtime
// and most of Python's modules look the driver's functions up.
#include "library.h"

extern struct hook __start_hooks[], __stop_hooks[];

#define MISSING ((void *)1)

typedef void *(*Lookup)(void *handle, const char *name);

// Sanitizers and allocators call dlsym before any constructor has run.
static Lookup real_dlsym(void) {
  static Lookup real;
  static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
  for (size_t i = 0; !LOAD(real) && dlvsym && i < LENGTH(versions); i++)
    STORE(real, (Lookup)dlvsym(RTLD_NEXT, "dlsym", versions[i]));
  return LOAD(real);
}

// The job must not see the error.
__attribute__((noinline)) void *find_symbol(void *handle, const char *name) {
  void *symbol = real_dlsym() ? real_dlsym()(handle, name) : NULL;
  if (!symbol) dlerror();
  return symbol;
}

struct nth_object {
  int left;
  char path[1024];
};

static int copy_nth_path(struct loaded_object *object, size_t, void *state) {
  struct nth_object *nth = state;
  if (nth->left-- > 0) return 0;
  snprintf(nth->path, sizeof nth->path, "%s", object->path);
  return 1;
}

static int count_before_us(struct loaded_object *object, size_t, void *state) {
  extern const char __ehdr_start[];
  ++*(int *)state;
  return object->bias == (uintptr_t)__ehdr_start;
}

// Python loads its modules privately, where RTLD_NEXT does not look. The library that has the
// function stays open, so that the address stays good.
__attribute__((cold, noinline)) static void *search_everywhere(struct hook *hook) {
  void *found = find_symbol(RTLD_NEXT, hook->name);
  int next = 0;
  dl_iterate_phdr(count_before_us, &next);
  for (struct nth_object nth; !found && (nth.left = next++, dl_iterate_phdr(copy_nth_path, &nth));) {
    void *handle = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) {
      dlerror();
      continue;
    }
    if (!(found = find_symbol(handle, hook->name))) dlclose(handle);
  }
  return found;
}

void *real_function(struct hook *hook) {
  void *real = LOAD(hook->real);
  if (!real) {
    real = search_everywhere(hook);
    // A hook's library may yet be loaded. A helper is asked for only once its library is.
    STORE(hook->real, real || hook->ours ? real : MISSING);
  }
  return real == MISSING ? NULL : real;
}

// Only the address says which version of a function the driver chose, and so what it takes.
void *in_place_of(const char *prefix, void *function) {
  size_t length = strlen(prefix);
  for (struct hook *hook = __start_hooks; hook < __stop_hooks; hook++)
    if (!strncmp(hook->name, prefix, length) && real_function(hook) == function) return hook->ours;
  return function;
}

static struct hook *hook_named(const char *name) {
  for (struct hook *hook = __start_hooks; hook < __stop_hooks; hook++)
    if (hook->name[0] == name[0] && !strcmp(hook->name, name)) return hook;
  return NULL;
}

EXPORTED void *dlsym(void *handle, const char *name) {
  Lookup real = real_dlsym();
  if (!real) return NULL;
  struct hook *hook = handle == RTLD_NEXT ? NULL : hook_named(name);
  // The answer depends on who asks, which the return address tells.
  if (!hook) __attribute__((musttail)) return real(handle, name);
  void *found = find_symbol(handle, name);
  if (found && found != hook->ours) return found == real_function(hook) ? hook->ours : found;
  // A program that probes for a driver must not find one in us.
  if (found && real_function(hook)) return found;
  return real(found ? RTLD_NEXT : handle, name);
}

// AddressSanitizer would end a program in which another library comes before its own.
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
