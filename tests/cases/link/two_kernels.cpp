#include "launch.hpp"

class First;
class Second;

void run(int *p) {
  launch<First>([=] { *p = 1; });
  launch<Second>([=] { *p = 2; });
}
