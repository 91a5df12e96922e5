// A kernel for each split key and launch requirement, and free-function and registered kernels.
// targets: spir64 spir64_x86_64 nvidia_gpu_sm_86 amd_gpu_gfx90a
// unmarked-fp64: _Z19__sycl_kernel_halvePd
#include <cstdio>
#include <sycl/sycl.hpp>
using namespace sycl;
using namespace sycl::ext::oneapi::experimental;

#ifdef __AMDGCN__ // asking for the size needs ROCm's device library
#define LANES 64
#define LANES_OF(item) LANES
#else
#define LANES 32
#define LANES_OF(item) item.get_sub_group().get_local_range()[0]
#endif

SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((nd_range_kernel<1>))
void store(int *out, int value) { *out = value; }

SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((single_task_kernel))
void halve(double *out) { *out /= 2; }

#ifdef __SYCL_DEVICE_ONLY__
[[__sycl_detail__::__registered_kernels__({"store by name", store}, {"halve<>", halve})]];
#endif

template <class T, class... Properties> struct Kernel {
  int *out;
  template <int D> void operator()(nd_item<D> it) const {
    if (it.get_global_linear_id() == 0) *out = int(T(*out) * T(1.5f)) + it.get_local_range(D - 1);
  }
  auto get(properties_tag) const { return properties{Properties{}...}; }
};
template <class... Properties> Kernel<int, Properties...> with(int *out, Properties...) { return {out}; }

struct Bounded : Kernel<int> {
#if defined(__NVPTX__) || defined(__AMDGCN__) // the CPU device cannot build these
  auto get(properties_tag) const { return properties{max_work_group_size<32>, max_linear_work_group_size<32>}; }
#endif
};

template <class F> void attempt(const char *title, int *out, F launch) {
  *out = 10;
  try {
    launch();
    std::printf("%s: %d\n", title, *out);
  } catch (const sycl::exception &e) {
    std::printf("%s: %s\n", title, e.what());
  }
}

int main() {
  queue q;
  int *out = malloc_shared<int>(1, q);
  auto run = [&](const char *title, auto shape, auto kernel) {
    attempt(title, out, [&] { q.parallel_for(nd_range{shape, shape}, kernel).wait(); });
  };
  range<1> line{16};
  run("plain", line, Kernel<int>{out});
  run("float", line, Kernel<float>{out});
  run("half", line, Kernel<half>{out});
  run("double", line, Kernel<double>{out});
  run("work-group 16", line, with(out, work_group_size<16>));
  run("work-group 2x4", range{2, 4}, with(out, work_group_size<2, 4>));
  run("work-group 1x2x4", range{1, 2, 4}, with(out, work_group_size<1, 2, 4>));
  run("hint", line, with(out, work_group_size_hint<16>));
  run("at most", line, Bounded{{out}});
  attempt("sub-group", out, [&] {
    q.parallel_for<class Lanes>(nd_range<1>{64, 64}, [=](nd_item<1> it) [[sycl::reqd_sub_group_size(LANES)]] {
       if (it.get_global_id(0) == 0) *out = LANES_OF(it);
     }).wait();
  });
  run("declares cpu", line, with(out, device_has<aspect::cpu>));
  attempt("atomic64", out, [&] {
    long *wide = malloc_shared<long>(1, q);
    *wide = 1;
    q.single_task<class Atomic>([=] {
       *out = atomic_ref<long, memory_order::relaxed, memory_scope::device>(*wide) += 4;
     }).wait();
  });
  attempt("unused arguments", out, [&] {
    int a = 1, b = 2, c = 3;
    q.single_task<class Omits>([=] { (void)a, *out = b, (void)c; }).wait();
  });
  attempt("free function", out, [&] {
    auto bundle = get_kernel_bundle<store, bundle_state::executable>(q.get_context());
    kernel found = bundle.ext_oneapi_get_kernel<store>();
    q.submit([&](handler &h) {
       h.set_args(out, 99);
       h.parallel_for(nd_range<1>{1, 1}, found);
     }).wait();
  });
}
