// A virtual function that counts in a device global, which no kernel names.
#include <cstdio>
#include <new>
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/device_global/device_global.hpp>
#include <sycl/ext/oneapi/experimental/virtual_functions.hpp>
#include <sycl/usm.hpp>
using namespace sycl::ext::oneapi::experimental;

device_global<int> total;

struct Till {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) virtual int add(int n) { return total.get() += n; }
};

template <int N> struct Pays {
  Till *till;
  int *sum;
  void operator()() const { *sum = till->add(N); }
  auto get(properties_tag) const { return properties{assume_indirect_calls}; }
};

int main() {
  sycl::queue q;
  Till *till = sycl::malloc_shared<Till>(1, q);
  int *sums = sycl::malloc_shared<int>(2, q);
  q.single_task<class Opens>([=] { new (till) Till; }).wait();
  q.single_task(Pays<6>{till, sums}).wait();
  q.single_task(Pays<5>{till, sums + 1}).wait();
  std::printf("%d %d\n", sums[0], sums[1]);
}
