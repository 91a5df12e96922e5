// Device globals, constant tables, asserts and work-group memory.
// targets: spir64 nvidia_gpu_sm_86
#include <cassert>
#include <cstdio>
#include <sycl/ext/oneapi/work_group_static.hpp>
#include <sycl/sycl.hpp>
using namespace sycl;
using namespace sycl::ext::oneapi::experimental;

using ImageScope = decltype(properties{device_image_scope});
device_global<int> counter;
SYCL_EXTERNAL device_global<long> never_used;
SYCL_EXTERNAL device_global<int[4], ImageScope> external_scoped;
static device_global<float[3]> weights;
static device_global<short, ImageScope> scoped;
static device_global<int> static_never_used;
constexpr int primes[] = {2, 3, 5, 7, 11};
constexpr const char *words[] = {"zero", "one", "two"};
work_group_static<int[8]> tile;

[[gnu::noinline]] int checked(int x) {
  assert(x < 1000 && "far too large");
  return x + 1;
}

int main() {
  queue q{sycl::property::queue::in_order{}};
  int *out = malloc_shared<int>(8, q);
  std::fill_n(out, 8, 2);
  float given[] = {1, 2, 4};
  // The runtime can free an event twice if a kernel is submitted while device globals are being set up.
  q.copy(given, weights).wait();
  q.single_task<class Count>([=] { counter = 5; }).wait();
  q.single_task<class Weigh>([=] { out[0] = counter * int(weights[1] + weights[2]); }).wait();
  q.single_task<class Scoped>([=] {
    scoped = short(scoped + 3);
    out[1] = scoped + primes[out[1]] + words[out[7]][1];
  }).wait();
  q.single_task<class Asserts>([=] { out[2] = checked(out[2]); }).wait();
  q.parallel_for<class Static>(nd_range<1>{8, 8}, [=](nd_item<1> it) {
    tile[it.get_local_id(0)] = it.get_local_id(0) * 3;
    group_barrier(it.get_group());
    if (it.get_local_id(0) == 0) out[3] = tile[7];
  }).wait();
  q.submit([&](handler &h) {
    launch_config config{nd_range<1>{8, 8}, properties{work_group_scratch_size{8 * sizeof(int)}}};
    nd_launch<class Scratch>(h, config, [=](nd_item<1> it) {
      int *scratch = static_cast<int *>(get_work_group_scratch_memory());
      scratch[it.get_local_id(0)] = it.get_local_id(0) + 10;
      group_barrier(it.get_group());
      if (it.get_local_id(0) == 0) out[4] = scratch[6];
    });
  }).wait();
  int counted = 0;
  q.copy(counter, &counted).wait();
  std::printf("%d %d %d %d %d %d\n", out[0], out[1], out[2], out[3], out[4], counted);
}
