/* What main.c needs of a driver. opencl.c and ../cuda/cuda.c each provide it. */
#include <fatlink.h>

/* A cl_mem or a CUdeviceptr. */
typedef void *buffer;

typedef struct {
  const void *value;
  size_t size;
} argument;

extern const fatlink_backend backend;

void start(void *device, void *context);
buffer upload(const void *bytes, size_t size);
void launch(void *program, const char *kernel, const argument *arguments, size_t count, size_t items,
            size_t group_size);
void download(buffer from, void *bytes, size_t size);
void release(buffer memory);
void stop(void);
