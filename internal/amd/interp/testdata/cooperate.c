// Kernels whose lanes and waves work together, which the host cannot run.
// cooperate_test.go says what each must compute. A workgroup has 128 work-items.

typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef u32 word4 __attribute__((ext_vector_type(4)));

#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define KERNEL(name) __attribute__((amdgpu_kernel)) void name(GLOBAL u64 *in, GLOBAL u64 *out)
#define ID __builtin_amdgcn_workitem_id_x()
#define AMD(name) __builtin_amdgcn_##name
#define RELAXED __ATOMIC_RELAXED

static void barrier(void) {
  AMD(fence)(__ATOMIC_RELEASE, "workgroup");
  AMD(s_barrier)();
  AMD(fence)(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL(reduce) {
  SHARED u64 sums[128];
  sums[ID] = in[ID];
  for (u32 half = 64; half > 0; half /= 2) {
    barrier();
    if (ID < half) sums[ID] += sums[ID + half];
  }
  barrier();
  out[ID] = sums[0];
}

KERNEL(neighbours) {
  SHARED u32 words[256];
  SHARED word4 wide[128];
  SHARED signed char bytes[128];
  u64 own = in[ID];
  words[ID] = own, words[ID + 128] = own >> 32, bytes[ID] = own >> 16;
  wide[ID] = (word4){1, 2, own, 4};
  barrier();
  word4 other = wide[127 - ID];
  out[ID] = words[ID] + words[ID + 1] + words[ID + 64] + bytes[ID ^ 1] + other.x + other.z + other.w;
}

static __attribute__((noinline)) u32 bump(u32 *p) { return *p += 1; }

KERNEL(generic_pointers) {
  SHARED u32 local[128];
  u32 private = 10;
  local[ID] = 20;
  u32 *p = ID % 3 == 0 ? &private : ID % 3 == 1 ? (u32 *)&local[ID] : (u32 *)&in[ID];
  out[ID] = bump(p) + ((u64)(private + local[ID]) << 32);
}

// ATOMICS leaves in totals what no order of the work-items changes.
#define ATOMICS(totals, space)                                                        \
  u64 own = in[ID];                                                                   \
  if (ID < 12) totals[ID] = ID == 4 || ID == 5 ? ~0ul : 0;                            \
  barrier();                                                                          \
  __atomic_fetch_add(&totals[0], own, RELAXED);                                       \
  __atomic_fetch_sub((space u32 *)&totals[1], own, RELAXED);                          \
  __atomic_fetch_max((space i32 *)&totals[2], own, RELAXED);                          \
  __atomic_fetch_xor(&totals[3], own, RELAXED);                                       \
  __atomic_fetch_min(&totals[4], own | 1, RELAXED);                                   \
  __atomic_fetch_and((space u32 *)&totals[5], ~(1u << own % 8), RELAXED);             \
  __atomic_fetch_add((space float *)&totals[6], own % 64, RELAXED);                   \
  __atomic_fetch_add((space double *)&totals[7], own % 64, RELAXED);                  \
  __atomic_fetch_nand((space u32 *)&totals[8], ~0u, RELAXED);                         \
  AMD(atomic_inc32)((space u32 *)&totals[9], 9, RELAXED, "workgroup");                \
  __atomic_fetch_or(&totals[10], 1ul << __atomic_fetch_add((space u32 *)&totals[11], 1, RELAXED) / 4, RELAXED); \
  barrier();                                                                          \
  out[ID] = totals[ID % 12];

KERNEL(global_atomics) { GLOBAL u64 *totals = out + 128; ATOMICS(totals, GLOBAL) }
KERNEL(local_atomics) { SHARED u64 totals[12]; ATOMICS(totals, __attribute__((address_space(3)))) }

KERNEL(shuffles) {
  u32 own = in[ID], lane = AMD(mbcnt_hi)(~0u, AMD(mbcnt_lo)(~0u, 0));
  u32 rotated = AMD(ds_bpermute)(4 * ((lane & 32) | (lane + 5) % 32), own);
  out[ID] = rotated + 3 * AMD(ds_swizzle)(own, 0x101f) + 5 * AMD(ds_swizzle)(own, 0x801b);
}

KERNEL(rows) {
  u32 own = in[ID];
  u32 right = AMD(update_dpp)(7u, own, 0x113, 15, 15, 0), left = AMD(update_dpp)(7u, own, 0x102, 15, 15, 1);
  u32 banked = AMD(update_dpp)(7u, own, 0x140, 15, 5, 0), rotated = AMD(update_dpp)(0u, own, 0x121, 15, 15, 1);
  out[ID] = right + 2 * left + 5 * banked + 7 * (own + rotated);
}

KERNEL(votes) {
  u32 own = in[ID];
  out[ID] = 0;
  if (ID % 32 >= 3) out[ID] = AMD(readfirstlane)(ID) % 32 + ((AMD(ballot_w64)(own & 1) >> AMD(mbcnt_hi)(~0u, AMD(mbcnt_lo)(~0u, 0)) & 1) << 8);
}

KERNEL(bounded) {
  __amdgpu_buffer_rsrc_t buffer = AMD(make_buffer_rsrc)((void *)in, 0, 100 * 8 + 4, 0x31027000);
  out[ID] = __builtin_bit_cast(u64, AMD(raw_buffer_load_b64)(buffer, 8 * ID, 0, 0));
}

KERNEL(approximations) {
  float x = in[ID] % 1000 / 64.0f + 1;
  float sum = AMD(rcpf)(x) + AMD(rsqf)(x) + AMD(sinf)(x) + 2 * AMD(cosf)(x) + AMD(logf)(x) + AMD(exp2f)(-x);
  out[ID] = __builtin_bit_cast(u32, sum);
}

// The grid is 7 × 5 × 3 in workgroups of 4 × 3 × 2.
KERNEL(positions) {
  u32 x = 4 * AMD(workgroup_id_x)() + ID, y = 3 * AMD(workgroup_id_y)() + AMD(workitem_id_y)();
  u32 z = 2 * AMD(workgroup_id_z)() + AMD(workitem_id_z)();
  out[(z * 5 + y) * 7 + x] = x | y << 8 | z << 16;
}
