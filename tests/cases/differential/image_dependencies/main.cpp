// Images that import functions from each other, which the runtime links.
// link-flags: -fsycl-allow-device-image-dependencies
// unmarked-fp64: _Z14through_doublei _ZTSZ4mainE13Fp64Elsewhere
#include <cstdio>
#include <sycl/sycl.hpp>

SYCL_EXTERNAL int outer(int x);
SYCL_EXTERNAL int through_double(int x);
[[gnu::noinline]] SYCL_EXTERNAL int beside_the_kernels(int x) { return x * 3; }

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  int *out = sycl::malloc_shared<int>(3, q);
  std::fill_n(out, 3, 4);
  q.single_task<class Chain>([=] { out[0] = outer(out[0]); });
  q.single_task<class Fp64Elsewhere>([=] { out[1] = through_double(out[1]); });
  q.single_task<class SameUnit>([=] { out[2] = beside_the_kernels(out[2]); }).wait();
  std::printf("%d %d %d\n", out[0], out[1], out[2]);
}
