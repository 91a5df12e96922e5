//! Wraps SYCL device images into host objects.
