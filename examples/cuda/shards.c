/* Runs every kernel of shards.cpp in turn on one buffer, and compares it with the host's. */
#include <stdio.h>
#include <stdlib.h>

#include "../c/driver.h"
#include "mix.h"

enum { ITEMS = 1024, GROUP_SIZE = 64, MAX_DEVICES = 16 };

static fatlink_error *error;

static void check(fatlink_status status) {
  if (status == FATLINK_OK) return;
  fprintf(stderr, "error: %s\n", fatlink_error_message(error));
  exit(1);
}

int main(void) {
  fatlink_selector *selector;
  fatlink_device *devices[MAX_DEVICES], *device = NULL;
  size_t count;
  void *context;
  check(fatlink_selector_from_process(&selector, &error));
  check(fatlink_device_probe(devices, MAX_DEVICES, &count, &error));
  for (size_t i = 0; i < count && i < MAX_DEVICES && !device; i++)
    if (fatlink_device_backend(devices[i]) == backend) device = devices[i];
  check(fatlink_device_context(device, &context, &error));
  start(fatlink_device_handle(device), context);

  static unsigned expected[ITEMS], found[ITEMS];
  for (unsigned i = 0; i < ITEMS; i++) expected[i] = i;
  buffer values = upload(expected, sizeof expected);
  for (unsigned n = 0; n < KERNELS; n++) {
    char kernel[32];
    fatlink_program *program;
    snprintf(kernel, sizeof kernel, "_ZTS3MixILi%uEE", n);
    check(fatlink_load(selector, kernel, device, NULL, &program, &error));
    launch(fatlink_program_handle(program), kernel, &(argument){&values, sizeof values}, 1, ITEMS, GROUP_SIZE);
    fatlink_program_free(program);
    for (unsigned i = 0; i < ITEMS; i++) expected[i] = mix(expected[i], n);
  }
  download(values, found, sizeof found);

  int right = 0;
  for (unsigned i = 0; i < ITEMS; i++) right += found[i] == expected[i];
  printf("%d of %d results are right after %d kernels\n", right, ITEMS, KERNELS);
  return right != ITEMS;
}
