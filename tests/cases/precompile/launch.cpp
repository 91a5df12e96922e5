// Launches one kernel and prints its result. With the argument `bundle`, the kernel comes from a
// kernel bundle. With `submit`, the program ends before a device would have to execute anything.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sycl/sycl.hpp>

struct Answer;

int main(int count, char **words) {
  std::string mode = count > 1 ? words[1] : "";
  sycl::queue queue;
  int number = 1;
  sycl::buffer<int> buffer(&number, 1);
  queue.submit([&](sycl::handler &handler) {
    if (mode == "bundle")
      handler.use_kernel_bundle(sycl::get_kernel_bundle<sycl::bundle_state::executable>(queue.get_context()));
    sycl::accessor shared(buffer, handler);
    handler.single_task<Answer>([=] { shared[0] += 41; });
  });
  if (mode == "submit") std::fflush(stdout), std::_Exit(0);
  std::printf("%d\n", sycl::host_accessor(buffer)[0]);
}
