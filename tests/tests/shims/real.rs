//! Links through the shims with the real compiler and back ends.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use fatlink_tests::{Dpcpp, Run, Scratch, case};

const CPU: &str = "-fsycl-targets=spir64_x86_64";

fn misses(scratch: &Scratch) -> u64 {
    let statistics = scratch.fatlink().words("cache --json").succeeds().json();
    statistics["back_ends"]["misses"].as_u64().unwrap()
}

fn link_four_kernels(mut icpx: Command, output: &str) -> Command {
    let object =
        Dpcpp::default().compile(&case("many_kernels.cpp"), &format!("-c -DKERNELS=4 {CPU}"));
    icpx.arg(object).args([CPU, "-fsycl-device-code-split=per_kernel", "-o", output]);
    icpx
}

#[test]
fn links_that_race_and_one_that_is_killed_leave_a_cache_that_is_right_and_whole() {
    let scratch = Scratch::default();
    link_four_kernels(scratch.icpx(), "stock").succeeds();
    let expected = scratch.program("stock").succeeds().stdout;
    let link = |output: &str| {
        let mut icpx = link_four_kernels(scratch.icpx_with_fatlink(), output);
        icpx.env("TMPDIR", scratch.root()).stdout(Stdio::null());
        icpx
    };

    let mut doomed = link("killed").process_group(0).spawn().unwrap();
    // By the sixth miss, the four translations and one image are in the cache.
    while misses(&scratch) < 6 && doomed.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let racing = ["a", "b", "c", "d"].map(|output| (output, link(output).spawn().unwrap()));
    // SAFETY: kill touches no memory, and the group is that of our own child.
    unsafe { libc::kill(-(doomed.id() as i32), libc::SIGKILL) };
    doomed.wait().unwrap();
    for (output, mut icpx) in racing {
        assert!(icpx.wait().unwrap().success());
        assert_eq!(scratch.program(output).succeeds().stdout, expected);
    }

    let before = misses(&scratch);
    link("again").succeeds();
    assert_eq!(misses(&scratch), before);
    assert_eq!(scratch.program("again").succeeds().stdout, expected);
}

/// Links for `-device DEVICES`, and returns fatlink's notes and what `ocloc` printed.
fn link_for(mut icpx: Command, source: &str, flags: &str, devices: &str) -> (String, String) {
    let object =
        Dpcpp::default().compile(&case(source), &format!("-c -fsycl-targets=spir64_gen {flags}"));
    icpx.arg(object).words("-fsycl-targets=spir64_gen -fsycl-device-code-split=per_kernel");
    let ran = icpx.arg("-Xs").arg(format!("-device {devices}")).succeeds();
    let notes = ran.stderr.lines().filter(|line| line.contains("left out"));
    (notes.collect::<Vec<_>>().join("\n"), ran.stdout)
}

#[test]
fn a_device_list_is_narrowed_for_each_image() {
    let scratch = Scratch::default();
    let link = |devices| link_for(scratch.icpx_with_fatlink(), "mixed_fp64.cpp", "", devices);
    let (notes, built) = link("pvc,dg1");
    assert_eq!(notes, "fatlink: note: kernel Third left out for dg1: the image needs aspect fp64");
    assert_eq!(built.matches("Build succeeded for : dg1").count(), 1, "{built}");
    assert_eq!(built.matches("Build succeeded").count(), 3, "{built}");

    let before = misses(&scratch);
    assert_eq!(link("pvc,dg1"), (notes, built));
    assert_eq!(misses(&scratch), before);

    assert!(link("pvc,gen12lp").0.contains("Third left out for gen12lp"));
}

#[test]
fn an_image_that_no_listed_device_can_run_is_left_empty() {
    let scratch = Scratch::default();
    let (notes, _) =
        link_for(scratch.icpx_with_fatlink(), "big_arguments.cpp", "-DBYTES=5000", "tgllp,dg1");
    let expected = "kernel Wide left out for tgllp, dg1: the image needs 5008 bytes of kernel \
                    arguments (the limit is 2048); no listed device is left";
    assert!(notes.contains(expected), "{notes}");
}

#[test]
fn sub_group_sizes_narrow_the_list_by_the_configuration_that_the_folder_was_made_with() {
    let scratch = Scratch::default();
    scratch.write("k.cl", "__attribute__((intel_reqd_sub_group_size(8))) kernel void eight(global int *p) { *p = 1; }");
    scratch.write("narrow.yaml", "intel_gpu_skl: {sub-group-sizes: [16]}");
    scratch.stock("clang").words("-cc1 -triple spir64 -emit-llvm-bc k.cl").succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    scratch.fatlink().words("shims --dir shims --device-config narrow.yaml").succeeds();
    let mut ocloc = scratch.program("shims/ocloc");
    ocloc.words("-output k.out -file k.spv -output_no_suffix -spirv_input -device pvc,skl,dg1");
    let ran = ocloc.words("-device_options pvc -ze-opt-large-register-file").succeeds();
    assert!(
        ran.stderr.contains("eight left out for pvc, skl: the image needs sub-group size 8"),
        "{ran:?}"
    );
    assert!(scratch.read("k.out").starts_with(b"\x7fELF"));
}

#[test]
fn a_variable_that_changes_the_cpus_code_changes_what_the_shim_gives() {
    let scratch = Scratch::default();
    scratch.write("k.cl", "kernel void k(global int *p) { for (int i = 0; i < 4; i++) *p += i; }");
    scratch.stock("clang").words("-cc1 -triple spir64 -O1 -emit-llvm-bc k.cl").succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o kernels.spv").succeeds();
    scratch.fatlink().words("shims --dir shims").succeeds();
    let compile = |mut tool: Command, options| {
        tool.env("OPENCL_PROGRAM_COMPILE_OPTIONS", options);
        tool.words("-o=kernels.out --device=cpu kernels.spv").succeeds();
        scratch.read("kernels.out")
    };
    let shim = || scratch.program("shims/opencl-aot");
    let [plain, unoptimized] = ["", "-cl-opt-disable"].map(|options| compile(shim(), options));
    assert!(plain != unoptimized);
    assert!(unoptimized == compile(scratch.command("opencl-aot"), "-cl-opt-disable"));
}
