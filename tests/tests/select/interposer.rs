//! The interposer in front of the real SYCL runtime.

use std::path::PathBuf;
use std::process::Command;

use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::made_up::{self, KERNEL, MadeUp, cpu, intel, spirv};
use crate::support::*;

const BOTH: &str = "-fsycl-targets=spir64_x86_64,spir64";
const CURED: &str = "Halve -> 4\nThird -> 3\n";

pub fn interposer() -> PathBuf {
    prefix().join("lib/libfatlink_interposer.so")
}

fn on_avx2(scratch: &Scratch, program: impl Into<PathBuf>) -> Command {
    let mut command = scratch.command(scratch.path(program.into()));
    command.envs(WITHOUT_AVX512);
    command
}

#[test]
fn preloading_cures_an_avx512_program_on_a_cpu_without_it() {
    let scratch = Scratch::default();
    let program = stock_link(&case("mixed_fp64.cpp"), BOTH, AVX512);
    let stock = on_avx2(&scratch, &program).succeeds().stdout;
    assert!(stock.contains("Halve is_compatible=1") && stock.contains("INVALID_BINARY"), "{stock}");

    let cured = on_avx2(&scratch, &program).env("LD_PRELOAD", interposer()).succeeds();
    assert!(cured.stdout.ends_with(CURED) && cured.stderr.is_empty(), "{cured:?}");

    // The library of the API must only pass the images on.
    let plain = on_avx2(&scratch, &program)
        .env("LD_PRELOAD", prefix().join("lib/libfatlink.so"))
        .succeeds();
    assert_eq!(plain.stdout, stock);

    let mut forbidden = on_avx2(&scratch, &program);
    let forbidden =
        forbidden.env("LD_PRELOAD", interposer()).env("FATLINK_FALLBACK", "forbid").succeeds();
    assert!(forbidden.stdout.contains("Halve is_compatible=0"), "{forbidden:?}");
    assert!(forbidden.stderr.contains("the fallback is forbidden"), "{forbidden:?}");
}

#[test]
fn a_program_that_finds_its_runtime_by_run_path_keeps_that_runtimes_opencl_loader() {
    let (scratch, libraries) = (Scratch::default(), Dpcpp::default().root().join("lib"));
    let flags = format!("{AVX512} -Wl,--enable-new-dtags,-rpath,{}", libraries.display());
    let mut program = on_avx2(&scratch, stock_link(&case("mixed_fp64.cpp"), BOTH, &flags));
    // Only the runtime's loader heeds this variable.
    program.env("OCL_ICD_FILENAMES", libraries.join("intel-ocl-cpu/libintelocl.so"));
    program.env_remove("LD_LIBRARY_PATH").env_remove("OCL_ICD_VENDORS");
    let ran = program.env("LD_PRELOAD", interposer()).succeeds();
    assert!(ran.stdout.ends_with(CURED), "{ran:?}");
}

#[test]
fn linking_cures_code_for_a_cpu_that_is_newer_than_this_one() {
    let scratch = Scratch::default();
    let object = Dpcpp::default().compile(&case("mixed_fp64.cpp"), &format!("-c -fPIC {BOTH}"));
    scratch.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.16)
project(cured C)
find_package(fatlink REQUIRED)
add_executable(cured {})
set_target_properties(cured PROPERTIES LINKER_LANGUAGE C)
target_link_options(cured PRIVATE -fsycl {BOTH} \"SHELL:-Xsycl-target-backend=spir64_x86_64 -march=gnr\" LINKER:--as-needed)
target_link_libraries(cured fatlink::interposer stdc++)
", object.display()));
    let mut configure = scratch.command("cmake");
    configure.words("-DCMAKE_C_COMPILER=icx .").env("CMAKE_PREFIX_PATH", prefix()).succeeds();
    scratch.command("cmake").words("--build .").succeeds();

    // On the newest CPUs the code is native after all.
    let is_jit = scratch.fatlink().words("select cured").succeeds().stdout.contains("jit:");
    let ran = scratch.program("cured").env("FATLINK_FALLBACK", "warn").succeeds();
    assert!(ran.stdout.ends_with(CURED), "{ran:?}");
    assert_eq!(ran.stderr.contains("needs -march=gnr"), is_jit, "{ran:?}");
}

#[test]
fn a_plug_in_with_a_runtime_of_its_own_is_served_across_dlclose() {
    let scratch = Scratch::default();
    let plug_in =
        stock_link(&case("stamp.cpp"), &format!("-DVALUE=7 {BOTH}"), &format!("-shared {AVX512}"));
    scratch.command("cc").arg(fixture("plug_in_host.c")).words("-o host").succeeds();
    let run = |preload: PathBuf| {
        on_avx2(&scratch, "host").arg(&plug_in).env("LD_PRELOAD", preload).succeeds()
    };
    assert_eq!(run(interposer()).stdout, "7\n7\n");
    assert!(run(prefix().join("lib/libfatlink.so")).stdout.contains("INVALID_BINARY"));
}

#[test]
fn what_the_stock_runtime_gets_right_stays_as_it_is() {
    let scratch = Scratch::default();
    let program = stock_link(&case("tour.cpp"), BOTH, "-fsycl-add-default-spec-consts-image");
    let stock = scratch.command(&program).succeeds();
    assert!(stock.stdout.starts_with("7 8 0.3 6\nRequired aspect gpu"), "{stock:?}");
    assert_eq!(scratch.command(&program).env("LD_PRELOAD", interposer()).succeeds(), stock);
}

/// A program with one object for each list, whose runtime prints the images that it is given.
pub fn listing_program(scratch: &Scratch, objects: &[&[MadeUp]]) -> PathBuf {
    let mut cc = scratch.command("cc");
    cc.words("-shared -fPIC -o libsycl_listing.so").arg(fixture("listing_runtime.c")).succeeds();
    scratch.write("main.c", "int main(void) {}");
    let mut link = scratch.command("cc");
    for (index, images) in objects.iter().enumerate() {
        scratch.write(format!("{index}.o"), made_up::object(images));
        link.arg(format!("{index}.o"));
    }
    link.words("main.c -o program").arg(scratch.path("libsycl_listing.so")).succeeds();
    scratch.path("program")
}

#[test]
fn each_kernel_keeps_only_its_winner_and_its_fallback() {
    let scratch = Scratch::default();
    let first =
        [cpu(1).kernels(&[KERNEL, "old"]), cpu(4), intel("pvc").needs(&["fp64"]).kernels(&["old"])];
    let second = [
        cpu(3),
        spirv(),
        cpu(4).kernels(&["stranded"]),
        cpu(3).kernels(&["understated"]).needs(&["fp64"]).placeholder(),
        spirv().kernels(&["understated"]).needs(&["fp64"]),
        cpu(3).kernels(&["for_gpu"]).needs(&["gpu"]).placeholder(),
    ];
    listing_program(&scratch, &[&first, &second]);

    let listing = on_avx2(&scratch, "program").env("LD_PRELOAD", interposer()).succeeds().stdout;
    // An Intel GPU that only Level Zero reaches would keep its image.
    let mut lines: Vec<_> = listing.lines().filter(|line| !line.contains("spir64_gen")).collect();
    lines.sort_unstable();
    let passed = [
        "fatlink_unusable 4: stranded",
        "spir64 0: _ZTS1K",
        "spir64 0: understated",
        "spir64_x86_64 1: old",
        "spir64_x86_64 3: _ZTS1K",
        "spir64_x86_64 3: for_gpu",
    ];
    assert_eq!(lines, [&passed[..], &["unregistered"; 2]].concat());

    // With no CPU to ask, none of its images is held back.
    let mut blind = scratch.program("program");
    let listing = blind.env("OCL_ICD_VENDORS", "none").env("LD_PRELOAD", interposer()).succeeds();
    assert_eq!(listing.stdout.matches("spir64_x86_64").count(), 6, "{listing:?}");
}
