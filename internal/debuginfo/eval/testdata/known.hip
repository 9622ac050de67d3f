// Each variable is given one value, which follows from the lane. known_test.go has the same formulas.
#define DEVICE __attribute__((device))
#define LANE __builtin_amdgcn_workitem_id_x()

struct Pair { int low; float high; };
struct Wide { int a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r; };

DEVICE static inline __attribute__((always_inline)) int twice(int half) {
  int whole = half * 2;
  return whole + 1;
}

DEVICE __attribute__((noinline)) long scaled(int *from, int factor, Pair pair) {
  int loaded = from[factor & 3];
  long product = (long)loaded * factor;
  int sum = pair.low + factor;
  from[64 + LANE] = sum;
  return product + (long)pair.high;
}

DEVICE __attribute__((noinline)) Wide spread(int seed) {
  Wide wide = {seed};
  wide.r = seed + 1;
  return wide;
}

DEVICE __attribute__((noinline)) int ends(Wide given) { return given.a + given.r; }

extern "C" __attribute__((global)) void known(int *out, int n) {
  int lane = LANE;
  int constant = 77;
  int uniform = n * 3;
  int index = lane * 5 + n;
  int salvaged = index + 9;
  long far = (long)index << 33;
  short narrow = -lane;
  unsigned char byte = lane + 200;
  bool odd = lane & 1;
  float ratio = lane * 0.5f;
  double fine = lane + 0.25;
  int *slot = out + 128 + lane;
  Pair two = {index, ratio};
  int table[4] = {lane, lane + 1, lane + 2, lane + 3};
  out[lane & 3] = 1000 + (lane & 3);
  *slot = twice(index) + salvaged;
  out[192 + lane] = table[n & 3] + narrow + byte + constant;
  long result = scaled(out, lane, two);
  if (odd) {
    int inner = uniform - lane;
    out[256 + lane] = inner;
  }
  int both = ends(spread(index));
  ((long *)out)[256 + lane] = far + result + both;
  ((double *)out)[384 + lane] = fine + two.high;
  out[1024 + lane] = index + uniform;
}
