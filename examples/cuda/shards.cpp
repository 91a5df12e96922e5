// Enough kernels in one source file that `fatlink link` cuts them into shards.
#include <sycl/sycl.hpp>

#include "mix.h"

template <int N> class Mix;

template <int N> void define(sycl::queue &queue, sycl::nd_range<1> range, unsigned *values) {
  queue.parallel_for<Mix<N>>(range, [values](sycl::nd_item<1> item) {
    size_t i = item.get_global_id(0);
    values[i] = mix(values[i], N);
  });
  if constexpr (N > 0) define<N - 1>(queue, range, values);
}

template void define<KERNELS - 1>(sycl::queue &, sycl::nd_range<1>, unsigned *);
