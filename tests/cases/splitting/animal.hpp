// For local_virtuals. Each file that includes this gets its own class `Pet`.
#include <new>
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/experimental/virtual_functions.hpp>
#include <sycl/usm.hpp>
using namespace sycl::ext::oneapi::experimental;

struct Animal {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) virtual int legs() { return -1; }
};

namespace {
struct Pet : Animal {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) int legs() override { return LEGS; }
};
} // namespace

template <int> class Adopts;
template <int> struct Counts {
  Animal *animal;
  int *legs;
  void operator()() const { *legs = animal->legs(); }
  auto get(properties_tag) const { return properties{assume_indirect_calls}; }
};

static int legs_of_pet(sycl::queue &q) {
  Counts<LEGS> counts{sycl::malloc_shared<Pet>(1, q), sycl::malloc_shared<int>(1, q)};
  q.single_task<Adopts<LEGS>>([place = counts.animal] { new (place) Pet; }).wait();
  q.single_task(counts).wait();
  return *counts.legs;
}
