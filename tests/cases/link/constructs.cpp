// Types and constructs whose lowering could depend on a triple. It needs no SYCL header.
#include "launch.hpp"

typedef float Floats __attribute__((ext_vector_type(4)));
struct Record {
  char tag;
  unsigned low : 3, high : 20;
  double wide;
  _Float16 narrow[3];
};
constexpr int table[] = {3, 1, 4, 1, 5};

[[gnu::noinline]] Record changed(Record record, int by) {
  record.high += by;
  record.wide = __builtin_sqrt(record.wide) / by;
  record.narrow[by % 3] *= 2;
  return record;
}

void run(int *p, float *f, Record record, int n) {
  launch<class Numbers>([=] {
    _Complex float z = {f[0], f[1]};
    z = z * z / (z + 1);
    Floats v = {f[0], f[1], __real__ z, __imag__ z};
    v = v.wzyx * v + 1.5f;
    f[2] = __builtin_sinf(v.x) / __builtin_fmaf(v.y, v.z, v.w) + __builtin_powf(f[3], f[4]);
    p[0] = __builtin_popcount(n) + __builtin_clz(n) + (int)((_BitInt(48))n * n >> 9);
  });
  launch<class Memory>([=] {
    int local[40] = {};
    __builtin_memcpy(local, p, n % 40);
    __atomic_fetch_add(p, local[n % 7] + table[n % 5], __ATOMIC_RELAXED);
    p[1] = changed(record, n).high + sizeof(long double) + alignof(Record);
  });
  launch<class Loops>([=] {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      for (int j = 0; j < n; ++j) f[i * n + j] += f[j] * f[i];
    switch (n) {
    case 1: p[0] = 7; break;
    case 2: p[0] = 9; break;
    case 3: p[0] = 4; break;
    }
  });
}
