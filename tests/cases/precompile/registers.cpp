// Kernels for which the runtime makes options of the image's properties.
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <sycl/sycl.hpp>
using namespace sycl::ext::intel;
using sycl::ext::oneapi::experimental::properties;

void launch_all(sycl::queue &queue, float *data) {
  queue.single_task<class Large>(properties{experimental::grf_size<256>}, [=] { data[0] = data[1] / data[2]; });
  queue.single_task<class Small>(properties{experimental::grf_size<128>}, [=] { data[0] = data[1] / data[3]; });
  queue.single_task<class Explicit>(properties{experimental::grf_size<256>}, [=]() SYCL_ESIMD_KERNEL {
    esimd::simd<float, 16> numbers(data);
    numbers *= numbers;
    numbers.copy_to(data);
  });
}
