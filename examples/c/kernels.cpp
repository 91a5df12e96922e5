// The kernels of the C, CUDA and Rust examples. Only their device code is used: nothing calls
// `define`, and the programs do not link this file's host code.
#include <sycl/sycl.hpp>

class Saxpy;
class Scale;

struct Shift {
  bool on;
  float amount;
};
constexpr sycl::specialization_id<int> factor{3};
constexpr sycl::specialization_id<Shift> shift{Shift{true, 0.5f}};

void define(sycl::queue &queue, sycl::nd_range<1> range, float a, int unused, const float *x, float *y) {
  // A kernel's arguments are its captures, in order. The compiler removes `unused`.
  queue.parallel_for<Saxpy>(range, [a, unused, x, y](sycl::nd_item<1> item) {
    (void)unused;
    size_t i = item.get_global_id(0);
    y[i] = a * x[i] + y[i];
  });
  // The kernel_handler is one more argument, after the captures.
  queue.submit([&](sycl::handler &group) {
    group.parallel_for<Scale>(range, [y](sycl::nd_item<1> item, sycl::kernel_handler constants) {
      size_t i = item.get_global_id(0);
      Shift by = constants.get_specialization_constant<shift>();
      y[i] = y[i] * constants.get_specialization_constant<factor>() + (by.on ? by.amount : 0);
    });
  });
}
