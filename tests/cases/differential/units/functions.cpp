#include <sycl/detail/defines_elementary.hpp>

[[gnu::noinline]] static int local(int x) { return x * 5; }
SYCL_EXTERNAL int scaled(int x) { return local(x); }
SYCL_EXTERNAL int divided(int x) { return x * 10 / 3; }
SYCL_EXTERNAL int called_by_nobody(int x) { return local(x) - 1; }
