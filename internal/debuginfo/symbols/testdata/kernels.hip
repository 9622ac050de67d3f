#define DEVICE __attribute__((device))

struct View { const float *data; int shape[2]; };
struct Nothing {};

namespace ops {
template <class T> DEVICE inline __attribute__((always_inline)) void put(T *to, T value) {
  *(volatile T *)to = value;
}

// A comment, which has no code.
template <class T, class... Rest> __attribute__((global)) void copy(T *__restrict out, View view, Nothing, Rest... rest) {
  put(out, (T)view.data[view.shape[1]]);
  put(out + 1, (T)(rest + ...));
}
template __attribute__((global)) void copy(float *, View, Nothing, char, double);
} // namespace ops
