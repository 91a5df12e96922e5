/* Plain OpenCL C. fatlink sees that `root` computes in double, and leaves it out for devices that
 * cannot. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

kernel void square(global float *values) {
  size_t i = get_global_id(0);
  values[i] *= values[i];
}

kernel void root(global const float *squares, global double *roots) {
  size_t i = get_global_id(0);
  roots[i] = sqrt((double)squares[i]);
}
