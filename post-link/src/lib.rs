//! Splits linked SYCL device code into images and computes their properties.
