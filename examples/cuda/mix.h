/* What kernel N of shards.cpp computes, and what shards.c expects of it. */
enum { KERNELS = 100, ROUNDS = 64 };

static inline unsigned mix(unsigned x, unsigned n) {
#pragma unroll
  for (unsigned round = 0; round < ROUNDS; round++) x = (x ^ x >> (3 + (n + round) % 11)) * (2 * n + 3) + round;
  return x;
}
