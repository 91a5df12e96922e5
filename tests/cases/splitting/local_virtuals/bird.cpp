#define LEGS 2
#include "../animal.hpp"

int legs_of_bird(sycl::queue &q) { return legs_of_pet(q); }
