// Two imported functions use a device global and a constant, and a kernel uses the global too.
// link-flags: -fsycl-allow-device-image-dependencies
#include <cstdio>
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/device_global/device_global.hpp>
#include <sycl/usm.hpp>

SYCL_EXTERNAL extern sycl::ext::oneapi::experimental::device_global<int> stock;
SYCL_EXTERNAL void restock(int count);
SYCL_EXTERNAL int worth(int item);

int main() {
  sycl::queue q;
  int *out = sycl::malloc_shared<int>(2, q);
  out[0] = out[1] = 1;
  q.single_task<class ImportsBoth>([=] { restock(4), out[0] = worth(out[0]); }).wait();
  q.single_task<class SharesVariable>([=] { out[1] = worth(0) + stock; }).wait();
  std::printf("%d %d\n", out[0], out[1]);
}
