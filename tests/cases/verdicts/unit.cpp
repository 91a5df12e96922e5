// One kernel, launched by a function that returns 0 if it gave the right value.
// -DNAME names the function, -DKERNEL the kernel, and -DRESULT what it stores: an expression in a and b.
#include <sycl/detail/core.hpp>
#include <sycl/usm.hpp>

SYCL_EXTERNAL int twice(int);
class KERNEL;

#ifdef SUB_GROUP
#define NEEDS [[sycl::reqd_sub_group_size(SUB_GROUP)]]
#else
#define NEEDS
#endif

extern "C" int NAME(int a, int b) {
  try {
    sycl::queue queue;
    int *out = sycl::malloc_shared<int>(1, queue);
    auto kernel = [out, a, b](sycl::nd_item<1>) NEEDS { (void)a, (void)b, *out = RESULT; };
    queue.parallel_for<KERNEL>(sycl::nd_range<1>(1, 1), kernel).wait();
    return *out != RESULT;
  } catch (sycl::exception &) {
    return 1;
  }
}
