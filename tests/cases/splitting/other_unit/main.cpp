// Two kernels reach `double` in other files, and their neighbour does not.
#include <sycl/detail/core.hpp>

SYCL_EXTERNAL int marked(int x);
SYCL_EXTERNAL int unmarked(int x);

void launch(sycl::queue &q, int *x) {
  q.single_task<class CallsMarked>([=] { *x = marked(*x); });
  q.single_task<class CallsUnmarked>([=] { *x = unmarked(*x); });
  q.single_task<class Neighbour>([=] { *x += 1; });
}
