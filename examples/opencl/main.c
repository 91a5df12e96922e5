/* Opens a library of OpenCL C kernels with dlopen, and runs them through libfatlink. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "../c/driver.h"

enum { ITEMS = 256, GROUP_SIZE = 16 };

static fatlink_error *error;

static void require(int holds, const char *otherwise) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", error ? fatlink_error_message(error) : otherwise);
  exit(1);
}

static void run(const fatlink_selector *kernels, const fatlink_device *device, const char *name,
                const argument *arguments, size_t count) {
  fatlink_program *program;
  require(fatlink_load(kernels, name, device, NULL, &program, &error) == FATLINK_OK, name);
  fatlink_choice *choice = fatlink_program_choice(program);
  printf("%s: %s\n", name, fatlink_choice_route(choice) == FATLINK_ROUTE_JIT ? "JIT" : "native");
  launch(fatlink_program_handle(program), name, arguments, count, ITEMS, GROUP_SIZE);
  fatlink_choice_free(choice);
  fatlink_program_free(program);
}

static fatlink_device *first_opencl_device(void) {
  fatlink_device *devices[16] = {0}, *first = NULL;
  size_t count;
  fatlink_device_probe(devices, 16, &count, &error);
  for (int i = 0; i < 16 && devices[i]; i++)
    if (first || fatlink_device_backend(devices[i]) != backend) fatlink_device_free(devices[i]);
    else first = devices[i];
  require(first != NULL, "there is no OpenCL device");
  return first;
}

int main(int argc, char **argv) {
  require(argc == 2, "name the library, as in: ./main ./libkernels.so");
  fatlink_selector *kernels;
  require(fatlink_selector_from_process(&kernels, &error) == FATLINK_OK, "no selector");

  /* The selector follows the libraries that come and go. */
  void *library = dlopen(argv[1], RTLD_NOW);
  require(library != NULL, dlerror());

  fatlink_device *device = first_opencl_device();
  void *context;
  require(fatlink_device_context(device, &context, &error) == FATLINK_OK, "no context");
  start(fatlink_device_handle(device), context);

  float values[ITEMS];
  double roots[ITEMS] = {0};
  for (int i = 0; i < ITEMS; i++) values[i] = -i;
  buffer in = upload(values, sizeof values), out = upload(roots, sizeof roots);
  argument arguments[] = {{&in, sizeof in}, {&out, sizeof out}};
  run(kernels, device, "square", arguments, 1);
  run(kernels, device, "root", arguments, 2);
  download(out, roots, sizeof roots);

  int right = 0;
  for (int i = 0; i < ITEMS; i++) right += roots[i] == i;
  printf("%d of %d roots are right\n", right, ITEMS);

  release(in);
  release(out);
  stop();
  fatlink_device_free(device);
  dlclose(library);
  fatlink_selector_free(kernels);
  return right != ITEMS;
}
