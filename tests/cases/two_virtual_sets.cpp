// Two sets of virtual functions. One class has both, and computes with double in the second.
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/experimental/virtual_functions.hpp>
using namespace sycl::ext::oneapi::experimental;

struct Precise;
struct Square {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) virtual int area() const { return size * size; }
  int size = 6;
};
struct Circle : Square {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) int area() const override { return 3 * size * size; }
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable_in<Precise>) virtual int rim() const { return size * 6.2831853; }
};

struct Area {
  Square *shape;
  void operator()() const { shape->size = shape->area(); }
  auto get(properties_tag) const { return properties{assume_indirect_calls}; }
};
struct Rim {
  Circle *shape;
  void operator()() const { shape->size = shape->rim(); }
  auto get(properties_tag) const { return properties{assume_indirect_calls_to<Precise>}; }
};
class MakeSquare;
class MakeCircle;

void run(sycl::queue &queue, Square *square, Circle *circle) {
  queue.single_task<MakeSquare>([=] { new (square) Square; });
  queue.single_task<MakeCircle>([=] { new (circle) Circle; });
  queue.single_task(Area{square});
  queue.single_task(Rim{circle});
}
