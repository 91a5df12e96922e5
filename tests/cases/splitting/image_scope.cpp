// Device globals of image scope: one that unlike kernels share, one that the host writes, and one
// that only the host uses. The runtime copies to such a variable only if exactly one image has it.
#include <cstdio>
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/device_global/device_global.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/usm.hpp>
using namespace sycl::ext::oneapi::experimental;

using Scoped = device_global<int, decltype(properties{device_image_scope})>;
Scoped tally, from_host, only_host;

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  int *out = sycl::malloc_shared<int>(3, q), given = 9, kept = 0;
  // The runtime can free an event twice if a kernel is submitted while device globals are being set up.
  q.copy(&given, from_host).wait();
  q.copy(&given, only_host).wait();
  q.single_task<class Writes>([] { tally = 30; }).wait();
  q.single_task<class Divides>([=] { out[0] = int(tally / 2.5 + 0.5); }).wait();
  q.single_task<class ReadsHost>([=] { out[1] = from_host + 1; }).wait();
  q.single_task<class Bystander>([=] { out[2] = 7; }).wait();
  q.copy(only_host, &kept).wait();
  std::printf("%d %d %d %d\n", out[0], out[1], out[2], kept);
}
