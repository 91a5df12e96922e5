// bfloat16 conversions, whose library travels as extra images, and the libraries linked in early.
// targets: spir64 spir64_x86_64
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstring>
#include <sycl/sycl.hpp>
using sycl::ext::oneapi::bfloat16;

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  float *x = sycl::malloc_shared<float>(8, q);
  for (int i = 0; i < 8; ++i) x[i] = 1.2345f * (i + 1);
  q.single_task<class Scalar>([=] { x[0] = bfloat16(x[0]) * bfloat16(3.f); });
  q.single_task<class Vector>([=] {
    sycl::float2 rounded = sycl::float2{x[1], x[2]}.convert<bfloat16>().convert<float>();
    x[1] = rounded[0], x[2] = rounded[1];
  });
  q.single_task<class Math>([=] { x[3] = std::cbrt(x[3]) + std::abs(std::complex<float>(x[4], 1)); });
  q.single_task<class Strings>([=] { std::memcpy(x + 5, x + 6, int(x[0])+1); }).wait();
  for (int i = 0; i < 8; ++i) std::printf("%.4f ", x[i]);
  std::printf("\n");
}
