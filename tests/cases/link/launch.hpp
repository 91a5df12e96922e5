// The least that makes DPC++ emit a kernel and mark what it needs. SYCL's headers take seconds.
#ifdef __SYCL_DEVICE_ONLY__
namespace sycl {
inline namespace _V1 {
enum class [[__sycl_detail__::sycl_type(aspect)]] aspect { cpu = 1, fp16 = 5, fp64 = 6 };
}
} // namespace sycl
#endif

template <class Name, class Body> [[clang::sycl_kernel]] void launch(const Body &body) { body(); }
