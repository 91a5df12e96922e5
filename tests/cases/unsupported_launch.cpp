// Launches a kernel that needs fp64, and prints what the runtime throws.
#include <cstdio>
#include <sycl/detail/core.hpp>

int main() {
  double *value = nullptr;
  try {
    sycl::queue().single_task<class Third>([=] { *value /= 3; });
  } catch (const sycl::exception &error) {
    std::puts(error.what());
  }
}
