// Three kernels that not every device can run. scripts/demo builds this for several targets.
#include <cstdio>
#include <sycl/sycl.hpp>

class Halve;
class Third;
class OnGpuOnly;

template <class Name, class Kernel> void run(sycl::queue &queue, const char *name, float *x, Kernel kernel) {
  *x = 9;
  try {
    queue.single_task<Name>(kernel).wait();
    std::printf("%s: 9 -> %g\n", name, *x);
  } catch (const sycl::exception &error) {
    std::printf("%s: %s\n", name, error.what());
  }
}

int main() {
  sycl::queue queue;
  float *x = sycl::malloc_shared<float>(1, queue);
  double *three = sycl::malloc_shared<double>(1, queue);
  *three = 3;
  run<Halve>(queue, "Halve", x, [=] { *x /= 2; });
  run<Third>(queue, "Third", x, [=] { *x = *x / *three; });
  run<OnGpuOnly>(queue, "OnGpuOnly", x, [=]() [[sycl::device_has(sycl::aspect::gpu)]] { *x += 1; });
  sycl::free(three, queue);
  sycl::free(x, queue);
}
