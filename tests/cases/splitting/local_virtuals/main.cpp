// Two files whose virtual functions have the same local name.
#define LEGS 4
#include "../animal.hpp"
#include <cstdio>

int legs_of_bird(sycl::queue &q);

int main() {
  sycl::queue q;
  int own = legs_of_pet(q);
  std::printf("%d %d\n", own, legs_of_bird(q));
}
