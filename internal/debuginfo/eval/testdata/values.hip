#define DEVICE __attribute__((device))
#define LANE ((int)__builtin_amdgcn_workitem_id_x())

namespace geo {
enum class Side : short { left = -1, right = 2 };
struct Base { int id; };
template <class T, int N> struct Box : Base {
  T at[N];
  Side side;
  int small : 3;
  unsigned flag : 6;
  union { float f; unsigned bits; };
  DEVICE __attribute__((noinline)) void check(const double &limit) {
    if (at[1] < limit)
      __builtin_trap();
  }
};
} // namespace geo

struct Shape { int rows[2]; float *data; };
typedef float float4 __attribute__((ext_vector_type(4)));
DEVICE int counter = 41;

extern "C" __attribute__((global)) void values(int *out, Shape shape) {
  __attribute__((shared)) int tile[64];
  tile[LANE] = LANE * 10;
  out[LANE] = tile[LANE ^ 1] + counter;
  geo::Box<float, 2> box;
  box.id = LANE, box.at[0] = 0.5f, box.at[1] = -LANE, box.side = geo::Side::left, box.small = -2, box.flag = 33, box.f = 1;
  short grid[2][3];
  for (int i = 0; i < 6; i++)
    grid[i / 3][i % 3] = i;
  _Float16 half = 1.5;
  float4 quad = {1, 2, 3, 4};
  char word[4] = {'h', 27, 0, 0};
  int *shared = &tile[3];
  int id = 1;
  {
    int id = 2;
    box.check(100);
  }
}
