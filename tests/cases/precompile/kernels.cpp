// Kernels whose machine code depends on the compiler's options, and one that needs fp64.
#include "../link/launch.hpp"

struct Divide;
struct Sum;
struct Wide;

void launch_all(float *numbers, double *wide, int count) {
  launch<Divide>([=] { numbers[0] = numbers[1] / numbers[2]; });
  launch<Sum>([=] {
    for (int at = 1; at < count; at++) numbers[0] += numbers[at] * numbers[at - 1];
  });
  launch<Wide>([=] { wide[0] = wide[1] * wide[2]; });
}
