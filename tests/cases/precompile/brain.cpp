// A kernel that converts to bfloat16, with a function that the runtime links to it.
#include "../link/launch.hpp"

extern "C" __attribute__((sycl_device)) unsigned short __devicelib_ConvertFToBF16INTEL(const float &);

struct Round;

void launch_round(const float *from, unsigned short *to) {
  launch<Round>([=] {
#ifdef __SYCL_DEVICE_ONLY__
    *to = __devicelib_ConvertFToBF16INTEL(*from);
#endif
  });
}
