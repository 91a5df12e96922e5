//! A short run of each fuzz target, the same every time, on real files with a few bytes changed.
//! It leaves those files in `target/tmp/fuzz-seeds`, where `scripts/fuzz` starts from.

use std::fs;
use std::path::{Path, PathBuf};

use fatlink_image_format::{Binary, Modules, is_fatbin};
use fatlink_tests::cuda::{clang_hip, fixture, nvcc};
use fatlink_tests::{Dpcpp, Run, Scratch, case, cuda_flag, repository};

fn files_in(folder: &Path, extension: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<PathBuf> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.is_file() && path.to_string_lossy().ends_with(extension));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

fn fuzz(name: &str, seeds: Vec<Vec<u8>>, rounds: usize) {
    assert!(!seeds.is_empty());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz-seeds").join(name);
    fs::create_dir_all(&folder).unwrap();
    (0..)
        .zip(&seeds)
        .for_each(|(number, seed)| fs::write(folder.join(format!("{number}")), seed).unwrap());

    let target = fatlink_fuzz::target(name).unwrap();
    let finds = repository().join("fuzz/finds").join(name);
    let finds = if finds.exists() { files_in(&finds, "") } else { Vec::new() };
    seeds.iter().chain(&finds).for_each(|input| target(input));

    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit.max(1)
    };
    for mut input in seeds.iter().cycle().take(rounds).cloned() {
        for _ in 0..=below(3) {
            let (at, from) = (below(input.len()), below(input.len()));
            match below(16) {
                0 => input.truncate(at + 1),
                1..4 => input[at] = input[from],
                4..6 => input[at] = [0, 0xff][below(2)],
                _ => input[at] ^= 1 << below(8),
            }
        }
        if std::panic::catch_unwind(|| target(&input)).is_err() {
            let path = folder.with_extension("failure");
            fs::write(&path, input).unwrap();
            panic!("the input is in {}", path.display());
        }
    }
}

/// The images of `tour.cpp`, a kernel each, with its specialization constant lowered or not.
fn split_tour(flags: &str) -> Scratch {
    let scratch = Scratch::default();
    let input =
        Dpcpp::default().compile(&case("tour.cpp"), "-fsycl-device-only -O2 -gline-tables-only");
    let mut post_link = scratch.fatlink();
    post_link
        .words("post-link -split=kernel -properties -symbols -emit-param-info -device-globals");
    post_link.words(flags).words("-o intel_gpu_dg1,out.table").arg(input).succeeds();
    scratch
}

#[test]
fn bitcode() {
    let scratch = split_tour("");
    let source = repository().join("tests/fixtures/engine/vocabulary.ll");
    // From a copy, so that the path of the checkout gets into no find.
    scratch.write("vocabulary.ll", fs::read(source).unwrap());
    scratch.command("llvm-as").arg("vocabulary.ll").succeeds();
    let unrolled =
        "kernel void k(global int *p) {\n#pragma unroll\nfor (int i = 0; i < 9; ++i) p[i] *= i; }";
    scratch.write("loop.cl", unrolled);
    let flags = "-cc1 -triple spir64 -O1 -disable-llvm-passes -emit-llvm-bc loop.cl -o loop.raw";
    scratch.stock("clang").words(flags).succeeds();
    scratch.command("opt").words("-passes=mem2reg loop.raw -o loop.bc").succeeds();
    let mut seeds = files_in(scratch.root(), ".bc");
    // The rare records deserve half of the rounds.
    seeds.extend(vec![scratch.read("vocabulary.bc"); seeds.len()]);
    fuzz("bitcode", seeds, 6000);
}

/// Each input is the list of choices that makes one program, so any bytes will do.
#[test]
fn splitting() {
    let seed = |number: u32| {
        let mut choices = vec![0; 400];
        blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut choices);
        choices
    };
    fuzz("splitting", (0..120).map(seed).collect(), 30);
}

#[test]
fn properties() {
    fuzz("properties", files_in(split_tour("-spec-const=native").root(), ".prop"), 20_000);
}

#[test]
fn table() {
    fuzz("table", files_in(split_tour("").root(), ".table"), 20_000);
}

#[test]
fn descriptors() {
    let scratch = Scratch::default();
    scratch.write("image", [7; 600]);
    scratch.write("image.sym", "kernel\n");
    scratch.write(
        "image.prop",
        "[SYCL/device requirements]\naspects=2|gAAAAAAAAAgBAAAA\nreqd_sub_group_size=1|8\n",
    );
    let wrap = "wrap -kind=sycl -target=spir64 -entries=image.sym -properties=image.prop";
    scratch.fatlink().words(wrap).words("image -o plain.o").succeeds();
    scratch.fatlink().words(wrap).words("-offload-compress image -o compressed.o").succeeds();
    scratch.command("ld.lld").words("-shared -z max-page-size=16 plain.o -o library.o").succeeds();
    scratch.command("ar").words("rc archive.o plain.o compressed.o").succeeds();
    fuzz("descriptors", files_in(scratch.root(), ".o"), 20_000);
}

/// Objects from `nvcc` in both compressions and with `-rdc`, and from clang's HIP with and without.
fn cuda_and_hip_objects() -> Vec<Vec<u8>> {
    let source = fixture("kernels.cu");
    let cuda = ["-c", "-c -Xfatbin -compress-all --compress-mode=speed", "-dc"];
    let cuda = cuda.map(|flags| nvcc(&format!("{flags} -arch=sm_90"), &[&source]));
    let hip = ["", "--offload-compress"];
    let hip = hip.map(|flags| clang_hip(&format!("--offload-arch=gfx90a {flags}"), &source));
    cuda.iter().chain(&hip).map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn modules() {
    let objects = cuda_and_hip_objects();
    let module = |object: &Vec<u8>| {
        let modules = Modules::find(object, &Binary::read(object).unwrap()).unwrap();
        modules.all[0].bytes().to_vec()
    };
    let (fatbins, bundles) = objects.iter().map(module).partition(|module| is_fatbin(module));
    fuzz("fatbin", fatbins, 1500);
    fuzz("bundle", bundles, 600);
    fuzz("modules", objects, 3000);
}

#[test]
fn syclbin() {
    let source = repository().join("tests/fixtures/releases/kernels.cpp");
    let file = Dpcpp::default().compile(&source, "-fsyclbin=input --offload-new-driver");
    fuzz("syclbin", vec![fs::read(file).unwrap()], 20_000);
}

#[test]
fn containers() {
    let scratch = Scratch::default();
    let targets = format!(
        "-fsycl-targets=intel_gpu_dg1,nvidia_gpu_sm_86,spir64_x86_64,spir64 {}",
        cuda_flag()
    );
    let amd = "-fsycl-targets=amd_gpu_gfx90a -nogpulib".to_owned();
    let mut seeds = Vec::new();
    for (folder, flags) in [("most", targets), ("amd", amd)] {
        let object =
            Dpcpp::default().compile(&case("stamp.cpp"), &format!("-c -fPIC -DVALUE=1 {flags}"));
        scratch
            .icpx_with_fatlink()
            .words(&flags)
            .arg(object)
            .words("-shared -o stamp.so")
            .succeeds();
        scratch.fatlink().words("extract stamp.so -o").arg(folder).succeeds();
        seeds.extend(files_in(&scratch.path(folder), ""));
    }
    fuzz("containers", seeds, 10_000);
}

#[test]
fn shrink() {
    let scratch = Scratch::default();
    scratch.write("gpu", [7; 9000]);
    scratch.write("jit", [8; 600]);
    scratch.write("k.sym", "kernel\n");
    let line = "wrap -o k.o -kind=sycl -entries=k.sym -target=intel_gpu_pvc gpu -target=spir64 jit";
    scratch.fatlink().words(line).succeeds();
    scratch.command("ar").words("rcs k.a k.o").succeeds();
    scratch.command("ld.lld").words("-shared -z norelro k.o -o k.so").succeeds();
    scratch.command("ld.lld").words("-shared --pack-dyn-relocs=relr k.o -o packed.so").succeeds();
    scratch.command("ld.lld").words("--unresolved-symbols=ignore-all -e 0 k.o -o fixed").succeeds();
    let mut seeds =
        ["k.o", "k.a", "k.so", "packed.so", "fixed"].map(|it| scratch.read(it)).to_vec();
    // The last byte of a table of sections is free, and asks for one device.
    seeds.extend(seeds.clone().into_iter().map(|seed| [&seed[..seed.len() - 1], &[7]].concat()));
    fuzz("shrink", seeds, 3000);
}

#[test]
fn results() {
    let scratch = Scratch::default();
    scratch.write("k.cl", "kernel void k(global int *value) { *value = 1; }");
    scratch.stock("clang").words("-cc1 -triple spir64 -emit-llvm-bc -O1 k.cl -o k.bc").succeeds();
    scratch.fatlink().words("bundle k.bc --targets intel_gpu_dg1,spir64 -o k.o").succeeds();
    // The entries of the local cache have the same payload, after their magic and hash.
    let entries = files_in(&scratch.path("cache/back-ends"), ".entry");
    fuzz("results", entries.iter().map(|entry| entry[40..].to_vec()).collect(), 5000);
}

#[test]
fn packages() {
    let scratch = Scratch::default();
    let source = repository().join("tests/fixtures/inspect/kernels.cl");
    scratch
        .stock("clang")
        .words("-cc1 -triple spir64 -emit-llvm-bc -O1 -o k.bc")
        .arg(source)
        .succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    let compile =
        "compile -q -spirv_input -file k.spv -output_no_suffix -output k.out -device pvc,dg1";
    scratch.command("ocloc").words(compile).succeeds();
    scratch.write("k.sym", "small\nshared\n");
    let images = "-kind=sycl -target=spir64 -entries=k.sym k.spv -kind=sycl -target=spir64_gen -entries=k.sym k.out";
    scratch.fatlink().words("wrap -o k.o").words(images).succeeds();
    scratch.command("python3").words("-m zipfile -c k.whl k.o").succeeds();
    scratch.fatlink().words("check k.o --device sm_86 --write-baseline k.json").succeeds();
    fuzz("packages", ["k.o", "k.whl", "k.json"].map(|name| scratch.read(name)).into(), 900);
}

#[test]
fn spirv_link() {
    let read =
        |name| fs::read(Dpcpp::default().root().join(format!("lib/libsycl-{name}.spv"))).unwrap();
    let pairs =
        [["complex", "fallback-complex"], ["crt", "fallback-cstring"]].map(|pair| pair.map(read));
    for [module, library] in &pairs {
        assert!(fatlink_image_format::spirv_link(module, library).is_some());
    }
    fuzz("spirv_link", pairs.map(|pair| pair.concat()).into(), 300);
}

#[test]
fn options() {
    let seeds = [
        "-O2 --split=auto -symbols=false -o 'intel_gpu_pvc,a b.table' @1 in.bc\0-spec-const native @2\0\"-out-dir=x\\\"y\"",
        "-ir-output-only\0-spec-const=emulation\0-explain=fp64,all\0--\0-",
    ];
    fuzz("options", seeds.map(Vec::from).into(), 20_000);
}

#[test]
fn devices() {
    let seed = "---\nshared: &sizes\n  extends: [intel_gpu_pvc]\n  sub-group-sizes: &lanes [8, \"16\"]\n\
                intel_gpu_new:\n  extends: shared # comment\n  aliases: [new]\n  aspects:\n    - fp64\n    - 28\n  \
                absent-aspects: [fp16]\n  sub_group_sizes: *lanes\n  may_support_other_aspects: true\n  \
                ip-versions: [35.1.0]\n  aot-toolchain: ocloc\n";
    fuzz("devices", vec![seed.into()], 2000);
}

#[test]
fn link_inputs() {
    let source = case("link/functions.cpp");
    let object = |flags| fs::read(Dpcpp::default().compile(&source, flags)).unwrap();
    let mut seeds = ["-c", "-c -flto", "-c --offload-new-driver"].map(object).to_vec();
    seeds.push(Scratch::default().icpx().arg("-###").arg(&source).succeeds().stderr.into());
    fuzz("link_inputs", seeds, 6000);
}
