// Virtual functions in two sets, constructed by one kernel and called by others.
#include <cstdio>
#include <sycl/sycl.hpp>
using namespace sycl;
using namespace sycl::ext::oneapi::experimental;

struct Extra;
struct Shape {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) virtual int area() const { return 0; }
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable_in<Extra>) virtual int sides() const { return 0; }
  virtual void host_only() const { std::puts("host"); }
  int size = 6;
};
[[gnu::noinline]] int square(int x) { return x * x; }
struct Square : Shape {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) int area() const override { return square(size); }
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable_in<Extra>) int sides() const override { return 4; }
};
struct Triangle : Shape {
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable) int area() const override { return square(size) / 2; }
  SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(indirectly_callable_in<Extra>) int sides() const override { return 3; }
};

Shape *construct(void *at, int kind) {
  if (kind) return new (at) Square;
  return new (at) Triangle;
}
struct Measure {
  void *room;
  int kind, *out;
  void operator()() const {
    Shape *shape = construct(room, kind);
    out[0] = shape->area() * 10 + shape->sides();
  }
  auto get(properties_tag) const { return properties{assume_indirect_calls_to<void, Extra>}; }
};

int main() {
  queue q{sycl::property::queue::in_order{}};
  void *room = malloc_shared(64, q);
  int *out = malloc_shared<int>(2, q);
  for (int kind : {0, 1}) {
    q.single_task(Measure{room, kind, out});
    q.single_task<class Construct>([=] { out[1] = construct(room, kind)->size; });
    q.single_task<class Unrelated>([=] { out[1] += square(kind + 1); }).wait();
    std::printf("%d %d\n", out[0], out[1]);
  }
}
