// Prints which target's code the SYCL runtime and NVIDIA's driver gave the GPU.
#include <cstdio>
#include <sycl/detail/core.hpp>
#include <sycl/usm.hpp>

int main() {
  sycl::queue queue(sycl::gpu_selector_v);
  int *target = sycl::malloc_shared<int>(1, queue);
  queue.single_task<class Target>([=] {
#ifdef __SYCL_CUDA_ARCH__
    *target = __SYCL_CUDA_ARCH__ / 10;
#else
    *target = 0;
#endif
  }).wait();
  std::printf("code for sm_%d\n", *target);
}
