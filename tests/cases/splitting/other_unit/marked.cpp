#include <sycl/aspects.hpp>

SYCL_EXTERNAL int marked(int x) { return int(x * 0.7); }
