//! `fatlink/launch.hpp`, for kernels with more arguments than a GPU takes.

use fatlink_tests::gpu_driver::Gpu;
use fatlink_tests::{Dpcpp, Run, Scratch, case, repository};

use crate::{CREATED, assert_says, results};

#[test]
fn kernels_of_eight_kilobytes_run_on_the_cpu_and_are_native_on_a_gpu() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=intel_gpu_bmg_g21,spir64");
    let object =
        Dpcpp::default().compile(&case("launch.cpp"), &format!("-c -fPIC -DBYTES=8192 {targets}"));
    for output in ["-o program", "-shared -o k.so"] {
        scratch.link("--strict").arg(targets).arg(&object).words(output).succeeds();
    }
    let printed = scratch.program("program").succeeds().stdout;
    assert_eq!(printed.matches(": ok\n").count(), 10, "{printed}");

    let kernels =
        results(&mut Gpu::new("bmg-g21").without_compiler().create_kernels(&scratch, &["k.so"]));
    assert!(kernels.values().all(|result| result == CREATED), "{kernels:?}");
    for name in ["Small", "Largest", "Task", "WithProperties", "Attributed"] {
        assert!(kernels.contains_key(name), "{name}: {kernels:?}");
    }
}

#[test]
fn a_big_kernel_with_an_accessor_is_refused_with_the_reason() {
    let scratch = Scratch::default();
    let source = "#include <fatlink/launch.hpp>
        void run(sycl::queue &queue, sycl::accessor<int> out, std::array<int, 1000> table) {
          fatlink::single_task(queue, [=] { out[0] = table[out[0]]; });
        }";
    let mut compile = scratch.command("icpx");
    compile.words("-fsyntax-only -w -I").arg(repository().join("include"));
    compile.arg("-I").arg(Dpcpp::default().root().join("include"));
    let said = compile.arg(scratch.write("k.cpp", source)).exits(1).stderr;
    assert_says(&said, &["cannot be copied to device memory, such as an accessor"]);
}
