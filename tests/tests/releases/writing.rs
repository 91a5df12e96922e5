//! What `bundle`, `wrap` and the shims write runs under `libsycl.so.9`, or is not written.

use fatlink_image_format::{AspectId, Binary, PropertySets, PropertyValue, Release, names};

use crate::*;

const KERNELS: &str = "
    #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    kernel void add(global long *value) { atom_add(value, 2); }
    kernel void halve(global long *value) { *value /= 2; }";
const RESULTS: &str = "add gives 42\nhalve gives 20\n";

/// With `k.bc`, which tells no release.
pub fn with_kernels() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("k.cl", KERNELS);
    scratch.command("clang-19").words("-target spir64 -O2 -c -emit-llvm k.cl -o k.bc").succeeds();
    scratch
}

fn run_under_2026(scratch: &Scratch, object: &str) -> String {
    link_for_2026(scratch, &fixture("launch.cpp"), object, "launch");
    under_2026(scratch, "launch").succeeds().stdout
}

/// The releases of the first image, and the aspect numbers that it stores.
fn written(scratch: &Scratch, object: &str) -> (String, Vec<u32>) {
    let bytes = scratch.read(object);
    let image = &Binary::read(&bytes).unwrap().images[0];
    let aspects = image.property(names::DEVICE_REQUIREMENTS, names::ASPECTS);
    let numbers = aspects.iter().flat_map(|it| it.as_array().unwrap().u32s()).collect();
    (image.releases().to_string(), numbers)
}

#[test]
fn bundled_kernels_run_by_jit_and_ahead_of_time() {
    let scratch = with_kernels();
    for flags in ["spir64", "spir64_x86_64 --no-fallback", "spir64_x86_64 --compress"] {
        let bundle = "bundle k.bc --split kernel --dpcpp-release 2026.2 -o k.o --targets";
        scratch.fatlink().words(bundle).words(flags).succeeds();
        assert_eq!(run_under_2026(&scratch, "k.o"), RESULTS, "{flags}");
    }
}

#[test]
fn wrapped_kernels_run_and_their_aspects_are_renumbered() {
    let scratch = with_kernels();
    scratch
        .fatlink()
        .words("post-link -split=none -symbols -properties -o t.table k.bc")
        .succeeds();
    scratch.stock("llvm-spirv").words("t_0.bc -o k.spv").succeeds();
    scratch.command("opencl-aot").words("--device=cpu k.spv -o k.cpu").succeeds();
    let wrap = |flags: &str| {
        let mut wrap = scratch.fatlink();
        wrap.words("wrap -kind=sycl -entries=t_0.sym -properties=t_0.prop").words(flags).succeeds();
    };
    wrap("-target=spir64 k.spv -o default.o");
    assert_eq!(written(&scratch, "default.o"), ("2024.2 to 2025.3".into(), vec![28]));
    for image in ["-target=spir64 k.spv", "-target=spir64_x86_64 k.cpu"] {
        wrap(&format!("-dpcpp-release=2026.2 {image} -o k.o"));
        assert_eq!(written(&scratch, "k.o"), ("2026.2".into(), vec![27]));
        assert_eq!(run_under_2026(&scratch, "k.o"), RESULTS, "{image}");
    }
    wrap("-dpcpp-release=2026.2 -target=spir64 k.spv -o k.ll");
    scratch.command("clang-19").words("-w -fPIC -c k.ll -o module.o").succeeds();
    assert_eq!(run_under_2026(&scratch, "module.o"), RESULTS);
}

#[test]
fn the_inputs_tell_the_release_and_pruning_keeps_it() {
    let scratch = Scratch::default();
    let mut post_link = scratch.fatlink();
    post_link.words("post-link -split=auto -symbols -properties -o t.table");
    post_link.arg(compiled_by_2026("").join("input.bc")).succeeds();
    let wrap = "wrap -kind=sycl -batch -target=spir64 t.table -target=intel_gpu_pvc t.table -o k.o";
    scratch.fatlink().words(wrap).succeeds();
    scratch.fatlink().words("prune k.o --targets intel_gpu_pvc -o pruned.o").succeeds();
    let pruned = scratch.read("pruned.o");
    let images = Binary::read(&pruned).unwrap().images;
    // A record of another version would contradict the properties.
    assert!(images.iter().all(|image| image.releases().to_string() == "2026.2"));
    assert!(images.iter().any(|image| image.requirements().aspects == [AspectId::ATOMIC64]));
}

/// A copy of the shell stands in for a compiler that is installed with these headers.
fn under_compiler(scratch: &Scratch, runtime: u32) -> Command {
    let header = format!("#define __LIBSYCL_MAJOR_VERSION {runtime}\n");
    scratch.write("future/include/sycl/version.hpp", header);
    scratch.command("install").words("-D /bin/sh future/bin/icpx").succeeds();
    let mut compiler = scratch.program("future/bin/icpx");
    compiler.args(["-c", "\"$0\" \"$@\"; exit $?"]).arg(fatlink_tests::fatlink_binary());
    compiler
}

fn wrap_under_compiler(scratch: &Scratch, runtime: u32) -> Command {
    scratch.write("image", "code");
    let mut compiler = under_compiler(scratch, runtime);
    compiler.words("wrap -kind=sycl -target=spir64 image");
    compiler
}

#[test]
fn a_gpu_that_only_the_compiler_knows_keeps_its_kernels_and_gets_a_note() {
    let scratch = with_kernels();
    let line =
        "post-link -split=kernel -symbols -properties -strict -o intel_gpu_future,t.table k.bc";
    assert!(scratch.fatlink().words(line).exits(1).stderr.contains("unknown target"));
    let note = under_compiler(&scratch, 9).words(line).succeeds().stderr;
    assert!(note.contains("note: intel_gpu_future is not in the device table"), "{note}");
    let images = fatlink_tests::post_link::Image::read_table(&scratch.path("t.table"));
    assert_eq!(images.len(), 2);
    for image in images {
        let target = image.properties.get(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET);
        assert_eq!(target, Some(&PropertyValue::bytes("intel_gpu_future")));
        assert!(!image.is_placeholder());
    }
    under_compiler(&scratch, 9)
        .words("wrap -kind=sycl -target=spir64_gen -batch t.table -o k.o")
        .succeeds();
}

#[test]
fn the_calling_compiler_tells_the_release_and_a_newer_one_gets_its_own_wrapper() {
    let scratch = Scratch::default();
    wrap_under_compiler(&scratch, 9).words("-o k.o").succeeds();
    assert_eq!(written(&scratch, "k.o").0, "2026.0 to 2026.2");

    let newer = Release::NEWEST.runtime + 1;
    let refusal = wrap_under_compiler(&scratch, newer).words("-o newer.o").exits(1).stderr;
    assert!(refusal.contains("does not know") && !scratch.path("newer.o").exists(), "{refusal}");
    scratch.script("future/bin/clang-offload-wrapper", "#!/bin/sh\necho \"$@\" >called\n");
    let mut compiler = wrap_under_compiler(&scratch, newer);
    let note = compiler.words("-o k.bc").env_remove("FATLINK_HANDOVER").succeeds().stderr;
    assert!(
        note.contains("handing over") && scratch.text("called").ends_with("-o k.bc\n"),
        "{note}"
    );
}

#[test]
fn what_no_known_runtime_could_load_is_refused() {
    let scratch = with_kernels();
    for line in [
        "bundle k.bc --targets spir64 --dpcpp-release 2031.0 -o k.o",
        "wrap -kind=sycl -target=spir64 k.bc -dpcpp-release=2031.0 -o k.o",
    ] {
        let message = scratch.fatlink().words(line).exits(2).stderr;
        assert!(message.contains("DPC++ 2031.0, which this fatlink does not know"), "{message}");
    }
    let mut sets = PropertySets::default();
    sets.insert(names::IMAGE_FACTS, names::RELEASE, PropertyValue::bytes("2031.0"));
    scratch.write("k.prop", sets.to_text());
    scratch
        .fatlink()
        .words("wrap -kind=sycl -target=spir64 -properties=k.prop k.bc -o k.o")
        .exits(1);
    let too_old =
        "wrap -kind=sycl -target=spir64 -offload-compress -dpcpp-release=2024.2 k.bc -o k.o";
    assert!(scratch.fatlink().words(too_old).exits(1).stderr.contains("cannot load compressed"));
    assert!(!scratch.path("k.o").exists());
}

#[test]
fn an_unknown_flag_hands_over_with_a_note() {
    let scratch = with_kernels();
    // Tools of a later release, which take the flag.
    for tool in ["sycl-post-link", "clang-offload-wrapper"] {
        let stock = fatlink_tests::Dpcpp::default().tools().join(tool);
        let drop_it = "for word; do shift; case $word in -novel|7) echo $word >>seen;; \
                       *) set -- \"$@\" \"$word\";; esac; done";
        let text = format!("#!/bin/sh\n{drop_it}\nexec {} \"$@\"\n", stock.display());
        scratch.script(format!("later/{tool}"), &text);
    }
    for line in [
        "post-link -novel 7 -split=kernel -symbols -properties -o intel_gpu_pvc,t.table k.bc",
        "wrap -kind=sycl -novel 7 -target=spir64 -batch t.table -o wrapped.bc",
    ] {
        let mut fatlink = scratch.fatlink();
        fatlink.words(line).env("FATLINK_STOCK_DIR", scratch.path("later"));
        assert!(fatlink.exits(2).stderr.contains("unknown flag -novel"));
        let note = fatlink.env_remove("FATLINK_HANDOVER").succeeds().stderr;
        assert!(note.contains("unknown flag -novel") && note.contains("handing over"), "{note}");
    }
    assert_eq!(scratch.text("seen"), "-novel\n7\n-novel\n7\n");
    assert_eq!(scratch.text("t.table").lines().count(), 3);
}

#[test]
fn post_link_and_wrap_name_the_same_devices_and_never_a_family() {
    let scratch = with_kernels();
    let required = |object: &str| {
        let bytes = scratch.read(object);
        let name = |image: &fatlink_image_format::Image| {
            let value = image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET).unwrap();
            value.as_str().unwrap().to_owned()
        };
        Binary::read(&bytes).unwrap().images.iter().map(name).collect::<Vec<_>>().join(" ")
    };
    for (target, string, devices) in [
        ("intel_cpu_spr", "spir64_x86_64", "intel_cpu_spr"),
        ("intel_gpu_bmg", "spir64_gen", "intel_gpu_bmg_g21 intel_gpu_bmg_g31 intel_gpu_lnl_m"),
    ] {
        for line in [
            format!("post-link -symbols -properties -o {target},t.table k.bc"),
            format!("wrap -kind=sycl -batch -target={string} t.table -o split.o"),
            format!("wrap -kind=sycl -target={target} k.bc -o wrapped.o"),
        ] {
            scratch.fatlink().words(&line).succeeds();
        }
        assert_eq!([required("split.o"), required("wrapped.o")], [devices; 2]);
    }
}
