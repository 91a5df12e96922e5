#include <sycl/detail/defines_elementary.hpp>

[[gnu::noinline]] static int not_exported(int x) { return x + 1; }
[[gnu::noinline]] SYCL_EXTERNAL int __reserved_name(int x) { return x + 2; }
[[gnu::noinline]] SYCL_EXTERNAL int inner(int x) { return not_exported(x) * 10; }
SYCL_EXTERNAL int outer(int x) { return inner(x) + not_exported(x) + __reserved_name(x); }
SYCL_EXTERNAL int through_double(int x) { return int(x / 0.3); }
SYCL_EXTERNAL int called_by_nobody(int x) { return inner(x) - 1; }
