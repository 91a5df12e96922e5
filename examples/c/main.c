/* Runs SYCL kernels with no SYCL runtime. They come from the wrapped object that is linked into
 * this program, or else from the file that the command line names. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum { ITEMS = 1024, GROUP_SIZE = 64, MAX_DEVICES = 16, MAX_ARGUMENTS = 8 };

static fatlink_error *error;
static fatlink_selector *selector;
static fatlink_constants *constants;
static fatlink_device *device;

static void check(fatlink_status status) {
  if (status == FATLINK_OK) return;
  fprintf(stderr, "error: %s\n", fatlink_error_message(error));
  exit(1);
}

static void pick_device(void) {
  fatlink_device *devices[MAX_DEVICES];
  size_t count;
  check(fatlink_device_probe(devices, MAX_DEVICES, &count, &error));
  for (size_t i = 0; i < count && i < MAX_DEVICES; i++) {
    if (!device && fatlink_device_backend(devices[i]) == backend)
      device = devices[i];
    else
      fatlink_device_free(devices[i]);
  }
  if (!device) {
    fprintf(stderr, "error: this driver has no device\n");
    exit(1);
  }
}

static fatlink_program *load(const char *kernel) {
  fatlink_program *program;
  check(fatlink_load(selector, kernel, device, constants, &program, &error));

  fatlink_choice *choice = fatlink_program_choice(program);
  char target[64];
  fatlink_choice_target(choice, target, sizeof target);
  const char *how = fatlink_choice_route(choice) != FATLINK_ROUTE_JIT ? "native"
                    : fatlink_program_was_cached(program)             ? "cached JIT"
                                                                      : "JIT";
  printf("%s: %s, %s\n", kernel, how, target);
  fatlink_choice_free(choice);
  return program;
}

/* Launches with those of the source's arguments that the compiler kept. */
static void run(fatlink_program *program, const char *kernel, const argument *all, size_t count) {
  argument kept[MAX_ARGUMENTS];
  size_t kept_count = 0;
  for (size_t i = 0; i < count; i++)
    if (!fatlink_program_is_argument_removed(program, kernel, i)) kept[kept_count++] = all[i];
  launch(fatlink_program_handle(program), kernel, kept, kept_count, ITEMS, GROUP_SIZE);
}

static void saxpy(float a, buffer x, buffer y) {
  fatlink_program *program = load("_ZTS5Saxpy");
  int unused = 0;
  argument arguments[] = {{&a, sizeof a}, {&unused, sizeof unused}, {&x, sizeof x}, {&y, sizeof y}};
  run(program, "_ZTS5Saxpy", arguments, 4);
  fatlink_program_free(program);
}

static void scale(int factor, buffer y) {
  size_t index, size;
  check(fatlink_constants_find(constants, "factor", &index, &error));
  check(fatlink_constants_set(constants, index, &factor, sizeof factor, &error));

  fatlink_program *program = load("_ZTS5Scale");
  const void *bytes = fatlink_program_constants_buffer(program, &size);
  buffer values = bytes ? upload(bytes, size) : NULL;
  argument arguments[] = {{&y, sizeof y}, {&values, sizeof values}};
  run(program, "_ZTS5Scale", arguments, 2);
  if (values) release(values);
  fatlink_program_free(program);
}

int main(int argc, char **argv) {
  check(argc > 1 ? fatlink_selector_open(argv[1], &selector, &error)
                 : fatlink_selector_from_process(&selector, &error));
  check(fatlink_constants_new(selector, &constants, &error));
  pick_device();
  void *context;
  check(fatlink_device_context(device, &context, &error));
  start(fatlink_device_handle(device), context);

  static float x[ITEMS], y[ITEMS];
  for (int i = 0; i < ITEMS; i++) x[i] = i, y[i] = 1;
  buffer device_x = upload(x, sizeof x), device_y = upload(y, sizeof y);
  saxpy(2, device_x, device_y);
  scale(3, device_y); /* The default. */
  scale(7, device_y);
  download(device_y, y, sizeof y);

  int wrong = 0;
  for (int i = 0; i < ITEMS; i++) wrong += y[i] != ((2 * x[i] + 1) * 3 + 0.5f) * 7 + 0.5f;
  printf("%d of %d results are right\n", ITEMS - wrong, ITEMS);

  release(device_x);
  release(device_y);
  stop();
  fatlink_device_free(device);
  fatlink_constants_free(constants);
  fatlink_selector_free(selector);
  return wrong != 0;
}
