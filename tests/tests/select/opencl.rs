//! Loading and running on the real OpenCL CPU device.

use std::fs;
use std::path::Path;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Ran, Run, Scratch, repository};

use crate::made_up::{object, with_code};
use crate::support::*;

fn build_example(scratch: &Scratch, images: &[&Path]) {
    let sources = [example("c/main.c"), example("c/opencl.c")];
    let inputs = [&[&*sources[0], &*sources[1]], images].concat();
    c_program(scratch, "example", &inputs, "-Wl,--no-as-needed -lOpenCL");
}

/// How the example's three loads went, once it has found its results right.
fn routes(ran: Ran) -> String {
    assert!(ran.stdout.ends_with("1024 of 1024 results are right\n"), "{ran:?}");
    let routes = ran.stdout.lines().filter_map(|line| line.split_once(": ")?.1.split(',').next());
    routes.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_c_program_without_libsycl_runs_native_code() {
    let scratch = Scratch::default();
    build_example(
        &scratch,
        &[&cpu_images("-fsycl-add-default-spec-consts-image --offload-compress")],
    );
    let ran = scratch.program("example").env("FATLINK_FALLBACK", "forbid").succeeds();
    assert_eq!(routes(ran), "native, native, native");
    assert!(!scratch.command("ldd").arg("example").succeeds().stdout.contains("libsycl"));
    assert!(!scratch.path("cache").exists());
}

#[test]
fn jit_results_are_cached_and_a_damaged_one_is_rebuilt() {
    let scratch = Scratch::default();
    build_example(&scratch, &[&cpu_images(AVX512)]);
    let run = |setting| {
        scratch.program("example").envs(WITHOUT_AVX512).env("FATLINK_FALLBACK", setting).ran()
    };

    let refused = run("forbid");
    assert_eq!(refused.status, Some(1));
    assert!(refused.stderr.contains("the fallback is forbidden"), "{refused:?}");
    assert!(refused.stderr.contains("needs -march=avx512, and the device has avx2"), "{refused:?}");
    assert!(run("frobid").stderr.contains("is none of allow, trace, warn and forbid"));

    let first = run("warn");
    assert_eq!(first.stderr.matches("fatlink: warning: Kernel").count(), 2, "{first:?}");
    assert_eq!(routes(first), "JIT, JIT, JIT");
    assert_eq!(routes(run("")), "cached JIT, cached JIT, cached JIT");

    let files = fs::read_dir(scratch.path("cache/jit")).unwrap().map(|file| file.unwrap().path());
    for entry in files.filter(|path| path.extension().is_some_and(|it| it == "entry")) {
        let mut bytes = fs::read(&entry).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(entry, bytes).unwrap();
    }
    assert_eq!(routes(run("")), "JIT, JIT, JIT");
    assert_eq!(routes(run("")), "cached JIT, cached JIT, cached JIT");

    for (name, value) in
        [("CL_CONFIG_CPU_TARGET_ARCH", "corei7"), ("CL_CONFIG_USE_VECTORIZER", "false")]
    {
        let ran = scratch.program("example").envs(WITHOUT_AVX512).env(name, value).ran();
        assert_eq!(routes(ran), "JIT, JIT, JIT", "{name}");
    }
}

#[test]
fn code_that_was_compiled_under_a_variable_serves_no_run_without_it() {
    let scratch = Scratch::default();
    let code = "kernel void halve(global float *value) { *value = *value / 2; }";
    scratch.write("k.cl", code);
    scratch
        .command("ocloc")
        .words("compile -q -file k.cl -device pvc -spv_only -output_no_suffix -output k")
        .succeeds();
    let image = with_code("spir64", fs::read(scratch.path("k.spv")).unwrap()).kernels(&["halve"]);
    scratch.write("images.o", object(&[image]));
    c_program(&scratch, "halve", &[&fixture("halve.c"), &example("c/opencl.c")], "-lOpenCL");
    let run = |name, value| scratch.program("halve").env(name, value).succeeds().stdout;

    let flush = || run("OPENCL_PROGRAM_COMPILE_OPTIONS", "-cl-denorms-are-zero");
    assert_eq!(flush(), "compiled 0\n");
    assert_eq!(run("CI_JOB_ID", "1"), "compiled 1e-40\n");
    assert_eq!(run("CI_JOB_ID", "2"), "cached 1e-40\n");
    assert_eq!(flush(), "cached 0\n");
}

#[test]
fn the_next_image_is_tried_when_the_driver_refuses_one() {
    let scratch = Scratch::default();
    let mut object = fs::read(cpu_images("")).unwrap();
    let images = Binary::read(&object).unwrap().images;
    let native = images.iter().filter(|image| image.sycl().target_string == "spir64_x86_64");
    for start in native.map(|image| image.offset as usize).collect::<Vec<_>>() {
        object[start..][..4].copy_from_slice(b"junk");
    }
    scratch.write("damaged.o", object);
    build_example(&scratch, &[]);
    let run = |setting| {
        scratch.program("example").arg("damaged.o").env("FATLINK_FALLBACK", setting).ran()
    };

    let ran = run("warn");
    assert!(ran.stderr.contains("was refused by the driver: clCreateProgramWithBinary"), "{ran:?}");
    assert_eq!(routes(ran), "JIT, JIT, JIT");
    assert!(run("forbid").stderr.contains("the fallback is forbidden"));
}

#[test]
fn imports_come_from_other_images_and_libraries() {
    let scratch = Scratch::default();
    let link = "-fsycl-link -fPIC -fsycl-allow-device-image-dependencies -fsycl-device-code-split=per_kernel";
    let [kernels, functions] =
        ["", "-DEXPORTS"].map(|flags| stock_link(&fixture("imports.cpp"), flags, link));
    scratch.command("cc").words("-shared -o libfunctions.so").arg(functions).succeeds();
    build_example(
        &scratch,
        &[&kernels, Path::new("-Wl,--no-as-needed"), &scratch.path("libfunctions.so")],
    );
    assert_eq!(routes(scratch.program("example").ran()), "JIT, JIT, JIT");
    assert_eq!(routes(scratch.program("example").ran()), "cached JIT, cached JIT, cached JIT");

    let alone = scratch.program("example").arg(kernels).exits(1);
    assert!(alone.stderr.contains("imports multiply(float, float), which no usable"), "{alone:?}");
}

#[test]
fn threads_share_one_program_in_the_callers_context_with_its_constants() {
    let scratch = Scratch::default();
    c_program(&scratch, "loading", &[&fixture("loading.c"), &example("c/opencl.c")], "-lOpenCL");
    let run = |images: &Path| {
        scratch.program("loading").arg(images).envs(WITHOUT_AVX512).succeeds().stdout
    };
    assert_eq!(
        run(&cpu_images("-Xsycl-target-backend=spir64_x86_64 -march=avx2")),
        "106, a buffer\n"
    );
    assert_eq!(run(&cpu_images(AVX512)), "106, a buffer\n");
    assert!(scratch.path("elsewhere/jit").exists() && !scratch.path("cache").exists());
}

#[test]
fn a_variant_from_bundle_runs_for_its_values_only() {
    let scratch = Scratch::default();
    c_program(&scratch, "loading", &[&fixture("loading.c"), &example("c/opencl.c")], "-lOpenCL");
    let kernels = Dpcpp::default()
        .compile(&example("c/kernels.cpp"), "-c -fPIC -fsycl-targets=spir64_x86_64,spir64");
    for (shift, expected) in [("{true,100}", "106, no buffer\n"), ("{true,101}", "106, a buffer\n")]
    {
        let mut bundle = scratch.fatlink();
        bundle.arg("bundle").arg(&kernels).words("--targets spir64_x86_64 -o images.o --spec");
        bundle.arg(format!("shift={shift}")).succeeds();
        assert_eq!(scratch.program("loading").arg("images.o").succeeds().stdout, expected);
    }
}

#[test]
fn the_cmake_package_links_the_shared_and_the_static_library() {
    let (scratch, sycl) = (Scratch::default(), Dpcpp::default().root());
    let mut configure = scratch.command("cmake");
    configure.words("-B build -S").arg(example("c"));
    configure.arg(format!("-DCMAKE_PREFIX_PATH={};{}", prefix().display(), sycl.display()));
    configure.arg(format!("-DIMAGES={}", cpu_images("").display())).succeeds();
    scratch.command("cmake").words("--build build").succeeds();
    for (program, is_shared) in [("build/with_fatlink", true), ("build/with_fatlink_static", false)]
    {
        assert_eq!(routes(scratch.program(program).ran()), "native, native, native");
        let needed = scratch.command("ldd").arg(program).succeeds().stdout;
        assert_eq!(needed.contains("libfatlink.so.0"), is_shared);
    }
}

#[test]
fn the_rust_example_runs_native_code_and_jit() {
    let scratch = Scratch::default();
    let run = || scratch.command(built().join("fatlink-example"));
    let native = run().arg(cpu_images("")).succeeds();
    assert_eq!(native.stdout, "_ZTS5Scale: Exact, spir64_x86_64\nall 1024 results are right\n");
    let jit = run().arg(cpu_images(AVX512)).envs(WITHOUT_AVX512).succeeds();
    assert_eq!(jit.stdout, "_ZTS5Scale: Jit, spir64\nall 1024 results are right\n");
}

#[test]
fn the_probe_agrees_with_the_sycl_runtime_and_loads_back() {
    let scratch = Scratch::default();
    let report = stock_link(&repository().join("tests/fixtures/devices/report_cpu.cpp"), "-w", "");
    let report = scratch.command(report).succeeds().stdout;
    let yaml = scratch.fatlink().words("devices --probe").succeeds().stdout;
    let mut table = fatlink_device_config::DeviceConfig::builtin();
    table.layer("probed.yaml", yaml.as_bytes()).unwrap();
    let probed = table.get("spir64_x86_64").unwrap();

    let (mut compared, mut sub_groups) = (0, Vec::new());
    for words in report.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
        let number: u32 = words[1].parse().unwrap();
        match (words[0], probed.aspects.has(fatlink_image_format::Release::DEFAULT.aspect(number)))
        {
            ("aspect", Some(has)) => {
                assert_eq!(has, words[2] == "1", "{}", words[3]);
                compared += 1;
            }
            ("sub-group", _) => sub_groups.push(number),
            ("work-group", _) => assert_eq!(probed.max_work_group_size, Some(number.into())),
            _ => {}
        }
    }
    assert!(compared > 30, "{yaml}");
    assert_eq!(probed.sub_group_sizes, Some(sub_groups));
}
