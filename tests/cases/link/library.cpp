#if __has_include(<sycl/detail/core.hpp>)
#include <sycl/detail/core.hpp>
#else
#include <sycl/sycl.hpp>
#endif

void from_library(sycl::queue &queue, int *value) {
  queue.single_task<class InLibrary>([=] { *value = 7; }).wait();
}
