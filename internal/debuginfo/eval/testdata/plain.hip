// The same variables on the GPU and, built as C++, on the host for gdb.
struct Tag { short kind; };
struct Base { int id; };
struct Record : Tag, Base { float weights[3]; int small : 5; unsigned flag : 3; unsigned char bytes[4]; };
enum Colour { red, green = 5, blue = -2 };

#ifdef __HIP__
extern "C" __attribute__((global)) void plain(int *) {
#else
int main() {
#endif
  signed char c = -101;
  unsigned char uc = 201;
  short s = -30001;
  unsigned short us = 60001;
  int i = -123457, k = 3;
  unsigned u = 4000000007u;
  long l = -9876543210123l;
  unsigned long ul = 18000000000000000003ul;
  float f = 2.625f;
  double d = -1234.0625;
  bool yes = true;
  Colour colour = blue;
  int grid[3][4];
  for (int n = 0; n < 12; n++)
    grid[n / 4][n % 4] = n * n - 40;
  Record record;
  record.kind = 7, record.id = -9, record.small = -11, record.flag = 6;
  for (int n = 0; n < 3; n++)
    record.weights[n] = n - 0.75f;
  for (int n = 0; n < 4; n++)
    record.bytes[n] = 250 - 70 * n;
  int *p = &grid[1][1];
  Record *r = &record;
  __builtin_trap();
}
