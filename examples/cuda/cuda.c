/* Launching with the CUDA driver, for ../c/main.c. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "../c/driver.h"

const fatlink_backend backend = FATLINK_BACKEND_CUDA;

static void check(CUresult result, const char *step) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "error: CUDA failed to %s: %d\n", step, result);
  exit(1);
}

void start(void *device, void *context) {
  (void)device;
  check(cuCtxSetCurrent(context), "enter the context");
}

buffer upload(const void *bytes, size_t size) {
  CUdeviceptr memory;
  check(cuMemAlloc(&memory, size), "allocate");
  check(cuMemcpyHtoD(memory, bytes, size), "copy to the GPU");
  return (buffer)memory;
}

void launch(void *module, const char *name, const argument *arguments, size_t count, size_t items,
            size_t group_size) {
  CUfunction kernel;
  void *values[count];
  for (size_t i = 0; i < count; i++) values[i] = (void *)arguments[i].value;
  check(cuModuleGetFunction(&kernel, module, name), "find the kernel");
  check(cuLaunchKernel(kernel, items / group_size, 1, 1, group_size, 1, 1, 0, NULL, values, NULL), "launch");
  check(cuCtxSynchronize(), "run the kernel");
}

void download(buffer from, void *bytes, size_t size) {
  check(cuMemcpyDtoH(bytes, (CUdeviceptr)from, size), "copy from the GPU");
}

void release(buffer memory) { cuMemFree((CUdeviceptr)memory); }

void stop(void) { cuCtxSetCurrent(NULL); }
