//! What Intel's GPU driver makes of the copy, on the named GPUs and on others.

use std::collections::{BTreeMap, BTreeSet};

use fatlink_image_format::{Binary, intel_gpu_members};
use fatlink_tests::gpu_driver::Api;
use object::{Object, ObjectSection};

use crate::*;

type MachineCode = BTreeMap<String, Vec<u8>>;

fn machine_code(binary: &[u8]) -> MachineCode {
    let file = object::File::parse(binary).unwrap();
    let kernels = file.sections().filter(|section| section.name().unwrap().starts_with(".text._Z"));
    kernels
        .map(|section| (section.name().unwrap().into(), section.data().unwrap().into()))
        .collect()
}

/// What the driver compiles for `library`, as it puts that into its own cache.
fn compiled_by_driver(scratch: &Scratch, gpu: Gpu, library: &str) -> MachineCode {
    let cache = tempfile::tempdir_in(scratch.root()).unwrap();
    let mut command = gpu.create_kernels(scratch, &[library]);
    command.env("NEO_CACHE_PERSISTENT", "1").env("NEO_CACHE_DIR", cache.path()).succeeds();
    let files = scratch.command("find").arg(cache.path()).words("-name *_cache").succeeds().stdout;
    files.lines().flat_map(|file| machine_code(&scratch.read(file))).collect()
}

/// Of the archive members called `member`.
fn stored_code(scratch: &Scratch, library: &str, member: &str) -> MachineCode {
    let (bytes, mut all) = (scratch.read(library), MachineCode::new());
    for image in Binary::read(&bytes).unwrap().images {
        let code = image.code().unwrap();
        let members = intel_gpu_members(&code).unwrap().into_iter();
        all.extend(
            members
                .filter(|own| own.name == member.as_bytes())
                .flat_map(|own| machine_code(own.bytes)),
        );
    }
    all
}

#[test]
fn kernels_load_natively_and_are_what_the_driver_would_have_compiled() {
    let mut variants = Vec::new();
    let ways = ["-O2", "-O0", "-O2 -foffload-fp32-prec-div"]
        .map(|flags| ("precompile/kernels.cpp", flags));
    for (source, flags) in ways.into_iter().chain([("precompile/registers.cpp", "-O2 -w")]) {
        let scratch = Scratch::default();
        stock_library(&scratch, source, flags);
        let report = report(&scratch, "lib.so -o new.so --device intel_gpu_bmg_g21,intel_gpu_pvc");
        assert_eq!(report["devices"][1]["precompiled"], 3);
        for (name, member) in [("bmg-g21", "64.20.1.0"), ("pvc", "64.12.60.7")] {
            let ours = stored_code(&scratch, "new.so", member);
            assert_eq!(ours.len(), 3);
            for api in [Api::LevelZero, Api::OpenCl] {
                let gpu = Gpu::new(name).through(api);
                assert_eq!(created(&scratch, gpu.without_compiler(), "new.so"), 3, "{gpu:?}");
                assert!(compiled_by_driver(&scratch, gpu, "lib.so") == ours, "{flags} on {gpu:?}");
            }
            assert!(!variants.contains(&ours), "{flags} changes nothing on {name}");
            variants.push(ours);
        }
    }
}

#[test]
fn other_gpus_compile_what_they_did_before() {
    let scratch = with_library("-O2 -foffload-fp32-prec-div");
    assert_eq!(native(&scratch, "lib.so"), 0);
    precompile(&scratch, &format!("lib.so -o new.so {B580}")).succeeds();
    for (name, kernels) in [("pvc", 3), ("acm-g10", 2)] {
        for api in [Api::LevelZero, Api::OpenCl] {
            let gpu = Gpu::new(name).through(api);
            let [before, after] =
                ["lib.so", "new.so"].map(|file| compiled_by_driver(&scratch, gpu, file));
            assert!(before.len() == kernels && before == after, "{gpu:?}");
        }
    }
}

#[test]
fn a_second_gpu_joins_the_same_code_and_a_kernel_that_it_cannot_run_costs_nothing() {
    for (flag, images) in [("", 8), ("--unrestricted", 6)] {
        let scratch = with_library("-O2");
        precompile(&scratch, &format!("lib.so -o one.so {B580} {flag}")).succeeds();
        let second = report(&scratch, "one.so -o two.so --device intel_gpu_acm_g10");
        let tally = &second["devices"][0];
        assert_eq!([&tally["precompiled"], &tally["cannot_run"], &second["builds"]], [2, 1, 2]);
        let bytes = scratch.read("two.so");
        let listed = Binary::read(&bytes).unwrap().images;
        let places = BTreeSet::from_iter(listed.iter().map(|image| image.offset));
        assert_eq!((listed.len(), places.len()), (images, 6));
        assert_eq!(native(&scratch, "two.so"), 3);
        assert_eq!(created(&scratch, Gpu::new("acm-g10").without_compiler(), "two.so"), 2);

        let again = report(&scratch, &format!("two.so -o three.so {B580}"));
        assert_eq!([&again["devices"][0]["native_before"], &again["builds"]], [3, 0]);
        assert!(scratch.read("three.so") == bytes);
    }
}

#[test]
fn a_gpu_that_is_named_for_opencl_gets_code_that_opencl_does_not_rebuild() {
    let scratch = with_library("-O2");
    precompile(&scratch, "lib.so -o new.so --device intel_gpu_acm_g10:opencl").succeeds();
    let gpu = Gpu::new("acm-g10").through(Api::OpenCl);
    assert!(
        compiled_by_driver(&scratch, gpu, "lib.so")
            == stored_code(&scratch, "new.so", "64.12.55.8")
    );
    for gpu in [gpu, gpu.through(Api::LevelZero)] {
        assert_eq!(created(&scratch, gpu.without_compiler(), "new.so"), 2, "{gpu:?}");
    }
}

#[test]
fn code_for_another_gpu_gets_company_and_stays_native() {
    let ways = ["spir64_gen -Xs -device -Xs pvc", "intel_gpu_pvc,spir64"];
    for targets in ways {
        let scratch = with_library(&format!("-O2 -fsycl-targets={targets}"));
        let tally = &report(&scratch, &format!("lib.so -o new.so {B580}"))["devices"][0];
        assert_eq!(tally["precompiled"], 3, "{targets}");
        scratch
            .fatlink()
            .words("check new.so --native --device intel_gpu_bmg_g21,intel_gpu_pvc")
            .succeeds();
        assert_eq!(created(&scratch, Gpu::new("pvc").without_compiler(), "new.so"), 3, "{targets}");
        assert_eq!(created(&scratch, Gpu::new("ptl-h"), "new.so"), 3, "{targets}");
        assert_eq!(native(&scratch, "new.so"), 3, "{targets}");
        if targets == ways[0] {
            let jit = compiled_by_driver(&scratch, Gpu::new("bmg-g21"), "lib.so");
            assert!(jit == stored_code(&scratch, "new.so", "64.20.1.0"));
        }
    }
}

/// The instructions that the GPU compiler makes under `command`. The driver does not cache what it links.
fn assembly(scratch: &Scratch, command: &mut Command) -> Vec<String> {
    let dump = tempfile::tempdir_in(scratch.root()).unwrap();
    command.env("IGC_ShaderDumpEnable", "1").env("IGC_DumpToCustomDir", dump.path()).succeeds();
    let mut listing = scratch.command("sh");
    let listing = listing.current_dir(dump.path()).args(["-ec", "cat *_entry_0001.asm"]).succeeds();
    // A dump's code ends with the hash of its module.
    let is_code = |line: &&str| !line.starts_with("//") && !line.contains("null<1>:ud");
    listing.stdout.lines().filter(is_code).map(str::to_owned).collect()
}

#[test]
fn each_gpu_gets_the_bfloat16_conversions_that_the_runtime_would_link() {
    let scratch = Scratch::default();
    stock_library(&scratch, "precompile/brain.cpp", "-O2");
    for (name, device) in [("bmg-g21", "intel_gpu_bmg_g21"), ("mtl-u", "intel_gpu_mtl_u")] {
        let mut command =
            precompile(&scratch, &format!("lib.so -o new.so --strict --device {device}"));
        let (ours, gpu) = (assembly(&scratch, &mut command), Gpu::new(name));
        assert_eq!(ours, assembly(&scratch, &mut gpu.create_kernels(&scratch, &["lib.so"])));
        assert_eq!(created(&scratch, gpu.without_compiler(), "new.so"), 1, "{name}");
        assert_eq!(created(&scratch, Gpu::new("pvc"), "new.so"), 1);
    }
}
