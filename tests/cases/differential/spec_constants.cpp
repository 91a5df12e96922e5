// Specialization constants of every shape, at their defaults and then set.
// targets: spir64 spir64_x86_64 nvidia_gpu_sm_86
// link-flags: -fsycl-add-default-spec-consts-image
#include <cstdio>
#include <sycl/sycl.hpp>
using namespace sycl;

struct Padded { // holes after `tag` and `count`, and a tail
  char tag;
  double weight;
  short count;
  int level;
  bool flag;
};
struct Pair {
  float x;
  char y;
};
struct Nested {
  Pair first;
  short steps[3];
  Pair more[2];
  long last;
};
struct alignas(32) Wide {
  int value;
};
struct Derived : Pair {
  constexpr Derived(float x, char y, int z) : Pair{x, y}, z(z) {}
  int z;
};
enum class Mode : unsigned char { slow = 3, fast = 200 };

constexpr specialization_id<bool> yes{true}, no{false};
constexpr specialization_id<signed char> tiny{-5};
constexpr specialization_id<unsigned short> small{65000};
constexpr specialization_id<int> shared{42};
constexpr specialization_id<long> big{-(1L << 40)};
constexpr specialization_id<Mode> mode{Mode::slow};
constexpr specialization_id<half> ratio16{1.5f};
constexpr specialization_id<float> ratio32{-0.25f};
constexpr specialization_id<double> ratio64{1e100};
constexpr specialization_id<float2> two{float2{1.f, 2.f}};
constexpr specialization_id<int3> three{int3{3, 4, 5}};
constexpr specialization_id<marray<short, 3>> shorts{marray<short, 3>{6, 7, 8}};
constexpr specialization_id<std::array<int, 4>> zeros;
constexpr specialization_id<std::array<bool, 3>> flags{std::array<bool, 3>{true, false, true}};
constexpr specialization_id<Padded> padded{Padded{'a', 2.5, -3, 4, true}};
constexpr specialization_id<Nested> nested{Nested{{1.f, 2}, {3, 4, 5}, {{6.f, 7}, {8.f, 9}}, 10}};
constexpr specialization_id<Wide> wide{Wide{77}};
constexpr specialization_id<Derived> derived{1.f, char(2), 3};

template <auto &Id> auto get(kernel_handler &k) { return k.get_specialization_constant<Id>(); }
[[gnu::noinline]] int shared_in_callee(kernel_handler k) { return get<shared>(k) * 2; }

template <class Name, class Out, class Set, class Body>
void show(queue &q, const char *title, int count, Set set, Body body) {
  Out *out = malloc_shared<Out>(count, q);
  for (bool changed : {false, true}) {
    q.submit([&](handler &h) {
       if (changed) set(h);
       h.single_task<Name>([=](kernel_handler k) { body(k, out); });
     }).wait();
    std::printf("%s %s:", title, changed ? "set" : "default");
    for (int i = 0; i < count; ++i) std::printf(" %g", double(out[i]));
    std::printf("\n");
  }
}

int main() {
  queue q;
  show<class Integers, long>(q, "integers", 8,
    [](handler &h) {
      h.set_specialization_constant<yes>(false);
      h.set_specialization_constant<no>(true);
      h.set_specialization_constant<tiny>(-100);
      h.set_specialization_constant<big>(123456);
      h.set_specialization_constant<shared>(7);
      h.set_specialization_constant<mode>(Mode::fast);
    },
    [](kernel_handler k, long *o) {
      *o++ = get<yes>(k), *o++ = get<big>(k), *o++ = get<no>(k), *o++ = get<small>(k);
      *o++ = get<tiny>(k), *o++ = get<shared>(k), *o++ = long(get<mode>(k));
      *o++ = shared_in_callee(k);
    });
  show<class Reals, double>(q, "reals", 4,
    [](handler &h) {
      h.set_specialization_constant<ratio16>(half(-8.f));
      h.set_specialization_constant<ratio64>(0.125);
    },
    [](kernel_handler k, double *o) {
      *o++ = get<ratio16>(k), *o++ = get<ratio64>(k), *o++ = get<ratio32>(k);
      *o++ = shared_in_callee(k);
    });
  show<class Sequences, float>(q, "sequences", 15,
    [](handler &h) {
      h.set_specialization_constant<two>(float2{-1.f, -2.f});
      h.set_specialization_constant<three>(int3{-3, -4, -5});
      h.set_specialization_constant<zeros>({1, 2, 3, 4});
      h.set_specialization_constant<flags>({false, true, true});
    },
    [](kernel_handler k, float *o) {
      for (short s : get<shorts>(k)) *o++ = s;
      for (int i = 0; i < 2; ++i) *o++ = get<two>(k)[i];
      for (bool f : get<flags>(k)) *o++ = f;
      for (int i = 0; i < 3; ++i) *o++ = get<three>(k)[i];
      for (int z : get<zeros>(k)) *o++ = z;
    });
  show<class Padding, double>(q, "padding", 8,
    [](handler &h) {
      h.set_specialization_constant<padded>({'z', -1.5, 300, 70000, false});
      h.set_specialization_constant<wide>({-77});
    },
    [](kernel_handler k, double *o) {
      *o++ = get<yes>(k);
      Padded p = get<padded>(k);
      *o++ = p.tag, *o++ = p.weight, *o++ = p.count, *o++ = p.level, *o++ = p.flag;
      *o++ = get<tiny>(k), *o++ = get<wide>(k).value;
    });
  show<class Nesting, float>(q, "nesting", 13,
    [](handler &h) {
      h.set_specialization_constant<nested>({{11.f, 12}, {13, 14, 15}, {{16.f, 17}, {18.f, 19}}, 20});
      h.set_specialization_constant<derived>({21.f, 22, 23});
    },
    [](kernel_handler k, float *o) {
      Nested n = get<nested>(k);
      *o++ = n.first.x, *o++ = n.first.y;
      for (short s : n.steps) *o++ = s;
      for (Pair p : n.more) *o++ = p.x, *o++ = p.y;
      *o++ = n.last;
      Derived d = get<derived>(k);
      *o++ = d.x, *o++ = d.y, *o++ = d.z;
    });
  show<class NoConstants, int>(q, "none", 1, [](handler &) {}, [](kernel_handler, int *o) { *o = 1; });
}
