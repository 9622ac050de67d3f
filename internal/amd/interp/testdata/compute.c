// Runs each line of cases.h: on a GPU as two kernels, one whose lanes have inputs of
// their own and one whose inputs are uniform, which gets scalar instructions.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 half;
typedef u8 byte4 __attribute__((ext_vector_type(4)));
typedef u16 short2 __attribute__((ext_vector_type(2)));
typedef u32 int16 __attribute__((ext_vector_type(16)));
typedef half half2 __attribute__((ext_vector_type(2)));
typedef float float2 __attribute__((ext_vector_type(2)));

#define BITS(type, ...) __builtin_bit_cast(type, (__VA_ARGS__))
#define PAIR(low, high) ((u32)(low) | (u64)(u32)(high) << 32)
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define WITHIN(x, limit) ((x) > -(limit) && (x) < (limit))
#define CALLED static __attribute__((noinline))

static float F(u64 x) { return BITS(float, (u32)x); }
static double D(u64 x) { return BITS(double, x); }
static half H(u64 x) { return BITS(half, (u16)x); }
static short2 S2(u64 x) { return BITS(short2, (u32)x); }
static half2 H2(u64 x) { return BITS(half2, (u32)x); }
static float2 F2(u64 x) { return BITS(float2, x); }
// Q is never a signalling NaN, on which C leaves fmin open.
static float Q(u64 x) { return F(x | 0x400000); }
// The host's library flushes denormals when it rounds to bfloat16.
static float NORMAL(float x) { return __builtin_isnormal(x) ? x : 1; }
// Machines differ in their NaNs.
static u32 FB(float x) { return x != x ? 1 : BITS(u32, x); }
static u64 DB(double x) { return x != x ? 1 : BITS(u64, x); }
static u32 HB(half x) { return x != x ? 1 : BITS(u16, x); }

static u32 float_parts(float x) {
  int exponent;
  return __builtin_isfinite(x) ? FB(__builtin_frexpf(x, &exponent)) + (u32)exponent : 0;
}

CALLED u64 collatz(u32 n) {
  u64 steps = 0;
  for (; n > 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
  return steps;
}

CALLED u64 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static u64 choose(u64 a, u64 b, u64 c) {
  for (int i = 0; i < 5; i++) {
    switch (a >> 3 * i & 7) {
    case 0: b += c; break;
    case 1: if (b & 4) return b; continue;
    case 2: c ^= b >> 7; break;
    case 5: goto done;
    default: b = b * 3 + i;
    }
    c++;
  }
done:
  return b - c;
}

CALLED void swap(u32 *x, u32 *y) { u32 t = *x; *x = *y; *y = t; }

static u64 shuffle(u64 a, u64 b, u64 c) {
  u32 list[40];
  for (int i = 0; i < 40; i++) list[i] = a * i + b;
  swap(&list[a % 40], &list[b % 40]);
  return PAIR(list[c % 40], list[a % 40]);
}

static u64 pieces(u64 a, u64 b, u64 c) {
  volatile union { u64 whole[4]; i8 bytes[32]; i16 shorts[16]; u16 unsigned_shorts[16]; } u;
  u.whole[0] = a, u.whole[1] = b, u.whole[2] = c, u.whole[3] = ~a;
  u.bytes[a & 31] = b >> 16;
  u.shorts[b & 15] = (u32)c >> 16;
  short2 pair = {u.unsigned_shorts[c & 15], u.unsigned_shorts[a & 15]};
  return u.bytes[c & 31] + u.shorts[a & 15] + u.whole[b & 3] + BITS(u32, pair);
}

#ifdef __AMDGCN__
#define GLOBAL __attribute__((address_space(1)))
#define KERNEL(name, index, expression)                                                     \
  __attribute__((amdgpu_kernel)) void name(GLOBAL const u64 *restrict in, GLOBAL u64 *restrict out) { \
    u32 i = index;                                                                          \
    u64 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];                                \
    out[i] = expression;                                                                    \
  }
#define CASE(name, ...)                                                                     \
  KERNEL(vector_##name, __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x(), (__VA_ARGS__)) \
  KERNEL(scalar_##name, __builtin_amdgcn_workgroup_id_x(), (__VA_ARGS__))
#include "cases.h"
#else
#include <stdio.h>

// Reads triples of numbers, and prints for each case its name and results.
int main(void) {
  static u64 in[1 << 16];
  size_t count = fread(in, 3 * sizeof *in, sizeof in / sizeof *in / 3, stdin);
#define CASE(name, ...)                                      \
  printf(#name);                                             \
  for (size_t i = 0; i < count; i++) {                       \
    u64 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2]; \
    printf(" %lx", (u64)(__VA_ARGS__));                      \
  }                                                          \
  printf("\n");
#include "cases.h"
}
#endif
