// Each way in which a compiler keeps a return address, under divergence.
#define FUNCTION extern "C" __attribute__((device, noinline))
#define LANE ((int)__builtin_amdgcn_workitem_id_x())

FUNCTION int leaf(int n) { return n * 3 + 1; }

// Takes the registers in which its callers keep their return addresses.
FUNCTION int greedy(int n) {
  asm volatile("v_mov_b32 v40, 0\nv_mov_b32 v41, 0\nv_mov_b32 v42, 0\nv_mov_b32 v43, 0" ::: "v40", "v41", "v42", "v43");
  asm volatile("s_mov_b32 s34, 0\ns_mov_b32 s30, 0\ns_mov_b32 s31, 0" ::: "s34", "s30", "s31");
  return n + 2;
}

FUNCTION int recurse(int n) {
  if (n <= 0)
    return greedy(n);
  volatile int kept = n;
  return recurse(n - 1) * 2 + kept;
}

FUNCTION int odd(int n);
FUNCTION int even(int n) { return n == 0 ? leaf(1) + 1 : odd(n - 1) ^ 5; }
FUNCTION int odd(int n) { return n == 0 ? 0 : even(n - 1) ^ 9; }

FUNCTION int aligned(int n) {
  alignas(128) volatile int block[4];
  block[n & 3] = n;
  return recurse(block[n & 3] & 1) + 1;
}

FUNCTION int growing(int n, int size) {
  volatile int *block = (volatile int *)__builtin_alloca(size * 4);
  block[0] = n;
  return aligned(block[0]) + 1;
}

FUNCTION int tail(int n) { return leaf(n + 1); }

FUNCTION int indirect(int n, int (*f)(int)) { return f(n) + f(n + 1); }

FUNCTION int loop(int n) {
  int sum = 0;
  for (int i = 0; i < (n & 3); i++)
    sum += (i & 1) ? greedy(i) : tail(sum);
  return sum;
}

extern "C" __attribute__((global)) void calls(int *out) {
  int sum = recurse(LANE % 3);
  // Lanes 0 and 1, which hold return addresses, sit these out in turn.
  if (LANE > 0)
    sum += even(LANE % 3) + growing(LANE, out[0] + 2);
  if (LANE != 1)
    sum += loop(LANE) + indirect(LANE, greedy);
  out[LANE] = sum;
}
