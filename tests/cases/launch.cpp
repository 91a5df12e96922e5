// Kernels with -DBYTES=N bytes of arguments, launched through fatlink/launch.hpp. Each line of
// output is a check and whether it holds.
#include <cstdio>
#include <future>

#include "../../include/fatlink/launch.hpp"

namespace ext = sycl::ext::oneapi::experimental;

#ifndef SUB_GROUP
#define SUB_GROUP 32
#endif

template <int bytes> struct Table {
  int values[bytes / sizeof(int)];

  Table() {
    for (int &value : values) value = int(&value - values);
  }
  int from_end(size_t at) const { return values[std::size(values) - 1 - at]; }
};
constexpr int LAST = BYTES / sizeof(int) - 1;

struct WithProperties {
  Table<BYTES> table;
  int *out;

  void operator()(sycl::nd_item<1> item) const {
    out[item.get_global_id(0)] = table.from_end(0) + item.get_sub_group().get_max_local_range()[0];
  }
  auto get(ext::properties_tag) const {
    return ext::properties{ext::sub_group_size<SUB_GROUP>, ext::work_group_size<64>};
  }
};

class Small;
class Largest;
class Task;
class Attributed;

bool all_hold = true;

void check(const char *what, bool holds) {
  std::printf("%s: %s\n", what, holds ? "ok" : "WRONG");
  all_hold &= holds;
}

int main() {
  sycl::queue queue;
  int *out = sycl::malloc_shared<int>(64, queue);
  Table<BYTES> table;

  fatlink::parallel_for<Small>(queue, 64, [=](auto at) { out[at] = 7; }).wait();
  check("small", out[63] == 7);
  Table<2048 - 32 - sizeof out> largest;
  fatlink::parallel_for<Largest>(queue, {2, 2, 2}, [=](sycl::id<3> at) { out[at[0]] = largest.from_end(at[0]); }).wait();
  check("largest that fits", out[1] == largest.from_end(1));

  // The launch returns while its dependency still runs, and later changes do not reach the kernel.
  std::promise<void> launched;
  sycl::event gate = queue.submit([&](sycl::handler &handler) {
    handler.host_task([&] { launched.get_future().wait(), *out = 2; });
  });
  const void **copy = sycl::malloc_shared<const void *>(1, queue);
  sycl::event task = fatlink::single_task<Task>(queue, {gate}, [=] { *out = table.from_end(*out), *copy = &table; });
  table.values[LAST - 2] = -1;
  launched.set_value();
  task.wait();
  table.values[LAST - 2] = LAST - 2;
  check("dependency", *out == LAST - 2);
  queue.wait();
  check("freed", sycl::get_pointer_type(*copy, queue.get_context()) == sycl::usm::alloc::unknown);
  check("name", sycl::is_compatible<Task>(queue.get_device()));

  fatlink::parallel_for(queue, 61, task, [=](size_t at) { out[at] = table.from_end(at); }).wait();
  check("range", out[60] == LAST - 60 && out[61] == 7);

  sycl::nd_range<1> one_group{64, 64}, two_groups{64, 32};
  fatlink::parallel_for<WithProperties>(queue, one_group, WithProperties{table, out}).wait();
  check("properties", out[63] == LAST + SUB_GROUP);

  auto attributed = [=](sycl::nd_item<1> item, sycl::kernel_handler)
      [[sycl::reqd_sub_group_size(SUB_GROUP), sycl::reqd_work_group_size(64)]] {
    out[item.get_global_id(0)] = table.from_end(1) + item.get_sub_group().get_max_local_range()[0];
  };
  fatlink::parallel_for<Attributed>(queue, one_group, attributed).wait();
  check("attributes", out[63] == LAST - 1 + SUB_GROUP);
  bool is_refused = false;
  try {
    fatlink::parallel_for<Attributed>(queue, two_groups, attributed).wait();
  } catch (const sycl::exception &) {
    is_refused = true;
  }
  check("wrong group size", is_refused);

  *out = 0;
  auto sum = sycl::reduction(out, sycl::plus<>());
  fatlink::parallel_for(queue, two_groups, sum, [=](sycl::nd_item<1> item, auto &sum) {
    sum += table.values[item.get_global_id(0)];
  }).wait();
  check("reduction", *out == 63 * 32);
  queue.wait();
  std::puts(all_hold ? "all checks hold" : "some checks fail");
}
