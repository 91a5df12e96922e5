// A float and a double kernel, to be built with the device's address sanitizer.
// flags: -Xarch_device -fsanitize=address
#include <cstdio>
#include <sycl/sycl.hpp>

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  float *x = sycl::malloc_shared<float>(2, q);
  x[0] = x[1] = 9;
  q.single_task<class Halve>([=] { x[0] *= 0.5f; });
  q.single_task<class Tenth>([=] { x[1] = x[1] * 0.1; }).wait();
  std::printf("%g %g\n", x[0], x[1]);
  sycl::free(x, q);
}
