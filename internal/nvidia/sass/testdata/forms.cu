// Every form of access, branch and address arithmetic that we could make nvcc emit. list.sh disassembles it.
#include <cassert>
#include <cstdint>
#include <cuda_fp16.h>

#define SHARED(pointer) "r"((uint32_t)__cvta_generic_to_shared(pointer))
struct alignas(32) Wide { double v[4]; };
struct alignas(64) Map { char bytes[128]; };
__constant__ int table[64];
extern __shared__ __align__(128) char pool[];

template <typename T> __global__ void move(T *out, const T *in, const int *index, const long long *far, unsigned u, long long n, T *any, int k) {
  T *shared = (T *)pool, local[16];
  int t = threadIdx.x;
  for (int i = 0; i < k; i++) local[i] = in[index[i] + n];
  shared[t + 3] = in[blockIdx.x * blockDim.x + t - 5], shared[k] = in[u + t], shared[t + k + 100] = in[far[t] * n + 1000];
  __syncthreads();
  out[u] = shared[index[t]], out[(size_t)blockIdx.y * n + t] = shared[k + 7], out[t / k + t % 7] = local[index[t + 1]];
  T *generic = k & 1 ? any : k & 2 ? shared : local;
  generic[t + 9] = generic[min(t, k) - 2];
  out[far[t] < n ? far[t] : max(n, 4LL)] = in[table[t % 64] + (short)index[k] + (u >> 3) + (far[k] >> k)];
}
#define MOVE(T) template __global__ void move(T *, const T *, const int *, const long long *, unsigned, long long, T *, int);
MOVE(char) MOVE(short) MOVE(float) MOVE(double) MOVE(float4) MOVE(Wide)

__global__ void atomics(int *i, unsigned long long *l, float *f, double *d, __half2 *h, float4 *v, int k) {
  int t = threadIdx.x, *s = (int *)pool, *g = k ? i : s;
  atomicAdd(i + t + 1, k), atomicMax(l + t, k), atomicAdd(f + t - 1, k), atomicAdd(d + t, k), atomicAdd(h + t, h[0]), atomicOr(g + t, k), atomicAdd(s + t, k);
  i[t] = atomicAdd(i + t * k, k) + atomicCAS(i + 4, t, k) + atomicCAS(l + t + 2, t, k) + atomicExch(l + t, k) + atomicAdd(f + t, k) + atomicAdd(d + t + 1, k) +
         atomicMin(s + t + 5, k) + atomicCAS(s + k + 1, t, k) + atomicCAS((unsigned long long *)s + t, t, k) + atomicCAS(g + t + 3, t, k) + atomicAdd(g + t + 8, k) +
         atomicAdd((float *)g + t, k) + atomicAdd(v + t, v[0]).y + atomicAdd((float2 *)v + t, float2{1, 2}).x;
  while (atomicCAS(i, 0, 1)) __nanosleep(10);
}

__device__ __noinline__ int callee(int *p, int n) { return n < 2 ? p[n] : callee(p, n - 1) + callee(p, n - 2); }

__global__ void flow(int *p, int n, int (*f)(int *, int)) {
  assert(p[threadIdx.x] < n);
  for (int i = threadIdx.x; i < n; i++) switch (p[i]) {
    case 0: p[1] = callee(p, i); break;
    case 1: p[7] = f(p, i); break;
    case 2: __trap();
    case 3: return;
    case 4: p[i] = __shfl_xor_sync(n, i, 1) + __ballot_sync(n, i > 3) + __reduce_add_sync(n, i); break;
    case 5: asm volatile("bar.arrive 1, 64;"); break;
    case 6: __syncthreads(); break;
    case 7: asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");
  }
  while (*(volatile int *)p != n) {}
}

__global__ void copies(const char *in, char *out, const __grid_constant__ Map map, int k, int x, int y) {
  int t = threadIdx.x, r[4];
  uint64_t *b = (uint64_t *)pool + k, state;
  asm volatile("cp.async.ca.shared.global [%0+64], [%1+8], 4; cp.async.ca.shared.global [%0], [%1+-16], 8;" ::SHARED(pool + t * 4), "l"(in + t * k));
  asm volatile("cp.async.cg.shared.global [%0+0x1000], [%1+0x100], 16, %2;" ::SHARED(pool + k + t * 16), "l"(in + t), "r"(t < x ? 16 : 0));
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16; cp.async.commit_group; cp.async.wait_group 0;" ::SHARED(pool + k), "l"(in + k));
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4+32];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : SHARED(pool + t * 16));
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0+48], {%1, %2};" ::SHARED(pool + t * 16), "r"(r[0] + r[2]), "r"(r[1] + r[3]));
  asm volatile("mbarrier.init.shared.b64 [%1+8], %2; mbarrier.arrive.shared.b64 %0, [%1+16];" : "=l"(state) : SHARED(b), "r"(x));
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1; cp.async.mbarrier.arrive.shared.b64 [%0+8];" ::SHARED(b + t), "r"(y));
  asm volatile("{.reg .pred p; a: mbarrier.test_wait.shared.b64 p, [%0+24], %1; @!p bra a;}" ::SHARED(b + t), "l"(state));
  asm volatile("{.reg .pred p; a: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra a;}" ::SHARED(b), "r"(x));
  asm volatile("{.reg .pred p; a: mbarrier.try_wait.parity.shared.b64 p, [%0+8], 1, 1000000; @!p bra a;}" ::SHARED(b));
  asm volatile("{.reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [far]; st.shared::cluster.u32 [far+8], %1;"
               "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [far+16], %1, [far];}" ::SHARED(b), "r"(t));
  if (t) return;
#define LOAD "cp.async.bulk.tensor."
#define DONE ".shared::cluster.global.mbarrier::complete_tx::bytes"
  asm volatile("prefetch.tensormap [%1];" LOAD "1d" DONE " [%0], [%1, {%2}], [%4];" LOAD "2d" DONE " [%0+1024], [%1, {%2, %3}], [%4];"
               LOAD "5d" DONE " [%0], [%1, {%2, %3, 5, 6, 7}], [%4];" LOAD "3d" DONE ".L2::cache_hint [%0], [%1, {%2, %3, 5}], [%4], %5;"
               LOAD "3d" DONE ".im2col [%0], [%1, {%2, %3, 5}], [%4], {1};" LOAD "2d" DONE ".multicast::cluster [%0], [%1, {%2, %3}], [%4], 3;"
               LOAD "2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];" "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.bulk_group [%1, {%3, %2, 8, 9}], [%0];"
               "cp.async.bulk.prefetch.tensor.2d.L2.global [%1, {%2, %3}];" ::SHARED(pool + 128 * k), "l"(&map), "r"(x), "r"(y), SHARED(b), "l"(state));
  asm volatile("cp.async.bulk" DONE " [%0], [%1], %3, [%4]; cp.async.bulk.global.shared::cta.bulk_group [%2], [%0], 4096;"
               "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%2+64], [%0], %3; cp.async.bulk.prefetch.L2.global [%1], 64;"
               "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0+512], [%0], 32, [%4];"
               "cp.async.bulk" DONE ".multicast::cluster [%0], [%1], 256, [%4], 3; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
               ::SHARED(pool + 16 * k), "l"(in), "l"(out), "r"(x), SHARED(b));
}
