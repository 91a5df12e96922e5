#include <sycl/sycl.hpp>

SYCL_EXTERNAL sycl::ext::oneapi::experimental::device_global<int> total;
inline constexpr sycl::specialization_id<int> offset{1000};

template <class T> [[gnu::noinline]] T in_every_unit(T x) { return x + 1; }
[[gnu::noinline]] static int local(int x) { return x + 20; }

void add_in_other_unit(sycl::queue &q, int *out) {
  q.submit([&](sycl::handler &h) {
    h.set_specialization_constant<offset>(2000);
    h.single_task<class Adds>([=](sycl::kernel_handler k) {
      *out = in_every_unit(local(*out)) + total + k.get_specialization_constant<offset>();
    });
  });
}
