//! Which targets share a device pass. Each object is held against the stock compile's.

use fatlink_tests::post_link::Program;
use fatlink_tests::{Dpcpp, Run, Scratch, cuda_flag};

use crate::*;

const INTEL: &str = "-fsycl-targets=intel_gpu_pvc,intel_gpu_dg1,spir64_x86_64,spir64";
const GPU_AND_JIT: &str = "-fsycl-targets=intel_gpu_pvc,spir64";
const BODY: &str = "for (int i = 0; i < n; ++i) p[i] = p[i] * 3 + (int)(1.5f / n);";

#[test]
fn one_pass_serves_intels_targets_with_every_compiler() {
    for (dpcpp, driver) in compilers() {
        let scratch = Scratch::with(dpcpp);
        let source = case("link/constructs.cpp");
        for flags in ["", "-O0 -fPIC -std=c++20 -ffp-model=precise"] {
            assert_passes(&scratch, &format!("{INTEL} {driver} {flags} {}", source.display()), 1);
        }
    }
}

/// The stock host object names the driver's random folder, so only the bitcode can be equal.
#[test]
fn debug_info_records_each_targets_own_command_line() {
    for release in RELEASES {
        let scratch = Scratch::with(Dpcpp(release));
        write_source(&scratch, "", BODY);
        let bitcode = both(&scratch, &format!("{INTEL} -g -O2 a.cpp")).map(|outputs| {
            let bytes = outputs.object.unwrap();
            let file = object::File::parse(&*bytes).unwrap();
            let sections =
                file.sections().filter(|section| section.name().unwrap().contains("__sycl-"));
            Vec::from_iter(sections.map(|section| section.data().unwrap().to_vec()))
        });
        assert!(bitcode[0].len() == 4 && bitcode[0] == bitcode[1], "{release}");
        assert_eq!(passes(&scratch, "device pass"), 1, "{release}");
    }
}

#[test]
fn a_target_macro_gets_separate_passes_wherever_it_hides() {
    let scratch = Scratch::default();
    let choice = "#ifdef __SYCL_TARGET_INTEL_GPU_PVC__\n#define N 2\n#else\n#define N 3\n#endif";
    scratch.write("system/hidden.h", choice);
    let pasted = "#define T(a) __SYCL_TARGET_##a\n#if T(INTEL_GPU_DG1__)\nenum { N = 1 };\n#else\nenum { N = 2 };\n#endif";
    for before in [choice, "#include <hidden.h>", pasted] {
        write_source(&scratch, before, "*p = N;");
        assert_passes(&scratch, &format!("{TWO_GPUS} -isystem system a.cpp"), 2);
    }
    // The two targets that take the same branch still share.
    write_source(&scratch, choice, "*p = N;");
    assert_passes(&scratch, "-fsycl-targets=intel_gpu_pvc,intel_gpu_dg1,spir64 a.cpp", 2);
}

#[test]
fn code_from_a_header_is_shared_only_where_the_bitcode_does_not_number_its_place() {
    for release in RELEASES {
        let scratch = Scratch::with(Dpcpp(release));
        write_source(&scratch, "", BODY);
        scratch.write("kernel.h", scratch.read("a.cpp"));
        scratch.write("a.cpp", "#include \"kernel.h\"");
        assert_passes(&scratch, &format!("{TWO_GPUS} a.cpp"), 1);
        let count = if release < "2025.3" { 2 } else { 1 };
        assert_passes(&scratch, &format!("{GPU_AND_JIT} a.cpp"), count);

        scratch.write("pause.h", "inline void pause() { asm volatile(\"\"); }");
        write_source(&scratch, "#include \"pause.h\"", "pause();");
        assert_passes(&scratch, &format!("{GPU_AND_JIT} a.cpp"), 2);
    }
}

#[test]
fn a_flag_that_was_not_tried_and_another_vendor_get_their_own_passes() {
    let scratch = Scratch::default();
    write_source(&scratch, "", BODY);
    assert_passes(&scratch, &format!("{GPU_AND_JIT} -fshort-enums a.cpp"), 2);
    assert_passes(&scratch, &format!("{TWO_GPUS} -fshort-enums a.cpp"), 1);
    let own_flag = "-Xsycl-target-frontend=spir64 -DONLY_JIT";
    assert_passes(&scratch, &format!("{GPU_AND_JIT} {own_flag} a.cpp"), 2);
    assert_passes(&scratch, &format!("{GPU_AND_JIT},nvidia_gpu_sm_80 {} a.cpp", cuda_flag()), 2);
}

#[test]
fn a_kernel_handler_gets_a_pass_for_each_triple_with_every_release() {
    let source = "namespace sycl { inline namespace _V1 { class
        #ifdef __SYCL_DEVICE_ONLY__
        [[__sycl_detail__::sycl_type(kernel_handler)]]
        #endif
        kernel_handler {
        public:
          char *buffer = nullptr;
          void __init_specialization_constants_buffer(char *given = nullptr) { buffer = given; }
        }; }}
        using sycl::kernel_handler;
        template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f, kernel_handler h) { f(h); }
        void run(int *p) { launch<class K>([=](kernel_handler h) { *p = h.buffer ? *h.buffer : 3; }, {}); }";
    for release in RELEASES {
        let scratch = Scratch::with(Dpcpp(release));
        scratch.write("a.cpp", source);
        assert_passes(&scratch, "-fsycl-targets=spir64,intel_gpu_pvc,intel_gpu_dg1 a.cpp", 2);
    }
}

/// No kernel takes the handler here, so the pass for `spir64` shows no sign of it.
#[test]
fn private_alloca_stays_an_error_for_a_gpu_that_follows_spir64() {
    let scratch = Scratch::default();
    let source = "#include <sycl/ext/oneapi/experimental/alloca.hpp>
        #include <sycl/detail/core.hpp>
        #include <sycl/specialization_id.hpp>
        constexpr sycl::specialization_id<int> count{5};
        static_assert(sizeof(sycl::raw_private_ptr<int>) > 0);
        SYCL_EXTERNAL int first(sycl::kernel_handler &h) {
          return *sycl::ext::oneapi::experimental::private_alloca<int, count, sycl::access::decorated::no>(h);
        }";
    scratch.write("a.cpp", source);
    let ran = ours(&scratch, "-fsycl-targets=spir64,intel_gpu_pvc a.cpp").exits(1);
    assert!(ran.stderr.contains("cannot be AOT compiled"), "{ran:?}");
    assert_eq!(passes(&scratch, "device pass"), 2);
}

/// The source only parses SYCL's small header, but asks in the way that users do.
#[test]
fn if_architecture_is_gets_separate_passes_also_from_a_header() {
    let scratch = Scratch::default();
    let header = "#include <sycl/ext/oneapi/experimental/device_architecture.hpp>\n";
    let width = "namespace x = sycl::ext::oneapi::experimental;
        inline int width() {
          int n = 8;
          x::if_architecture_is<x::architecture::intel_gpu_pvc>([&] { n = 16; });
          return n;
        }";
    let launch =
        "template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f) { f(); }
        void run(int *p) { launch<class K>([=] { *p = width(); }); }";
    scratch.write("system/width.h", format!("{header}{width}"));
    let plain = format!("{header}int constexpr width() {{ return 8; }}");
    for (before, count) in
        [(plain, 1), (format!("{header}{width}"), 2), ("#include <width.h>".into(), 2)]
    {
        scratch.write("a.cpp", format!("{before}\n{launch}\n"));
        assert_passes(&scratch, &format!("{TWO_GPUS} -isystem system a.cpp"), count);
    }
}

/// `FATLINK_TEST_RELEASES=2025.3.2,2025.2.0` takes every differential program, with each of those
/// releases and both drivers. That takes ten minutes for each.
#[test]
fn programs_with_sycls_headers_compile_to_the_stock_object() {
    let releases = std::env::var("FATLINK_TEST_RELEASES").unwrap_or_default();
    let mut ways = Vec::from_iter(compilers().filter(|(dpcpp, _)| releases.contains(dpcpp.0)));
    let mut programs = Program::all_in("differential");
    if ways.is_empty() {
        ways.push((Dpcpp::default(), ""));
        programs.retain(|program| program.name == "globals");
    }
    for ((dpcpp, driver), program) in
        ways.iter().flat_map(|way| programs.iter().map(move |program| (way, program)))
    {
        let scratch = Scratch::with(*dpcpp);
        for source in &program.sources {
            let flags = format!("{INTEL} {PREFIX} {driver} {}", program.flags);
            // An old release lacks what some programs use, and then must fail in the same way.
            if ours(&scratch, &flags).arg(source).ran().status != Some(0) {
                assert_as_stock(&scratch, &format!("{flags} {}", source.display()));
                continue;
            }
            let stock = std::fs::read(dpcpp.compile(source, &format!("-c {flags}"))).unwrap();
            assert!(
                essence(&scratch.read("a.o")) == essence(&stock),
                "{dpcpp:?} {driver} {}",
                source.display()
            );
            // The code behind a kernel_handler depends on the triple, so only the two GPUs share.
            let has_handler = std::fs::read_to_string(source).unwrap().contains("kernel_handler");
            let count = passes(&scratch, "device pass");
            assert_eq!(count, if has_handler { 3 } else { 1 }, "{dpcpp:?} {}", source.display());
        }
    }
}
