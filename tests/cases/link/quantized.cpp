// KERNELS matrix-vector products over quantized weights, each with its own block layout. They
// weigh about as much, as IR and in a GPU's back end, as those of an inference library. FIRST numbers the
// first of them, and EDITED names one that gets different code. As in such a library, a few have
// another sub-group size, and so a second image in the stock link.
#include <cstdint>
#include <sycl/detail/core.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/sub_group.hpp>
#include <utility>

#ifndef FIRST
#define FIRST 0
#endif
#ifndef EDITED
#define EDITED -1
#endif

template <int N> struct Block {
  static constexpr int bits = 2 + N % 5;
  static constexpr int words = 16 + N % 3 * 8;
  float scale, least;
  uint32_t weights[words];
};

// Each round takes four words, written out as such libraries do.
template <int N, int... Part>
float dot(const Block<N> &block, const int8_t *values, std::integer_sequence<int, Part...>) {
  int sum = 0, total = 0;
#pragma unroll
  for (int word = 0; word < Block<N>::words; word += 4) {
    auto weight = [&](int part) -> int {
      return block.weights[word + part / 4] >> (8 * (part % 4) + N % 2) & ((1 << Block<N>::bits) - 1);
    };
    sum += (((weight(Part) - N % 7) * values[4 * word + Part]) + ...);
    total += (values[4 * word + Part] + ...);
  }
  return block.scale * sum + block.least * total * (N + (N == EDITED));
}

template <int N> class Product;

template <int N>
void multiply(sycl::queue &queue, const void *matrix, const int8_t *vector, float *result, int blocks) {
  queue.parallel_for<Product<N>>(sycl::nd_range<1>(1024, 32), [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(N < 196 ? 16 : 32)]] {
    auto row = static_cast<const Block<N> *>(matrix) + item.get_group(0) * blocks;
    float sum = 0;
    for (int block = item.get_local_id(0); block < blocks; block += 32)
      sum += dot(row[block], vector + block * 4 * Block<N>::words, std::make_integer_sequence<int, 16>());
    sum = sycl::reduce_over_group(item.get_sub_group(), sum, sycl::plus<>());
    if (item.get_local_id(0) == 0)
      result[item.get_group(0)] = sum;
  });
}

template <int Offset, int... N> auto table(std::integer_sequence<int, N...>) {
  return std::array{multiply<Offset + N>...};
}

[[gnu::used]] static auto products = table<FIRST>(std::make_integer_sequence<int, KERNELS>());
