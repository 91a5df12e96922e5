/* Launching with plain OpenCL. */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

const fatlink_backend backend = FATLINK_BACKEND_OPENCL;

static cl_context context;
static cl_command_queue queue;
static cl_int status;

static void check(cl_int result, const char *step) {
  if (result == CL_SUCCESS) return;
  fprintf(stderr, "error: OpenCL failed to %s: %d\n", step, result);
  exit(1);
}

void start(void *device, void *fatlink_context) {
  context = fatlink_context;
  queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
  check(status, "make a queue");
}

buffer upload(const void *bytes, size_t size) {
  cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, (void *)bytes, &status);
  check(status, "make a buffer");
  return memory;
}

void launch(void *program, const char *name, const argument *arguments, size_t count, size_t items,
            size_t group_size) {
  cl_kernel kernel = clCreateKernel(program, name, &status);
  check(status, "find the kernel");
  for (size_t i = 0; i < count; i++)
    check(clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value), "set an argument");
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group_size, 0, NULL, NULL), "launch");
  check(clFinish(queue), "run the kernel");
  clReleaseKernel(kernel);
}

void download(buffer from, void *bytes, size_t size) {
  check(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, size, bytes, 0, NULL, NULL), "read a buffer");
}

void release(buffer memory) { clReleaseMemObject(memory); }

void stop(void) { clReleaseCommandQueue(queue); }
