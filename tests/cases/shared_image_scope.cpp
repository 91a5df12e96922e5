// Wrong on purpose: an image-scope device global that kernels in two images use.
#include <sycl/sycl.hpp>
using namespace sycl::ext::oneapi::experimental;

device_global<int, decltype(properties{device_image_scope})> tally;

void launch(sycl::queue &q, double *x) {
  q.single_task<class Writes>([] { tally = 1; });
  q.single_task<class ReadsIntoDouble>([=] { *x = tally; });
}
