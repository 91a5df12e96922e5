// Private arrays whose length is a specialization constant.
#include <cstdio>
#include <sycl/ext/oneapi/experimental/alloca.hpp>
#include <sycl/sycl.hpp>
using namespace sycl;
using namespace sycl::ext::oneapi::experimental;

constexpr specialization_id<int> count{5};
constexpr specialization_id<size_t> rows{3};
// The builtin rejects a result type that is not instantiated yet.
static_assert(sizeof(decorated_private_ptr<int>) == sizeof(raw_private_ptr<float>));

int main() {
  queue q;
  int *out = malloc_shared<int>(2, q);
  for (bool changed : {false, true}) {
    q.submit([&](handler &h) {
       if (changed) h.set_specialization_constant<count>(40);
       h.single_task<class Plain>([=](kernel_handler k) {
         auto squares = private_alloca<int, count, access::decorated::yes>(k);
         int n = k.get_specialization_constant<count>();
         for (int i = 0; i < n; ++i) squares[i] = i * i;
         out[0] = 0;
         for (int i = 0; i < n; ++i) out[0] += squares[i * 7 % n];
       });
     }).wait();
    q.submit([&](handler &h) {
       if (changed) h.set_specialization_constant<rows>(9);
       h.single_task<class Aligned>([=](kernel_handler k) {
         auto cells = aligned_private_alloca<float, 64, rows, access::decorated::no>(k);
         int n = k.get_specialization_constant<rows>();
         for (int i = 0; i < n; ++i) cells[i] = 2.f * i;
         out[1] = cells[out[0] % n] + cells[n - 1];
       });
     }).wait();
    std::printf("%d %d\n", out[0], out[1]);
  }
}
