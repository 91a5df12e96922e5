// Without the SYCL headers, the front end marks no aspects.
#include <sycl/detail/defines_elementary.hpp>

SYCL_EXTERNAL int unmarked(int x) { return int(x / 0.3); }
