// An ESIMD kernel, which needs an Intel GPU, beside a float and a double kernel, which run.
#include <cstdio>
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  float *x = sycl::malloc_shared<float>(16, q);
  std::fill_n(x, 16, 9.f);
  if (q.get_device().is_gpu())
    q.single_task<class Explicit>([=]() SYCL_ESIMD_KERNEL {
      sycl::ext::intel::esimd::simd<float, 8> lanes(x + 8);
      (lanes + 1.f).copy_to(x + 8);
    });
  q.single_task<class Halve>([=] { x[0] *= 0.5f; });
  q.single_task<class Tenth>([=] { x[1] = x[1] * 0.1; }).wait();
  std::printf("%g %g\n", x[0], x[1]);
}
