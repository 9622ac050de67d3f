// The calling thread's Python stack. Nobody else changes a thread's frames, so this needs no GIL.
#include "library.h"

// Where CPython keeps things, from its headers. A test runs each version.
static const struct layout {
  const char *version;
  // In a thread's state, its frame, or until 3.12 a record that has the frame at in_record.
  int frame, in_record;
  // In a frame. 3.10 has an index for the instruction, and no owner.
  int previous, code, instruction, owner;
  // In a code object. From 3.12 each has a serial number.
  int file, name, lines, first_line, instructions, serial;
  // In a string, ASCII and not.
  int ascii, wide;
} layouts[] = {
    {"3.10.", 24, -1, 24, 32, 96, -1, 104, 112, 120, 40, -1, -1, 48, 72},
    {"3.11.", 56, 8, 48, 32, 56, 69, 112, 120, 136, 72, 184, -1, 48, 72},
    {"3.12.", 56, 0, 8, 0, 56, 70, 112, 120, 136, 68, 192, 92, 40, 56},
    {"3.13.", 72, -1, 8, 0, 56, 70, 112, 120, 136, 68, 200, 92, 40, 56},
    {"3.14.", 72, -1, 8, 0, 56, 74, 112, 120, 136, 68, 208, 92, 40, 56},
};

// The same in each version.
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, TYPE_SIZE = 32, STRING_STATE = 32, BYTES_DATA = 32, OWNED_BY_INTERPRETER = 3, REFERENCE_TAGS = 3 };

#define FIELD(type, object, offset) (*(type *)((const char *)(object) + (offset)))

static struct {
  bool looked;
  const struct layout *layout;
  int (*initialized)(void);
  void *(*thread_state)(void);
  int (*line_of)(const void *code, int offset);
  const void *code_type;
} python;

static const struct layout *find_python(void) {
  if (LOAD(python.looked)) return python.layout;
  const char *(*get_version)(void) = find_symbol(NULL, "Py_GetVersion");
  python.initialized = find_symbol(NULL, "Py_IsInitialized");
  python.thread_state = find_symbol(NULL, "PyGILState_GetThisThreadState");
  python.line_of = find_symbol(NULL, "PyCode_Addr2Line");
  python.code_type = find_symbol(NULL, "PyCode_Type");
  // Builds without a GIL, and those that list all objects, have larger objects.
  const void *object_type = find_symbol(NULL, "PyBaseObject_Type");
  bool usual = object_type && FIELD(size_t, object_type, TYPE_SIZE) == OBJECT_LENGTH;
  if (usual && get_version && python.initialized && python.thread_state && python.line_of && python.code_type)
    for (const struct layout *l = layouts; l < layouts + LENGTH(layouts); l++)
      if (!strncmp(get_version(), l->version, strlen(l->version))) python.layout = l;
  STORE(python.looked, true);
  return python.layout;
}

void *python_address(void) { return find_python() ? python.line_of : NULL; }

// A text that does not fit becomes "?", as a part of a path would name another file.
static void copy_string(char *out, size_t room, const void *string) {
  enum { COMPACT = 32, ASCII = 64 };
  uint32_t state = FIELD(uint32_t, string, STRING_STATE), width = state >> 2 & 7;
  const char *data = (const char *)string + (state & ASCII ? python.layout->ascii : python.layout->wide);
  size_t length = state & COMPACT ? FIELD(size_t, string, OBJECT_LENGTH) : 0, used = 0, i = 0;
  for (; i < length && used + 5 <= room; i++) {
    uint32_t c = width == 1 ? ((uint8_t *)data)[i] : width == 2 ? ((uint16_t *)data)[i] : ((uint32_t *)data)[i];
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    out[used++] = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
    while (more--) out[used++] = (char)(0x80 | (c >> 6 * more & 63));
  }
  if (i < length || !used) out[0] = '?', used = 1;
  out[used] = 0;
}

static int offset_in(const void *frame, const void *code) {
  const struct layout *l = python.layout;
  if (l->instructions < 0) return 2 * FIELD(int, frame, l->instruction);
  return (int)(FIELD(const char *, frame, l->instruction) - (const char *)code - l->instructions);
}

// Code is freed and its address used again, so the key takes in something of what it holds.
static Key site_key(const void *frame, const void *code) {
  const struct layout *l = python.layout;
  uint64_t serial = l->serial < 0 ? 0 : FIELD(uint32_t, code, l->serial);
  if (serial) return mix(FIELD(Word, frame, l->instruction), serial << 32);
  const void *file = FIELD(void *, code, l->file), *lines = FIELD(void *, code, l->lines);
  Key place = mix((Word)code, (uint64_t)offset_in(frame, code) << 32 | FIELD(uint32_t, code, l->first_line));
  Key names = mix((Word)file + (FIELD(Word, file, OBJECT_LENGTH) << 48), FIELD(Word, code, l->name) << 16);
  // All of a short table of lines, and samples of a long one. Objects are padded to whole words.
  Word length = FIELD(Word, lines, OBJECT_LENGTH), table = mix(length, 0);
  for (Word at = 0; at < length; at += 8 + length / 32 * 8) table = mix(table, FIELD(Word, lines, BYTES_DATA + at));
  return place + names + table;
}

static void describe(Key key, const void *frame, const void *code) {
  const struct layout *l = python.layout;
  bool found;
  struct site *site = site_slot(key, &found);
  if (!site || found) return;
  int line = python.line_of(code, offset_in(frame, code));
  site->place = line > 0 ? line : 0;
  copy_string(site->function, sizeof site->function, FIELD(void *, code, l->name));
  copy_string(site->file, sizeof site->file, FIELD(void *, code, l->file));
  publish(&site->slot, key);
}

// It returns the stack's key, and with out, describes it there.
static Key walk(const void *frame, struct stack *out) {
  const struct layout *l = python.layout;
  Key key = 0;
  for (int depth = 0; frame && depth < DEEPEST; frame = FIELD(void *, frame, l->previous)) {
    if (l->owner >= 0 && FIELD(uint8_t, frame, l->owner) >= OWNED_BY_INTERPRETER) continue;
    const void *code = (void *)(FIELD(Word, frame, l->code) & ~(Word)REFERENCE_TAGS);
    if (!code || FIELD(void *, code, OBJECT_TYPE) != python.code_type) continue;
    Key site = site_key(frame, code);
    key = mix(key, site), depth++;
    if (out) describe(site, frame, code), out->sites[out->depth++] = site;
  }
  return key;
}

Key python_stack(void) {
  const struct layout *l = find_python();
  const void *state = l && python.initialized() ? python.thread_state() : NULL;
  if (!state) return 0;
  const void *frame = FIELD(void *, state, l->frame);
  if (frame && l->in_record >= 0) frame = FIELD(void *, frame, l->in_record);
  Key key = walk(frame, NULL);
  bool found;
  struct stack *stack = key && !is_known_stack(key) ? stack_slot(key, &found) : NULL;
  if (stack && !found) {
    stack->depth = 0;
    walk(frame, stack);
    publish(&stack->slot, key);
  }
  return key;
}
