// Each store's address comes of other arithmetic. list.sh makes addresses.txt of this, built with -O3 for each GPU.
__global__ void stores(volatile float *out, long long wide, int narrow, unsigned shift) {
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  out[i] = 0;
  out[i * wide - t] = 0;
  out[i / 7 + i % 5 * (long long)narrow] = 0;
  out[(wide >> shift) + (i << 3 ^ 0x55)] = 0;
  out[min(i, narrow) + max(wide, (long long)t)] = 0;
  out[t < narrow ? wide : -wide] = 0;
  out[(short)(i * 1001) + abs(narrow - i) + gridDim.x] = 0;
  out[wide > i ? blockIdx.y : (unsigned)narrow] = 0;
}
