// Three translation units, with functions, a device global and a constant that cross them.
// targets: spir64 nvidia_gpu_sm_86
#include <cstdio>
#include <sycl/sycl.hpp>

SYCL_EXTERNAL int scaled(int x);
SYCL_EXTERNAL int divided(int x);
SYCL_EXTERNAL extern sycl::ext::oneapi::experimental::device_global<int> total;
inline constexpr sycl::specialization_id<int> offset{1000};
void add_in_other_unit(sycl::queue &q, int *out);

template <class T> [[gnu::noinline]] T in_every_unit(T x) { return x + 1; }
[[gnu::noinline]] static int local(int x) { return x + 10; }

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  int *out = sycl::malloc_shared<int>(4, q);
  std::fill_n(out, 4, 3);
  // The runtime can free an event twice if a kernel is submitted while device globals are being set up.
  q.single_task<class CallsOut>([=] { total = out[0] = scaled(local(out[0])); }).wait();
  q.single_task<class Divides>([=] { out[1] = divided(in_every_unit(out[1])); }).wait();
  q.submit([&](sycl::handler &h) {
    h.single_task<class Offset>([=](sycl::kernel_handler k) { out[2] = k.get_specialization_constant<offset>(); });
  }).wait();
  add_in_other_unit(q, out + 3);
  q.wait();
  std::printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
}
