// Launches SYCL kernels of any size.
//
//   fatlink::parallel_for<Name>(queue, range or nd_range, [events,] [properties or reductions,] kernel)
//   fatlink::single_task<Name>(queue, [events,] [properties,] kernel)
//
// Both take what the queue's own functions take, and return the kernel's event. A kernel that fits
// among a device's arguments goes to those functions as it is. A larger one is copied to device
// memory and called through a pointer. The host does not wait, and a host task on the same queue
// frees the copy once the kernel has ended.
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
#ifndef FATLINK_LAUNCH_HPP
#define FATLINK_LAUNCH_HPP

#include <cstddef>
#include <cstring>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <sycl/sycl.hpp>

// The bytes of arguments that every target takes. Intel GPUs set the default. It must be the same
// in all source files that launch one kernel.
#ifndef FATLINK_MAX_ARGUMENT_BYTES
#define FATLINK_MAX_ARGUMENT_BYTES 2048
#endif

namespace fatlink {
namespace detail {

using Unnamed = sycl::detail::auto_name;
using Events = std::vector<sycl::event>;
using PropertiesTag = sycl::ext::oneapi::experimental::properties_tag;

// Stands in for the range of a single task.
struct Single {};

// The properties that a kernel states with get(properties_tag), for the kernel that replaces it.
template <class Kernel, class = void> struct Properties {
  explicit Properties(const Kernel &) {}
};

template <class Kernel>
struct Properties<Kernel, std::void_t<decltype(std::declval<const Kernel &>().get(PropertiesTag{}))>> {
  explicit Properties(const Kernel &kernel) : properties(kernel.get(PropertiesTag{})) {}
  auto get(PropertiesTag) const { return properties; }

  std::decay_t<decltype(std::declval<const Kernel &>().get(PropertiesTag{}))> properties;
};

// Only named in code that never runs.
template <class Type> Type &unreached() { __builtin_unreachable(); }

struct Attributes {};

template <class Kernel, class... Arguments> struct Indirect : Properties<Kernel> {
  // DPC++ gives a kernel the attributes, such as reqd_sub_group_size, of the functions that its
  // entry point calls directly. A default argument counts as part of the caller, so the call in
  // this one, which is never made, hands on the attributes of the user's kernel.
  void operator()(Arguments... arguments,
                  Attributes = false ? (unreached<const Kernel>()(unreached<Arguments>()...), Attributes{})
                                     : Attributes{}) const {
    (*kernel)(arguments...);
  }

  const Kernel *kernel;
};

// The runtime calls a kernel with reductions from one of its own, and chooses the reducers' types.
template <class Kernel, class Item> struct IndirectReduction : Properties<Kernel> {
  template <class... Reducers> void operator()(Item item, Reducers &...reducers) const {
    (*kernel)(item, reducers...);
  }

  const Kernel *kernel;
};

template <class Kernel, class... Item>
using IndirectTo = std::conditional_t<std::is_invocable_v<const Kernel &, Item &...>, Indirect<Kernel, Item...>,
                                      Indirect<Kernel, Item..., sycl::kernel_handler>>;

template <class Kernel, class Item, bool reduces>
using IndirectOver = std::conditional_t<reduces, IndirectReduction<Kernel, Item>, IndirectTo<Kernel, Item>>;

template <class Kernel, bool reduces> IndirectTo<Kernel> indirect_for(Single);
template <class Kernel, bool reduces, int n> IndirectOver<Kernel, sycl::item<n>, reduces> indirect_for(sycl::range<n>);
template <class Kernel, bool reduces, int n>
IndirectOver<Kernel, sycl::nd_item<n>, reduces> indirect_for(sycl::nd_range<n>);

template <class Name, class Range, class... Arguments>
sycl::event submit(sycl::queue &queue, Range range, Arguments &&...arguments) {
  if constexpr (std::is_same_v<Range, Single>)
    return queue.single_task<Name>(std::forward<Arguments>(arguments)...);
  else
    return queue.parallel_for<Name>(range, std::forward<Arguments>(arguments)...);
}

template <class Kernel> struct Copies {
  explicit Copies(const sycl::queue &queue)
      : context(queue.get_context()), on_host(sycl::malloc_host<Kernel>(1, queue)),
        on_device(sycl::malloc_device<Kernel>(1, queue)) {}
  Copies(const Copies &) = delete;
  ~Copies() {
    sycl::free(on_host, context);
    sycl::free(on_device, context);
  }

  sycl::context context;
  Kernel *on_host, *on_device;
};

template <class Name, class Range, class Kernel, class... Options>
sycl::event submit_copy(sycl::queue &queue, Range range, Events events, const Kernel &kernel, Options &...options) {
  static_assert(sycl::is_device_copyable_v<Kernel>,
                "fatlink/launch.hpp: this kernel is too big to be passed as arguments, and holds something that "
                "cannot be copied to device memory, such as an accessor or a stream. Use USM pointers in its place.");
  constexpr bool reduces = !(sycl::ext::oneapi::experimental::is_property_list_v<std::remove_cv_t<Options>> && ...);
  using Replacement = decltype(indirect_for<Kernel, reduces>(range));

  auto copies = std::make_shared<Copies<Kernel>>(queue);
  if (!copies->on_host || !copies->on_device)
    throw sycl::exception(sycl::errc::memory_allocation, "fatlink/launch.hpp: no memory for a copy of the kernel");
  std::memcpy(static_cast<void *>(copies->on_host), static_cast<const void *>(std::addressof(kernel)), sizeof(Kernel));
  // The task only holds the copies, so a graph that records it keeps them for all of its runs.
  auto free_after = [&](const sycl::event &last) {
    queue.submit([&](sycl::handler &handler) {
      handler.depends_on(last);
      handler.host_task([copies = std::move(copies)] {});
    });
  };

  Replacement replacement{Properties<Kernel>(kernel), copies->on_device};
  sycl::event last = queue.memcpy(copies->on_device, copies->on_host, sizeof(Kernel));
  try {
    events.push_back(last);
    last = submit<Name>(queue, range, std::as_const(events), options..., replacement);
  } catch (...) {
    free_after(last);
    throw;
  }
  free_after(last);
  return last;
}

inline Events listed() { return {}; }
inline Events listed(const sycl::event &event) { return {event}; }
inline Events listed(const Events &events) { return events; }

// The kernel is the last of `rest`. `after` is nothing, an event or a list of them.
template <class Name, class Range, class... Rest, std::size_t... options, class... After>
sycl::event launch(sycl::queue &queue, Range range, std::tuple<Rest &...> rest, std::index_sequence<options...>,
                   const After &...after) {
  const auto &kernel = std::get<sizeof...(options)>(rest);
  // The runtime may add the range, and a pointer to the specialization constants.
  if constexpr (sizeof kernel + sizeof(sycl::range<3>) + sizeof(void *) <= FATLINK_MAX_ARGUMENT_BYTES)
    return submit<Name>(queue, range, after..., std::get<options>(rest)..., kernel);
  else
    return submit_copy<Name>(queue, range, listed(after...), kernel, std::get<options>(rest)...);
}

template <class Type>
constexpr bool is_event = std::is_same_v<std::decay_t<Type>, sycl::event> || std::is_same_v<std::decay_t<Type>, Events>;

template <class Name, class Range, class First, class... Rest>
sycl::event launch_any(sycl::queue &queue, Range range, First &first, Rest &...rest) {
  if constexpr (is_event<First>)
    return launch<Name>(queue, range, std::tie(rest...), std::make_index_sequence<sizeof...(Rest) - 1>{}, first);
  else
    return launch<Name>(queue, range, std::tie(first, rest...), std::index_sequence_for<Rest...>{});
}

} // namespace detail

// Each function has a second form for events that are listed in braces. As with the queue's own, a
// number or a list in braces converts to a range.
#define FATLINK_PARALLEL_FOR(Range, ...)                                                                               \
  template <class Name = detail::Unnamed, __VA_ARGS__ Rest>                                                            \
  sycl::event parallel_for(sycl::queue &queue, Range range, Rest &&...rest) {                                          \
    return detail::launch_any<Name>(queue, range, rest...);                                                            \
  }                                                                                                                    \
  template <class Name = detail::Unnamed, __VA_ARGS__ Rest>                                                            \
  sycl::event parallel_for(sycl::queue &queue, Range range, const detail::Events &events, Rest &&...rest) {            \
    return detail::launch_any<Name>(queue, range, events, rest...);                                                    \
  }

FATLINK_PARALLEL_FOR(sycl::range<1>, class...)
FATLINK_PARALLEL_FOR(sycl::range<2>, class...)
FATLINK_PARALLEL_FOR(sycl::range<3>, class...)
FATLINK_PARALLEL_FOR(sycl::nd_range<n>, int n, class...)
#undef FATLINK_PARALLEL_FOR

template <class Name = detail::Unnamed, class... Rest> sycl::event single_task(sycl::queue &queue, Rest &&...rest) {
  return detail::launch_any<Name>(queue, detail::Single{}, rest...);
}

template <class Name = detail::Unnamed, class... Rest>
sycl::event single_task(sycl::queue &queue, const detail::Events &events, Rest &&...rest) {
  return detail::launch_any<Name>(queue, detail::Single{}, events, rest...);
}

} // namespace fatlink

#endif
