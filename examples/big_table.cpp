// A kernel that captures 8 KiB, which is more than most GPUs take as arguments.
#include <array>
#include <cstdio>
#include <numeric>

#include <fatlink/launch.hpp>

int main() {
  sycl::queue queue;
  int *out = sycl::malloc_shared<int>(4, queue);
  std::array<int, 2048> table;
  std::iota(table.begin(), table.end(), 0);
  fatlink::parallel_for<class Lookup>(queue, 4, [=](sycl::id<1> at) { out[at] = table[at * 600]; }).wait();
  std::printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
  queue.wait();
  sycl::free(out, queue);
}
