// A small debugger on AMD's librocm-dbgapi, for x86-64. It prints what the library reports.
//
//   client list PID
//       lists all waves, and prints how long that took as JSON
//   client [OPTION...] (run PROGRAM... | attach PID)
//       follows the program to its end, and passes faults on
//
//   --break OFFSET   stop every wave there, in each code object
//   --steps N        then step it N times
//   --watch ARG      at the first stop, watch for writes to where that pointer argument points
//   --precise        turn on precise memory

#include <amd-dbgapi/amd-dbgapi.h>

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

[[noreturn]] void fail(const char *what, long detail) {
  fprintf(stderr, "client: %s failed (%ld)\n", what, detail);
  exit(1);
}

// Functions are found by name, since their symbol versions differ between releases.
void *find(const char *name) {
  static void *library = dlopen("librocm-dbgapi.so.0", RTLD_LAZY);
  void *function = library ? dlsym(library, name) : nullptr;
  if (!function) fail(dlerror(), 0);
  return function;
}

#define FUNCTION(name) [] { static auto f = (decltype(&amd_dbgapi_##name))find("amd_dbgapi_" #name); return f; }()
#define CALL(name, ...) do { if (auto status = FUNCTION(name)(__VA_ARGS__)) fail(#name, status); } while (0)
#define INFO(type, kind, id, query) [&] { type v; CALL(kind##_get_info, id, AMD_DBGAPI_##query, sizeof v, &v); return v; }()

using Triple = std::array<uint32_t, 3>;

struct { long breakAt = -1, steps = 0, watchArg = -1; bool precise = false; } options;

pid_t target;
int memory;
amd_dbgapi_process_id_t process;
uint64_t loadAddress;
struct { uint64_t address; amd_dbgapi_breakpoint_id_t id; uint8_t saved; } hostBreakpoint;
uint8_t savedInstruction[4];

struct Stepping { amd_dbgapi_displaced_stepping_id_t displaced; long left; };
std::map<uint64_t, Stepping> stepping;

void peek(uint64_t address, void *to, size_t size) {
  if (pread(memory, to, size, address) != (ssize_t)size) fail("reading memory", address);
}

void poke(uint64_t address, const void *from, size_t size) {
  if (pwrite(memory, from, size, address) != (ssize_t)size) fail("writing memory", address);
}

void connect(bool plantHostBreakpoint) {
  memory = open(("/proc/" + std::to_string(target) + "/mem").c_str(), O_RDWR);
  static amd_dbgapi_callbacks_t callbacks;
  static bool plant = plantHostBreakpoint;
  callbacks.allocate_memory = malloc;
  callbacks.deallocate_memory = free;
  callbacks.client_process_get_info = [](auto, auto query, size_t, void *value) {
    if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_OS_PID) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
    *(pid_t *)value = target;
    return AMD_DBGAPI_STATUS_SUCCESS;
  };
  callbacks.insert_breakpoint = [](auto, auto address, auto id) {
    hostBreakpoint = {address, id, 0};
    if (plant) peek(address, &hostBreakpoint.saved, 1), poke(address, "\xcc", 1);
    return AMD_DBGAPI_STATUS_SUCCESS;
  };
  callbacks.remove_breakpoint = [](auto, auto) {
    // This fails if the process is gone, and then there is nothing to remove.
    if (plant && pwrite(memory, &hostBreakpoint.saved, 1, hostBreakpoint.address) != 1) plant = false;
    return AMD_DBGAPI_STATUS_SUCCESS;
  };
  callbacks.xfer_global_memory = [](auto, auto address, amd_dbgapi_size_t *size, void *to, const void *from) {
    ssize_t done = to ? pread(memory, to, *size, address) : pwrite(memory, from, *size, address);
    if (done < 0) return AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
    if (done == 0 && *size) return AMD_DBGAPI_STATUS_ERROR_PROCESS_EXITED;
    *size = done;
    return AMD_DBGAPI_STATUS_SUCCESS;
  };
  callbacks.log_message = [](auto, const char *message) {
    if (!strstr(message, "amdgpu.ids")) fprintf(stderr, "dbgapi: %s\n", message);
  };
  FUNCTION(set_log_level)(getenv("DBGAPI_VERBOSE") ? AMD_DBGAPI_LOG_LEVEL_VERBOSE : AMD_DBGAPI_LOG_LEVEL_WARNING);
  CALL(initialize, &callbacks);
  CALL(process_attach, (amd_dbgapi_client_process_id_t)&callbacks, &process);
}

std::string identity(amd_dbgapi_wave_id_t wave) {
  Triple group;
  if (FUNCTION(wave_get_info)(wave, AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD, sizeof group, &group)) return "unknown";
  return "(" + std::to_string(group[0]) + "," + std::to_string(group[1]) + "," + std::to_string(group[2]) + ")/" +
         std::to_string(INFO(uint32_t, wave, wave, WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP));
}

int list() {
  FUNCTION(initialize); // loading the library is not timed
  if (ptrace(PTRACE_SEIZE, target, 0, 0)) fail("PTRACE_SEIZE", errno);
  auto start = std::chrono::steady_clock::now();
  connect(false);
  CALL(process_set_progress, process, AMD_DBGAPI_PROGRESS_NO_FORWARD);
  size_t count, identified = 0;
  amd_dbgapi_wave_id_t *waves;
  CALL(process_wave_list, process, &count, &waves, nullptr);
  for (size_t i = 0; i < count; i++) identified += identity(waves[i]) != "unknown";
  std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  printf("{\"waves\":%zu,\"identified\":%zu,\"seconds\":%.6f}\n", count, identified, took.count());
  // The library will not detach while a stop is unreported.
  for (amd_dbgapi_event_kind_t kind = AMD_DBGAPI_EVENT_KIND_WAVE_STOP; kind != AMD_DBGAPI_EVENT_KIND_NONE;) {
    amd_dbgapi_event_id_t event;
    CALL(process_next_pending_event, process, &event, &kind);
    if (kind != AMD_DBGAPI_EVENT_KIND_NONE) CALL(event_processed, event);
  }
  CALL(process_detach, process);
  return 0;
}

void codeObjectsChanged() {
  size_t count;
  amd_dbgapi_code_object_id_t *objects;
  CALL(process_code_object_list, process, &count, &objects, nullptr);
  if (count == 0) return;
  loadAddress = INFO(uint64_t, code_object, objects[0], CODE_OBJECT_INFO_LOAD_ADDRESS);
  printf("loaded %s\n", INFO(char *, code_object, objects[0], CODE_OBJECT_INFO_URI_NAME));
  if (options.breakAt < 0) return;
  peek(loadAddress + options.breakAt, savedInstruction, 4);
  amd_dbgapi_agent_id_t *agents;
  CALL(process_agent_list, process, &count, &agents, nullptr);
  auto architecture = INFO(amd_dbgapi_architecture_id_t, agent, agents[0], AGENT_INFO_ARCHITECTURE);
  poke(loadAddress + options.breakAt, INFO(char *, architecture, architecture, ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION), 4);
}

// Prints the first words of lane 5's scratch (DWARF's space 5) or of the workgroup's LDS (3).
void printSpace(amd_dbgapi_wave_id_t wave, const char *name, uint64_t dwarfSpace) {
  amd_dbgapi_address_space_id_t space;
  CALL(dwarf_address_space_to_address_space, INFO(amd_dbgapi_architecture_id_t, wave, wave, WAVE_INFO_ARCHITECTURE), dwarfSpace, &space);
  uint32_t words[32];
  amd_dbgapi_size_t size = sizeof words;
  if (FUNCTION(read_memory)(process, wave, 5, space, 0, &size, words)) return;
  printf(" %s=", name);
  for (size_t i = 0; i < size / 4; i++) printf("%u,", words[i]);
}

void watchArgument(amd_dbgapi_wave_id_t wave) {
  auto dispatch = INFO(amd_dbgapi_dispatch_id_t, wave, wave, WAVE_INFO_DISPATCH);
  uint64_t pointer;
  peek(INFO(uint64_t, dispatch, dispatch, DISPATCH_INFO_KERNEL_ARGUMENT_SEGMENT_ADDRESS) + 8 * options.watchArg, &pointer, 8);
  amd_dbgapi_watchpoint_id_t id;
  CALL(set_watchpoint, process, pointer, 4, AMD_DBGAPI_WATCHPOINT_KIND_STORE_AND_RMW, &id);
  options.watchArg = -1;
}

void movePC(amd_dbgapi_wave_id_t wave, uint64_t pc) {
  auto architecture = INFO(amd_dbgapi_architecture_id_t, wave, wave, WAVE_INFO_ARCHITECTURE);
  CALL(write_register, wave, INFO(amd_dbgapi_register_id_t, architecture, architecture, ARCHITECTURE_INFO_PC_REGISTER), 0, 8, &pc);
}

#define REASON(name) AMD_DBGAPI_WAVE_STOP_REASON_##name
const struct { uint32_t reason; const char *name; uint32_t exception; } reasons[] = {
    {REASON(BREAKPOINT), "breakpoint", 0},
    {REASON(WATCHPOINT), "watchpoint", 0},
    {REASON(SINGLE_STEP), "single_step", 0},
    {REASON(DEBUG_TRAP), "debug_trap", 0},
    {REASON(ASSERT_TRAP), "assert_trap", AMD_DBGAPI_EXCEPTION_WAVE_ABORT},
    {REASON(TRAP), "trap", AMD_DBGAPI_EXCEPTION_WAVE_TRAP},
    {REASON(MEMORY_VIOLATION), "memory_violation", AMD_DBGAPI_EXCEPTION_WAVE_MEMORY_VIOLATION},
    {REASON(ADDRESS_ERROR), "address_error", AMD_DBGAPI_EXCEPTION_WAVE_ADDRESS_ERROR},
    {REASON(ILLEGAL_INSTRUCTION), "illegal_instruction", AMD_DBGAPI_EXCEPTION_WAVE_ILLEGAL_INSTRUCTION},
};

void waveStopped(amd_dbgapi_wave_id_t wave) {
  Stepping &state = stepping[wave.handle];
  if (state.displaced.handle) CALL(displaced_stepping_complete, wave, state.displaced);
  state.displaced.handle = 0;

  uint32_t why = INFO(uint32_t, wave, wave, WAVE_INFO_STOP_REASON), exceptions = 0;
  uint64_t pc = INFO(uint64_t, wave, wave, WAVE_INFO_PC);
  printf("stop %s", identity(wave).c_str());
  for (auto &r : reasons)
    if (why & r.reason) printf(" %s", r.name), exceptions |= r.exception;
  printf(" pc=%#lx exec=%#lx", pc - loadAddress, INFO(uint64_t, wave, wave, WAVE_INFO_EXEC_MASK));
  if (why & REASON(BREAKPOINT)) {
    printSpace(wave, "scratch", 5);
    printSpace(wave, "lds", 3);
    if (options.watchArg >= 0) watchArgument(wave);
    movePC(wave, pc - 4);
    CALL(displaced_stepping_start, wave, savedInstruction, &state.displaced);
    state.left = std::max(options.steps, 1L);
  }
  printf("\n");
  auto mode = state.left-- > 0 && !exceptions ? AMD_DBGAPI_RESUME_MODE_SINGLE_STEP : AMD_DBGAPI_RESUME_MODE_NORMAL;
  CALL(wave_resume, wave, mode, (amd_dbgapi_exceptions_t)exceptions);
}

void drainEvents() {
  for (;;) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    CALL(process_next_pending_event, process, &event, &kind);
    if (kind == AMD_DBGAPI_EVENT_KIND_NONE) return;
    amd_dbgapi_wave_id_t stopped{};
    if (kind == AMD_DBGAPI_EVENT_KIND_WAVE_STOP) stopped = INFO(amd_dbgapi_wave_id_t, event, event, EVENT_INFO_WAVE);
    if (kind == AMD_DBGAPI_EVENT_KIND_WAVE_COMMAND_TERMINATED) puts("ended while stepping");
    if (kind == AMD_DBGAPI_EVENT_KIND_CODE_OBJECT_LIST_UPDATED) codeObjectsChanged();
    if (kind == AMD_DBGAPI_EVENT_KIND_RUNTIME) {
      bool up = INFO(amd_dbgapi_runtime_state_t, event, event, EVENT_INFO_RUNTIME_STATE) == AMD_DBGAPI_RUNTIME_STATE_LOADED_SUCCESS;
      puts(up ? "runtime up" : "runtime down");
    }
    CALL(event_processed, event);
    if (stopped.handle) waveStopped(stopped);
  }
}

void hostBreakpointHit(pid_t thread, user_regs_struct registers) {
  amd_dbgapi_breakpoint_action_t action;
  CALL(report_breakpoint_hit, hostBreakpoint.id, (amd_dbgapi_client_thread_id_t)(long)thread, &action);
  drainEvents();
  registers.rip--;
  ptrace(PTRACE_SETREGS, thread, 0, &registers);
  poke(hostBreakpoint.address, &hostBreakpoint.saved, 1);
  // Only Go's preemption signal can come between, and it may be dropped.
  for (int status = 0; WSTOPSIG(status) != SIGTRAP;)
    if (ptrace(PTRACE_SINGLESTEP, thread, 0, 0) || waitpid(thread, &status, __WALL) < 0) fail("stepping the host", errno);
  poke(hostBreakpoint.address, "\xcc", 1);
}

int follow() {
  connect(true);
  if (options.precise) CALL(set_memory_precision, process, AMD_DBGAPI_MEMORY_PRECISION_PRECISE);
  pollfd notifier{INFO(int, process, process, PROCESS_INFO_NOTIFIER), POLLIN, 0};
  ptrace(PTRACE_CONT, target, 0, 0);
  for (bool dying = false;;) {
    int status;
    pid_t thread = waitpid(-1, &status, __WALL | (dying ? 0 : WNOHANG));
    if (thread == 0) {
      char bytes[64];
      if (poll(&notifier, 1, 1) > 0 && read(notifier.fd, bytes, sizeof bytes) < 0) fail("reading the notifier", errno);
      drainEvents();
    } else if (WIFSTOPPED(status)) {
      int signal = status >> 16 ? 0 : WSTOPSIG(status);
      user_regs_struct registers;
      if (signal == SIGTRAP && !ptrace(PTRACE_GETREGS, thread, 0, &registers) && registers.rip - 1 == hostBreakpoint.address)
        hostBreakpointHit(thread, registers), signal = 0;
      dying |= signal == SIGABRT;
      ptrace(PTRACE_CONT, thread, 0, signal == SIGSTOP ? 0 : signal);
    } else if (thread == target) {
      WIFEXITED(status) ? printf("exit %d\n", WEXITSTATUS(status)) : printf("signal %d\n", WTERMSIG(status));
      _exit(0); // the library's destructors need a process
    } else if (thread < 0) {
      fail("waitpid", errno);
    }
  }
}

void launch(char **command) {
  if ((target = fork()) == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    execvp(command[0], command);
    _exit(127);
  }
  waitpid(target, nullptr, 0);
  if (ptrace(PTRACE_SETOPTIONS, target, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)) fail("launching", errno);
}

void seizeAllThreads() {
  for (bool found = true; found;) {
    found = false;
    DIR *threads = opendir(("/proc/" + std::to_string(target) + "/task").c_str());
    if (!threads) fail("listing threads", errno);
    while (dirent *entry = readdir(threads))
      found |= !ptrace(PTRACE_SEIZE, atoi(entry->d_name), 0, PTRACE_O_TRACECLONE);
    closedir(threads);
  }
}

} // namespace

int main(int, char **argv) {
  setlinebuf(stdout);
  for (argv++; argv[0] && argv[1]; argv++) {
    std::string word = argv[0];
    if (word == "--precise") options.precise = true;
    else if (word == "--break") options.breakAt = strtol(*++argv, nullptr, 0);
    else if (word == "--steps") options.steps = atol(*++argv);
    else if (word == "--watch") options.watchArg = atol(*++argv);
    else if (word == "list") return target = atoi(argv[1]), list();
    else if (word == "attach") return target = atoi(argv[1]), seizeAllThreads(), follow();
    else if (word == "run") return launch(argv + 1), follow();
    else break;
  }
  fputs("usage: see the top of client.cpp\n", stderr);
  return 2;
}
