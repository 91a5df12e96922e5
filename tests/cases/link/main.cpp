// Prints "42 7": from a kernel that calls into functions.cpp, and from the kernel of library.cpp.
#include <cstdio>
#if __has_include(<sycl/detail/core.hpp>)
#include <sycl/detail/core.hpp>
#include <sycl/usm.hpp>
#else
#include <sycl/sycl.hpp>
#endif

__attribute__((sycl_device)) int offset(int);
void from_library(sycl::queue &, int *);

int main() {
  sycl::queue queue;
  int *values = sycl::malloc_shared<int>(2, queue);
  queue.single_task<class Caller>([=] { values[0] = offset(20); }).wait();
  from_library(queue, values + 1);
  std::printf("%d %d\n", values[0], values[1]);
}
