#include <sycl/ext/oneapi/device_global/device_global.hpp>

SYCL_EXTERNAL sycl::ext::oneapi::experimental::device_global<int> stock;
extern const int prices[] = {3, 5, 8};

SYCL_EXTERNAL void restock(int count) { stock = count + prices[count % 3]; }
SYCL_EXTERNAL int worth(int item) { return stock * prices[item]; }
