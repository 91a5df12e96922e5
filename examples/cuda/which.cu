// Prints the target of the code that the driver ran, such as 900 or 901 for sm_90a, or fails.
#include <cstdio>

#ifdef FUNCTION
__device__ int target() {
#if defined(__CUDA_ARCH_SPECIFIC__)
  return __CUDA_ARCH__ + 1;
#elif defined(__CUDA_ARCH__)
  return __CUDA_ARCH__;
#else
  return 0;
#endif
}
#endif

#ifdef LAUNCH
__device__ int target();
__global__ void which(int *result) { *result = target(); }

int main() {
  int *result, value;
  if (cudaMalloc(&result, sizeof value)) return 1;
  which<<<1, 1>>>(result);
  if (cudaGetLastError() || cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost)) return 1;
  printf("%d\n", value);
}
#endif
