/* Prints the milliseconds that choosing and loading all images of a file take, once the first
 * CUDA device has its context. */
#include <fatlink.h>
#include <stdio.h>
#include <time.h>

enum { ROOM = 256 };

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  fatlink_error *error = NULL;
  fatlink_selector *selector;
  fatlink_device *devices[ROOM];
  fatlink_image *images[ROOM];
  size_t count, gpu = 0;
  void *context;
  if (argc != 2) return 2;
  if (fatlink_device_probe(devices, ROOM, &count, &error)) goto failed;
  while (gpu + 1 < count && fatlink_device_backend(devices[gpu]) != FATLINK_BACKEND_CUDA) gpu++;
  if (fatlink_device_context(devices[gpu], &context, &error)) goto failed;

  double start = milliseconds();
  if (fatlink_selector_open(argv[1], &selector, &error)) goto failed;
  count = fatlink_selector_images(selector, NULL, images, ROOM);
  for (size_t i = 0; i < count && i < ROOM; i++) {
    char kernel[1024];
    fatlink_program *program;
    fatlink_image_kernel(images[i], 0, kernel, sizeof kernel);
    if (fatlink_load(selector, kernel, devices[gpu], NULL, &program, &error)) goto failed;
  }
  printf("%.2f\n", milliseconds() - start);
  return 0;

failed:
  fprintf(stderr, "error: %s\n", fatlink_error_message(error));
  return 1;
}
