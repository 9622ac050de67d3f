// Kernels with one bug each, in the shapes that make a late fault hard to trace.
#include "../../../fixtures/kernels/device.h"

__global__ void strided(float *out, long stride, int rounds) {
  int i = global_index();
#pragma nounroll
  for (int r = 0; r < rounds; r++)
    out[r * stride + i] = r;
}

__global__ void divergent(int *out, int *other, long far) {
  int i = global_index();
  if (i % 5 == 3 && i > 70)
    out[far + i] = i;
  other[i] = i * 3;
}

__global__ void ticket(int *counter, int *out, long stride) {
  int slot = atomicAdd(counter, 1);
  out[slot * stride] = thread_index();
}

__global__ void histogram(int *bins, const int *keys) {
  atomicAdd(&bins[keys[global_index()]], 1);
}

__global__ void triad(float *out, const float *a, const float *b, const float *c) {
  int i = global_index();
  float x = a[i];
  float y = b[i];
  float z = c[i];
  out[i] = x + y * z;
}

// The dump holds the mark, and not the index that was used.
__global__ void consume(int *out, int *queue, const int *table) {
  int i = global_index();
  int index = queue[i];
  queue[i] = -900000000;
  out[i] = table[index];
}

__global__ void gather(int *out, const long *where, const int *table) {
  int i = global_index();
  out[i] = table[where[i]];
}

__device__ __noinline__ int fetch(const int *table, long index) { return table[index] + 1; }

__global__ void in_callee(int *out, const int *table, long far) {
  int i = global_index();
  out[i] = fetch(table, i == 77 ? far : i);
}

__global__ void before_call(int *out, const int *table, long far) {
  int i = global_index();
  out[i == 77 ? far : i] = i;
  out[i] = fetch(table, i);
}

__global__ void transpose(float *out, int width, long pitch) {
  int i = global_index();
  out[i / width * pitch + i % width] = i;
}

__global__ void broadcast(int *out, const long *starts) {
  __shared__ long start;
  if (thread_index() == 0)
    start = starts[block_index()];
  __syncthreads();
  out[start + thread_index()] = 1;
}

__global__ void sparse_rows(float *y, const int *rows, const int *columns, const float *x) {
  int row = global_index();
  float sum = 0;
  for (int k = rows[row]; k < rows[row + 1]; k++)
    sum += x[columns[k]];
  y[row] = sum;
}

__global__ void two_bugs(int *out, long first, long second) {
  int i = global_index();
  int v = out[first + i];
  out[second + i] = v + 1;
  out[first + second + 2 * i + 4096] = v;
}

namespace at::native {
template <typename T> struct ScaleFunctor {
  long count;
  T factor;
  T *data[2];
  long stride;
};

template <int Unroll, typename Functor> __global__ void elementwise_kernel(int n, Functor f) {
  int i = global_index();
  if (i < n)
    f.data[0][i] = f.data[1][i * f.stride] * f.factor;
}
template __global__ void elementwise_kernel<4, ScaleFunctor<float>>(int, ScaleFunctor<float>);
} // namespace at::native

extern "C" __device__ __noinline__ __attribute__((weak)) void
__assert_fail(const char *expression, const char *file, unsigned line, const char *function) {
  asm volatile("" ::"v"(expression), "v"(file), "v"(line), "v"(function));
  __builtin_trap();
}
#define assert(condition) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __PRETTY_FUNCTION__))

__global__ void two_asserts(int *out, const int *keys, int limit) {
  int key = keys[global_index()];
  assert(key >= 0);
  assert(key < limit);
  out[key] = 1;
}

__global__ void call_back(int *out, int (*hook)(int)) {
  out[global_index()] = hook(thread_index());
}

__global__ void locked(int *out, int *lock) {
  if (thread_index() == 0)
    while (__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != 0) {}
  __syncthreads();
  out[global_index()] = 1;
}

__global__ void busy(float *out, const float *in, int rounds) {
  float sum = 0;
  for (int r = 0; r < rounds; r++)
    sum = sum * 0.5f + ((const volatile float *)in)[0];
  out[global_index()] = sum;
}

// Each round loads the next tile while it works on the last.
__global__ void pipelined(float *c, const float *a, const float *b, long pitch, int tiles) {
  __shared__ float left[128], right[128];
  int t = thread_index();
  float sum = 0, x = a[t], y = b[t];
  for (int k = 1; k <= tiles; k++) {
    left[t] = x, right[t] = y;
    __syncthreads();
    x = a[k * 128 + t];
    y = b[k * pitch + t];
    for (int j = 0; j < 4; j++)
      sum += left[(t + j) % 128] * right[j];
    __syncthreads();
  }
  c[global_index()] = sum + x + y;
}

__global__ void shuffled(int *out, const int *offsets) {
  int mine = offsets[global_index()];
  int theirs = __builtin_amdgcn_ds_bpermute(4 * (thread_index() ^ 1), mine);
  out[theirs] = mine;
}

__global__ void grid_stride(double *y, const double *x, long n, long stride) {
#pragma unroll 4
  for (long i = global_index(); i < n; i += stride)
    y[i] += 2 * x[i / 2];
}

__global__ void filtered(int *out, const float *scores, long far) {
  int i = global_index();
  if (scores[i] * 0.5f > 0.25f)
    out[i + far] = i;
}

// The dump holds neither the index nor the slot, so no replay comes to these addresses.
__global__ void bump(int *cursors, int *out, int *neighbour) {
  int at = cursors[global_index()]++;
  out[at] = neighbour[global_index()];
}

__global__ void either(int *cursors, int *odd, int *even) {
  int i = global_index(), at = cursors[i]++, *p;
  if (at % 2)
    p = odd + at / 7, cursors[i + 128] = 3;
  else
    p = even + at, cursors[i + 256] = at * at;
  *p = 1;
}

__global__ void compact(int *count, int *out, const int *in) {
  if (in[global_index()] % 16 != 3)
    out[atomicAdd(count, 1)] = 1;
}

__global__ void relabel(int *labels, const int *table) {
  labels[global_index()] = table[labels[global_index()]];
}

__device__ __noinline__ int descend(int *out, long far, int depth) {
  if (depth == 0)
    return 1;
  out[depth == 3 ? far : depth] = depth;
  return descend(out, far, depth - 1) % 1000 * depth + 1;
}

__global__ void recursive(int *out, long far) { out[thread_index()] = descend(out, far, 5); }

struct Record { int a, b, c, d, e, f; };
__global__ void last_field(int *out, const Record *records, int first) {
  const Record &r = records[first + global_index()];
  int x = r.c;
  int y = r.d;
  int z = r.e;
  out[global_index()] = x * y + z;
}

__global__ void cancellable(float *out, const volatile int *cancelled, int rounds) {
  float sum = 0;
  for (int r = 0; r < rounds && !*cancelled; r++)
    sum = sum * 0.5f + r;
  out[global_index()] = sum;
}

__global__ void patient(const volatile int *flags) {
  for (int spins = 0; !flags[0];)
    if (++spins % 1048576 == 0 && flags[1])
      return;
}

__global__ void find_root(int *out, const int *parent) {
  int x = global_index();
  while (parent[x] != x)
    x = parent[x];
  out[global_index()] = x;
}

// By the stop, no register shows which lanes stored or why.
__global__ void forgetful(int *out, const int *flags, long far) {
  int i = global_index();
  if (flags[i] > 100)
    out[far - i] = 1;
  asm volatile("v_mov_b32 v0, 0\n v_mov_b32 v1, 0\n v_mov_b32 v2, 0\n v_mov_b32 v3, 0\n v_mov_b32 v4, 0\n s_mov_b64 vcc, 0"
               ::: "v0", "v1", "v2", "v3", "v4", "vcc");
}

struct Edge { int row, column; };
__global__ void densify(int *out, const Edge *edges) {
  Edge e = edges[global_index()];
  out[e.row * 16 + e.column] = 1;
}

template <typename T> __global__ void bin(int *out, const T *values) { out[(int)values[global_index()]] = 1; }
template __global__ void bin(int *, const float *);
template __global__ void bin(int *, const double *);
template __global__ void bin(int *, const short *);
template __global__ void bin(int *, const long *);

__global__ void two_indices(int *out, const int *tokens, const int *places, long shift) {
  int token = tokens[global_index()];
  int place = places[global_index()];
  out[token * 16 + place + shift] = 1;
}

__global__ void batched(int **outs, const int *places) {
  int *out = outs[block_index()];
  out[places[global_index()]] = 1;
}

__global__ void hoisted(float *__restrict y, const float *__restrict bias, int n) {
  for (int j = 0; j < n; j++)
    y[global_index() * n + j] += bias[global_index() * 1000];
}

__global__ void promoted(float *__restrict y, const float *__restrict x, int n) {
  for (int j = 0; j < n; j++)
    y[global_index() * 1000] += x[j];
}

__global__ void cleared(char *rows, const float *, int n) {
  __builtin_memset(rows + global_index() * 4000, 0, n);
}

__global__ void merged(float *y, const float *x, int) {
  if (x[global_index()] > 0)
    y[global_index() * 1000] = x[global_index()];
  else
    y[global_index() * 1000] = 0;
}

__device__ int tallies[256];
__global__ void tally(const int *keys) { tallies[keys[global_index()]] = 1; }

// This is how clang splits an OpenCL kernel.
extern "C" __device__ __forceinline__ void __clang_ocl_kern_imp_split(int *out) { out[global_index()] = 2; }
extern "C" __global__ void split(int *out) { __clang_ocl_kern_imp_split(out); }

__global__ void shared_lock(int *out) {
  __shared__ int guard;
  if (thread_index() == 0)
    guard = 0;
  __syncthreads();
  while (__hip_atomic_exchange(&guard, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP) == 1) {}
  *out += 1;
  __hip_atomic_store(&guard, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
}

__global__ void ticket_lock(int *counts, int *out) {
  int mine = atomicAdd(counts, 1);
  while (__hip_atomic_load(counts + 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != mine) {}
  *out += 1;
  atomicAdd(counts + 1, 1);
}

__global__ void lock_at_work(int *lock, volatile int *out, int n) {
  for (int done = 0; done < n; __builtin_amdgcn_wave_barrier()) {
    if (!__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {
      *out = *out + 1;
      done++;
      __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    }
  }
}

__global__ void left_neighbour(float *out, const float *in) {
  unsigned i = thread_index();
  out[i] = in[i - 1];
}

__global__ void taking_turns(int *turn, int *, int n) {
  if (thread_index() == 0)
    for (int mine = global_index() / 64; mine < n; mine += 2) {
      while (__hip_atomic_load(turn, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != mine) {}
      __hip_atomic_store(turn, mine + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    }
}

__global__ void two_tries(int *lock) {
  if (thread_index() == 0)
    while (__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) && __hip_atomic_exchange(lock, 2, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
}
