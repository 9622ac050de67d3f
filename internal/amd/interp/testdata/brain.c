// Rounding to bfloat16 for the host, whose libgcc may be too old to have it.
__attribute__((weak)) __bf16 __truncsfbf2(float x) {
  unsigned bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  unsigned short rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  __bf16 result;
  __builtin_memcpy(&result, &rounded, sizeof result);
  return result;
}
