// Calls through pointers, which reach the marked functions of the same type and no others.
// flags: -Xclang -fsycl-allow-func-ptr
#include <cstdio>
#include <sycl/sycl.hpp>

[[gnu::noinline]] int helper(int x) { return x + 100; }
[[intel::device_indirectly_callable]] SYCL_EXTERNAL int twice(int x) { return 2 * x; }
[[intel::device_indirectly_callable]] SYCL_EXTERNAL int shifted(int x) { return helper(x); }
[[intel::device_indirectly_callable]] SYCL_EXTERNAL int same_type_never_named(int x) { return -x; }
[[intel::device_indirectly_callable]] SYCL_EXTERNAL float other_type(float x, float y) { return x * y; }

[[gnu::noinline]] int apply(int (*f)(int), int x) { return f(x); }

int main() {
  sycl::queue q{sycl::property::queue::in_order{}};
  int *out = sycl::malloc_shared<int>(2, q);
  for (int which : {0, 1}) {
    q.single_task<class Indirect>([=] { out[0] = apply(which ? twice : shifted, 21); });
    q.single_task<class Direct>([=] { out[1] = helper(which); }).wait();
    std::printf("%d %d\n", out[0], out[1]);
  }
}
