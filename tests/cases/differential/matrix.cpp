// joint_matrix kernels of two shapes, and register file sizes. They need an Intel GPU.
// link-only
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <sycl/sycl.hpp>
using namespace sycl;
using namespace sycl::ext::oneapi::experimental::matrix;

template <class In, class Out, int M, int N, int K> void multiply(queue &q, In *a, In *b, Out *c) {
  q.parallel_for(nd_range<1>{16, 16}, [=](nd_item<1> it) [[sycl::reqd_sub_group_size(16)]] {
    auto global = [](auto *p) {
      return address_space_cast<access::address_space::global_space, access::decorated::no>(p);
    };
    sub_group group = it.get_sub_group();
    joint_matrix<sub_group, In, use::a, M, K, layout::row_major> left;
    joint_matrix<sub_group, In, use::b, K, N, layout::ext_intel_packed> right;
    joint_matrix<sub_group, Out, use::accumulator, M, N> sum;
    joint_matrix_load(group, sum, global(c), N, layout::row_major);
    joint_matrix_load(group, left, global(a), K);
    joint_matrix_load(group, right, global(b), N * 4 / sizeof(In));
    joint_matrix_mad(group, sum, left, right, sum);
    joint_matrix_apply(group, sum, [](Out &x) { x *= 2; });
    joint_matrix_store(group, sum, global(c), N, layout::col_major);
  });
}

template <class Property> struct Registers {
  void operator()() const {}
  auto get(ext::oneapi::experimental::properties_tag) const { return ext::oneapi::experimental::properties{Property{}}; }
};

int main() {
  queue q;
  multiply<int8_t, int, 8, 16, 32>(q, nullptr, nullptr, nullptr);
  multiply<half, float, 8, 16, 16>(q, nullptr, nullptr, nullptr);
  q.single_task(Registers<ext::intel::experimental::grf_size_key::value_t<256>>{});
  q.single_task(Registers<ext::intel::experimental::grf_size_automatic_key::value_t>{});
  q.single_task<class Plain>([] {});
}
