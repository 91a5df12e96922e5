// Kernels that call a function through an alias. The stock tool leaves the alias undefined.
// stock-is-wrong: 43 7
#include <cstdio>
#include <sycl/sycl.hpp>

extern "C" {
[[gnu::noinline]] SYCL_EXTERNAL int successor(int x) { return x + 1; }
SYCL_EXTERNAL int next(int x) __attribute__((weak, alias("successor")));
}

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  int *out = sycl::malloc_shared<int>(2, q);
  out[0] = 42;
  q.single_task<class ThroughAlias>([=] { out[0] = next(out[0]); });
  q.single_task<class Unrelated>([=] { out[1] = 7; }).wait();
  std::printf("%d %d\n", out[0], out[1]);
}
