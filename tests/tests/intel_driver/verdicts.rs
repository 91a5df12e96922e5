//! The table's facts and the verdicts, on every GPU that the driver can stand in for.

use std::collections::{BTreeMap, BTreeSet};

use fatlink_device_config::{Device, DeviceConfig};
use fatlink_image_format::{AspectId, Requirements, demangle};
use fatlink_tests::gpu_driver::{Api, Gpu, kernel_creator};
use fatlink_tests::{Run, Scratch, fatlink_binary, runtime_2026};

use crate::binaries::{self, translate, with_library, wrap};
use crate::{APIS, assert_says, compile_kernels, created};

/// `ocloc`'s names for the GPUs of the table from Tiger Lake on, each with its entry.
fn gpus() -> Vec<(String, Device)> {
    let table = DeviceConfig::builtin();
    let is_supported =
        |device: &&Device| device.ip_versions.first().is_some_and(|own| own.architecture() >= 12);
    let named =
        |device: &Device| (device.intel_product().unwrap().replace('_', "-"), device.clone());
    let gpus: Vec<_> = table.iter().filter(is_supported).map(named).collect();
    assert!(gpus.len() >= 24);
    gpus
}

/// The driver compiles its own built-in kernels for the latest of them, and aborts with no compiler.
fn gpus_that_need_no_compiler() -> impl Iterator<Item = (String, Device)> {
    gpus().into_iter().filter(|(_, entry)| entry.ip_versions[0].architecture() < 35)
}

/// The kernels that `select` gives one of these `outcomes`, as [`created`] lists them.
pub fn selected(
    scratch: &Scratch,
    file: &str,
    device: &str,
    api: Api,
    outcomes: &[&str],
) -> String {
    let device = if api == Api::OpenCl { format!("{device}:opencl") } else { device.to_owned() };
    let report =
        scratch.fatlink().args(["select", file, "--json", "--device", &device]).ran().json();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let kernels =
        kernels.filter(|kernel| outcomes.iter().any(|outcome| kernel["outcome"] == *outcome));
    let names =
        BTreeSet::from_iter(kernels.map(|kernel| demangle(kernel["name"].as_str().unwrap())));
    Vec::from_iter(names).join(" ")
}

#[test]
fn the_table_says_what_the_driver_says() {
    let scratch = Scratch::default();
    for (name, stated) in gpus() {
        for api in APIS {
            let mut probe = Gpu::new(&name).command(&scratch, fatlink_binary());
            if api == Api::LevelZero {
                probe.env("OCL_ICD_VENDORS", "none");
            }
            let yaml = probe.words("devices --probe").succeeds().stdout;
            assert_says(
                &yaml,
                &[
                    &format!("{}:", stated.name),
                    if api == Api::OpenCl { "OpenCL" } else { "Level Zero" },
                ],
            );
            let mut table = DeviceConfig::builtin();
            table.layer("probed.yaml", yaml.as_bytes()).unwrap();
            let probed = table.get(&stated.name).unwrap();

            assert!(stated.ip_versions.contains(&probed.ip_versions[0]), "{name}: {yaml}");
            assert_eq!(probed.sub_group_sizes, stated.sub_group_sizes, "{name}");
            assert!(probed.max_work_group_size <= stated.max_work_group_size, "{name}: {yaml}");
            assert_eq!(probed.max_argument_bytes, stated.max_argument_bytes, "{name}");
            for aspect in [AspectId::FP16, AspectId::FP64, AspectId::ATOMIC64] {
                let needs = Requirements { aspects: vec![aspect], ..Requirements::default() };
                assert_eq!(probed.evaluate(&needs), stated.evaluate(&needs), "{name}");
            }
        }
    }
}

#[test]
fn what_is_called_native_is_what_loads_without_a_compiler() {
    let (scratch, mut loaded) = (with_library(), BTreeMap::new());
    for (name, entry) in gpus_that_need_no_compiler() {
        for api in APIS {
            let native = created(
                &mut Gpu::new(&name)
                    .through(api)
                    .without_compiler()
                    .create_kernels(&scratch, &["all.so"]),
            );
            assert_eq!(
                selected(&scratch, "all.so", &entry.name, api, &["native"]),
                native,
                "{name} {api:?}"
            );
            loaded.insert(format!("{name} {api:?}"), native);
        }
    }
    assert_eq!(loaded["acm-g11 LevelZero"], "acm families products");
    assert_eq!(loaded["acm-g11 OpenCl"], "");
    assert_eq!(loaded["nvl-u LevelZero"], "ptl");
    let check = |kernel| {
        scratch
            .fatlink()
            .words("check all.so --native --device nvl_u --kernel")
            .arg(kernel)
            .ran()
            .status
    };
    assert_eq!([check("ptl"), check("families")], [Some(0), Some(1)]);
}

#[test]
fn what_is_called_jit_loads_with_a_compiler() {
    let scratch = with_library();
    for (name, api) in [("acm-g10", Api::OpenCl), ("nvl-u", Api::LevelZero)] {
        let all = created(&mut Gpu::new(name).through(api).create_kernels(&scratch, &["all.so"]));
        assert_eq!(all.split(' ').count(), binaries::COUNT, "{all}");
        assert_eq!(
            selected(&scratch, "all.so", &name.replace('-', "_"), api, &["native", "jit"]),
            all
        );
    }
    let said = scratch.fatlink().words("select all.so --device A770:opencl,wcl").succeeds().stdout;
    assert_says(&said, &["OpenCL driver rebuilds bindless code", "cache policy of an older ocloc"]);
}

#[test]
fn an_archive_that_the_link_joins_loads_as_the_stock_links_does() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=spir64_gen");
    compile_kernels(&scratch, targets);
    for (mut link, output) in [(scratch.link(""), "ours.so"), (scratch.icpx(), "stock.so")] {
        link.args([targets, "-Xs", "-device pvc,mtl,bmg-g21,ptl", "-shared", "k.o", "-o", output])
            .succeeds();
    }
    let mut served = Vec::new();
    for (name, entry) in gpus_that_need_no_compiler() {
        let native = |file| {
            created(&mut Gpu::new(&name).without_compiler().create_kernels(&scratch, &[file]))
        };
        let ours = native("ours.so");
        assert_eq!(ours, native("stock.so"), "{name}");
        assert_eq!(
            ours,
            selected(&scratch, "ours.so", &entry.name, Api::LevelZero, &["native"]),
            "{name}"
        );
        served.extend((ours == "Plain Third").then_some(name));
    }
    assert_eq!(served, ["pvc", "mtl-u", "mtl-h", "bmg-g21", "ptl-h", "ptl-u", "wcl"]);
}

#[test]
fn check_passes_for_the_cpu_what_its_compiler_builds() {
    let scratch = Scratch::default();
    translate(&scratch, "k", "kernel void _ZTS1K(global int *out) { *out = 1; }");
    scratch.write("k.sym", "_ZTS1K");
    for registers in [128, 256] {
        scratch.write(
            format!("{registers}.prop"),
            format!("[SYCL/misc properties]\nsycl-grf-size=1|{registers}\n"),
        );
    }
    for (flag, builds) in [
        ("-compile-opts=-cl-fp32-correctly-rounded-divide-sqrt", true),
        ("-compile-opts=-ftarget-register-alloc-mode=pvc:-ze-opt-large-register-file", true),
        ("-properties=128.prop", true),
        ("-properties=256.prop", false),
        ("-compile-opts=-ze-opt-large-register-file", false),
        ("-compile-opts=-cl-intel-greater-than-4GB-buffer-required", false),
        ("-compile-opts=-cl-poison-unsupported-fp64-kernels", false),
        ("-compile-opts=-device", false),
    ] {
        wrap(&scratch, &format!("-target=spir64 -entries=k.sym {flag} k.spv"), "k.so");
        assert_eq!(
            created(scratch.command(kernel_creator()).arg("./k.so")) == "K",
            builds,
            "{flag}"
        );
        let said = scratch
            .fatlink()
            .words("check k.so --device spir64_x86_64")
            .exits(i32::from(!builds))
            .stdout;
        assert_eq!(said.contains("compiler refuses"), !builds, "{said}");
        scratch.fatlink().words("check k.so --device intel_gpu_pvc").succeeds();
    }
}

#[test]
fn a_guessed_release_is_told_and_check_fails_where_the_runtime_crashes_over_it() {
    let scratch = Scratch::default();
    translate(&scratch, "k", "kernel void twice(global int *out) { *out *= 2; }");
    scratch.write("main.c", "int main(void) {}");
    for (release, is_right) in [("", false), ("--dpcpp-release 2026.2", true)] {
        let said = scratch
            .fatlink()
            .words("bundle k.bc --targets spir64 -o k.o")
            .words(release)
            .succeeds()
            .stderr;
        assert_eq!(said.contains("--dpcpp-release"), !is_right, "{said}");
        let mut cc = runtime_2026::under_2026(&scratch, "/usr/bin/cc");
        cc.words("main.c k.o -lsycl -L").arg(runtime_2026::runtime().join("lib")).succeeds();
        assert_eq!(runtime_2026::under_2026(&scratch, "a.out").ran().status == Some(0), is_right);
        for devices in ["", "--device spir64_x86_64"] {
            let said = scratch
                .fatlink()
                .words("check a.out")
                .words(devices)
                .exits(i32::from(!is_right))
                .stdout;
            assert_eq!(said.contains("another release"), !is_right, "{said}");
        }
    }
}

#[test]
fn check_warns_of_the_crash_that_bfloat16_brings_to_the_disk_cache() {
    let scratch = Scratch::default();
    let before = "extern \"C\" __attribute__((sycl_device)) unsigned short __devicelib_ConvertFToBF16INTEL(const float &);";
    let source = format!(
        "#include \"{}\"\n{before}\nclass Narrow;
        #ifdef __SYCL_DEVICE_ONLY__
        void run(float *p) {{ launch<Narrow>([=] {{ *p = __devicelib_ConvertFToBF16INTEL(*p); }}); }}
        #endif",
        fatlink_tests::case("link/launch.hpp").display()
    );
    scratch.icpx().words("-c -fPIC").arg(scratch.write("k.cpp", source)).succeeds();
    let library = fatlink_tests::Dpcpp::default().root().join("lib/libsycl-fallback-bfloat16.o");
    for cure in [None, Some(library)] {
        scratch.link("").words("-shared k.o -o k.so").args(&cure).succeeds();
        let mut create = scratch.command(kernel_creator());
        assert_eq!(created(create.arg("./k.so")), "Narrow");
        create.env("SYCL_CACHE_PERSISTENT", "1").env("SYCL_CACHE_DIR", scratch.path("disk"));
        assert_eq!(create.ran().stdout.contains("Narrow: created"), cure.is_some());
        let said = scratch.fatlink().words("check k.so --device spir64_x86_64").succeeds().stdout;
        assert_eq!(said.contains("SYCL_CACHE_PERSISTENT"), cure.is_none(), "{said}");
    }
}
