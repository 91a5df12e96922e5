// With no SYCL compiler, this defines the function for the host alone.
#ifdef __SYCL_DEVICE_ONLY__
__attribute__((sycl_device))
#endif
int twice(int value) { return 2 * value; }
