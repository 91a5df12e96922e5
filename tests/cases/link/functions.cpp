__attribute__((sycl_device)) int offset(int value) { return value + 22; }
