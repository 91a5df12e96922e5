// Four kernels. Defining EDIT as 1, not 0, changes a number in the first; 2 also gives it a string,
// a type and a helper of its own, all of which come before the other kernels' in the module.
#include <sycl/sycl.hpp>

class Edited;
class Sharing;
class Text;
class Grouped;

template <class T> struct Box {
  T items[3];
  int count;
};
template <class T> [[gnu::noinline]] T pick(const Box<T> &box) { return box.items[box.count % 3]; }

void launch(sycl::queue &q, int *x) {
  q.single_task<Edited>([=] {
    *x = pick(Box<int>{{1, 2, 30 + EDIT}, *x});
#if EDIT == 2
    *x += "a new string"[*x] + pick(Box<double>{{0.5, 1.5, 2.5}, *x});
#endif
  });
  q.single_task<Sharing>([=] { *x = pick(Box<int>{{4, 5, 6}, *x}) + pick(Box<short>{{7, 8, 9}, *x}); });
  q.single_task<Text>([=] { *x = "an old string"[*x]; });
  q.parallel_for<Grouped>(sycl::nd_range<1>{8, 8}, [=](sycl::nd_item<1> it) {
    *x = sycl::reduce_over_group(it.get_group(), *x, sycl::plus<int>());
  });
}
