//! `inspect`, `extract` and `diff`, against `cuobjdump` and LLVM's tools.

use std::collections::BTreeSet;
use std::fs;

use fatlink_image_format::fatbin;
use fatlink_tests::cuda::{clang_cuda, fixture, gencode, nvcc};
use fatlink_tests::{Run, Scratch};
use serde_json::{Value, json};

use crate::*;

fn kernels_of(image: &Value) -> BTreeSet<&str> {
    items(&image["kernels"]).map(|name| name.as_str().unwrap()).collect()
}

#[test]
fn every_kind_of_file_has_the_members_and_kernels_that_cuobjdump_finds() {
    let scratch = Scratch::default();
    let objects = [cuda_object(CODES, PLAIN), lone_kernel("other", "sm_90")];
    library(&scratch, "lib.so", &objects);
    program(&scratch, "fixed", "-no-pie -s", &objects);
    scratch.command("ar").words("rc lib.a").args(&objects).succeeds();
    fs::copy(
        clang_cuda("--offload-arch=sm_80,sm_90", &fixture("kernels.cu")),
        scratch.path("clang.o"),
    )
    .unwrap();
    library(
        &scratch,
        "rdc.so",
        &separately_compiled("sm_80 compute_80", "sm_80 compute_80", "sm_80"),
    );
    for file in ["lib.so", "fixed", "lib.a", "clang.o", "rdc.so"] {
        let report = json(&scratch, &format!("inspect {file}"));
        let ours = items(&report["images"]).map(|image| {
            let code = &image["code"][0];
            format!(
                "{}.{}",
                code["architecture"].as_str().unwrap().replace('f', ""),
                code["kind"].as_str().unwrap()
            )
        });
        let (mut ours, theirs) = (Vec::from_iter(ours), listed(&scratch, file));
        let mut theirs = Vec::from_iter(theirs.split(' '));
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{file}");

        let symbols = cuobjdump(&scratch, "-symbols", file);
        let entries = symbols.lines().filter(|line| line.contains("STO_ENTRY"));
        let mut theirs =
            Vec::from_iter(entries.map(|line| line.split_whitespace().last().unwrap()));
        let cubins = items(&report["images"]).filter(|image| image["format"] == "cubin");
        let mut ours = Vec::from_iter(cubins.flat_map(kernels_of));
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{file}");
    }
}

#[test]
fn extract_writes_the_code_that_the_vendors_tools_extract() {
    let scratch = Scratch::default();
    library(
        &scratch,
        "lib.so",
        &[cuda_object(CODES, "-DTABLE=table -Xfatbin -compress-all --compress-mode=size")],
    );
    let ours = json(&scratch, "extract lib.so -o cuda --target sm_75");
    let theirs = cuobjdump(&scratch, "-xelf sm_75", "lib.so");
    let path = |report: &Value| report["files"][0]["path"].as_str().unwrap().to_owned();
    assert!(scratch.read(path(&ours)) == scratch.read(theirs.split_whitespace().last().unwrap()));

    for flags in ["", "--offload-compress"] {
        program(&scratch, "hip", "", &[hip_object(flags)]);
        scratch.program("hip").succeeds();
        let report = json(&scratch, "inspect hip");
        let mut bundler = scratch.command("clang-offload-bundler-22");
        let ids = bundler.words("--list --type=o --input=registered-0").succeeds().stdout;
        let theirs = BTreeSet::from_iter(ids.lines().filter_map(|id| Some(id.split_once("--")?.1)));
        let ours = items(&report["images"])
            .map(|image| image["code"][0]["architecture"].as_str().unwrap());
        assert_eq!(BTreeSet::from_iter(ours), theirs);

        let code = path(&json(&scratch, "extract hip -o amd --target gfx942"));
        let unbundle = "--unbundle --type=o --input=registered-0 --output=code --targets=hipv4-amdgcn-amd-amdhsa--gfx942";
        scratch.command("clang-offload-bundler-22").words(unbundle).succeeds();
        assert!(scratch.read(code) == scratch.read("code"));
        let notes = scratch.command("llvm-readelf-22").words("--notes code").succeeds().stdout;
        let names = notes.lines().filter_map(|line| line.strip_prefix("    .name:")).map(str::trim);
        assert_eq!(kernels_of(&report["images"][3]), BTreeSet::from_iter(names));
    }
}

#[test]
fn registers_and_memory_are_those_that_the_vendors_tools_show() {
    let scratch = Scratch::default();
    let ours = |target: &str| {
        let report =
            json(&scratch, &format!("inspect lib.so --images --kernel step --target {target}"));
        let mut kernels = items(&report["images"][0]["machine_code"][0]["kernels"]);
        let step = kernels.find(|kernel| kernel["name"] == "step").unwrap();
        ["registers", "spilled_bytes", "local_bytes"].map(|key| step[key].as_u64().unwrap())
    };
    let number_after = |text: &str, key: &str| -> u64 {
        text.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    library(&scratch, "lib.so", &[cuda_object(CODES, PLAIN)]);
    for target in ["sm_75", "sm_90a", "sm_100f"] {
        let usage = cuobjdump(&scratch, "-res-usage", "lib.so");
        let usage = usage
            .split_once(&format!("arch = {target}"))
            .unwrap()
            .1
            .split_once("Function step:")
            .unwrap()
            .1;
        let theirs = ["REG:", "STACK:", "SHARED:"].map(|key| number_after(usage, key));
        assert!(ours(target) == theirs && !theirs.contains(&0), "{target}: {theirs:?}");
    }
    library(&scratch, "lib.so", &[hip_object("--offload-compress")]);
    let code = json(&scratch, "extract lib.so -o amd --target gfx942 --kernel step");
    let mut readelf = scratch.command("llvm-readelf-22");
    let notes =
        readelf.arg("--notes").arg(code["files"][0]["path"].as_str().unwrap()).succeeds().stdout;
    let step = notes.split("\n  - ").find(|kernel| kernel.contains("step.kd")).unwrap();
    let keys = [".vgpr_count:", ".private_segment_fixed_size:", ".group_segment_fixed_size:"];
    assert_eq!(ours("gfx942"), keys.map(|key| number_after(step, key)));
}

#[test]
fn the_memory_of_a_relocatable_cubin_may_be_larger_than_the_cubin() {
    let scratch = Scratch::default();
    let text = "__device__ int big[50000]; __global__ void k(int i) { __shared__ volatile int own[9000]; big[i] = own[i]; }";
    let object = nvcc("-dc -arch=sm_90", &[&scratch.write("large.cu", text)]);
    fs::copy(object, scratch.path("large.o")).unwrap();
    assert_eq!(fates(&scratch, "large.o", ["H100"]), [[1, 0, 0]]);
}

#[test]
fn code_that_is_not_read_is_named_and_never_passes_for_host_code() {
    let scratch = Scratch::default();
    let source = fixture("kernels.cu");
    fs::create_dir(scratch.path("package")).unwrap();
    let copy = |from, name: &str| fs::copy(from, scratch.path("package").join(name)).unwrap();
    copy(nvcc(&format!("-dc {}", gencode("lto_90")), &[&source]), "lto.o");
    copy(hip_object("-fgpu-rdc"), "hip-old.o");
    copy(hip_object("-fgpu-rdc --offload-new-driver"), "hip-new.o");
    copy(nvcc("-cubin -arch=sm_90", &[&source]), "loose.cubin");
    let cubin = scratch.read("package/loose.cubin");
    let arch = fatlink_image_format::NvidiaArch {
        major: 9,
        minor: 0,
        suffix: fatlink_image_format::NvidiaSuffix::None,
    };
    scratch.write("data", fatbin::write([&fatbin::cubin_member(&cubin, arch).unwrap()[..]]));
    scratch.write("data.s", ".section .rodata\n.incbin \"data\"\n.section .note.GNU-stack\n");
    library(&scratch, "package/data.so", &["data.s".into()]);
    library(&scratch, "package/read.so", &[lone_kernel("other", "sm_90")]);

    let report = json(&scratch, "check package --device H100");
    let unread = items(&report["warnings"]).filter(|warning| warning["kind"] == "unread");
    let files = BTreeSet::from_iter(unread.map(|warning| warning["files"][0].as_str().unwrap()));
    let expected = ["data.so", "hip-new.o", "hip-old.o", "loose.cubin", "lto.o"];
    assert!(files.into_iter().eq(expected.map(|name| format!("package/{name}"))), "{report:#}");
    let audit = json(&scratch, "audit package --device H100");
    assert_eq!(audit["host_only_files"], 0);
    let text = scratch.fatlink().words("audit package --device H100 --all").succeeds().stdout;
    assert!(text.contains("CUDA code in .rodata was not read"), "{text}");
    for file in ["data.so", "lto.o", "hip-new.o"] {
        let ran = scratch.fatlink().args(["check", &format!("package/{file}")]).ran();
        assert!(ran.status != Some(0) && ran.stderr.contains("was not read"), "{ran:?}");
    }
}

#[test]
fn diff_sees_a_changed_kernel_and_a_lost_gpu_and_nothing_in_compression() {
    let scratch = Scratch::default();
    library(&scratch, "old.so", &[cuda_object(CODES, PLAIN), lone_kernel("other", "sm_90")]);
    library(
        &scratch,
        "new.so",
        &[cuda_object(CODES, PLAIN), cuda_object("sm_90", "-DALONE -DNAME=other -DFACTOR=3")],
    );
    scratch.fatlink().words("shrink new.so -o new.so").succeeds();
    let diff = json(&scratch, "diff old.so new.so");
    assert_eq!((&diff["changed"], &diff["unchanged"]), (&json!(["other"]), &json!(3)));
    library(&scratch, "less.so", &[cuda_object(CODES, PLAIN), lone_kernel("other", "sm_80")]);
    let diff = json(&scratch, "diff old.so less.so --device H100");
    assert_eq!(diff["devices"][0]["lost"], json!(["other"]));
}

#[test]
fn damage_is_an_error_with_its_offset_and_a_member_may_not_expand_without_limit() {
    let scratch = Scratch::default();
    let object =
        fs::read(cuda_object(CODES, "-DTABLE=table -Xfatbin -compress-all --compress-mode=size"))
            .unwrap();
    let start = object.windows(4).position(fatbin::is_fatbin).unwrap();
    let member = start + 16;
    let cases: [(usize, &[u8], String); 4] = [
        (start, b"x", "leads to no device code".into()),
        (member + 8, &[0xff; 4], format!("offset {:#x}: a fatbin member", member + 64)),
        (member + 56, &(2_u64 << 30).to_le_bytes(), "the limit is 1073741824".into()),
        (member + 64, b"x", format!("offset {:#x}: cannot decompress", member + 64)),
    ];
    for (at, bytes, message) in cases {
        let mut damaged = object.clone();
        damaged[at..][..bytes.len()].copy_from_slice(bytes);
        scratch.write("folder/damaged.o", damaged);
        for command in [
            "inspect folder",
            "check folder/damaged.o",
            "shrink folder/damaged.o --device T4 -o copy.o",
        ] {
            let ran = scratch.fatlink().words(command).ran();
            let is_told = ran.stderr.contains("damaged.o") && ran.stderr.contains(&message);
            assert!(
                ran.status != Some(0) && is_told && !scratch.path("copy.o").exists(),
                "{command}: {ran:?}"
            );
        }
    }
}
