//! The release of each image follows from evidence, and SYCLBIN files are read.

use fatlink_image_format::{Binary, PropertySets, PropertyValue, names};

use crate::*;

/// What each image of `file` needs, in order.
fn aspects(scratch: &Scratch, file: &str) -> Vec<String> {
    let bytes = scratch.read(file);
    let images = Binary::read(&bytes).unwrap().images;
    images.iter().map(|image| format!("{:?}", image.requirements().aspects)).collect()
}

#[test]
fn a_number_is_read_image_by_image_and_never_guessed() {
    let scratch = crate::writing::with_kernels();
    let mut sets = PropertySets::default();
    sets.insert(names::DEVICE_REQUIREMENTS, names::ASPECTS, PropertyValue::u32s([6, 58]));
    scratch.write("k.prop", sets.to_text());
    scratch.write("k.sym", "add\n");
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    for release in ["2025.3", "2026.2"] {
        let wrap = "wrap -kind=sycl -target=spir64 -entries=k.sym -properties=k.prop k.spv";
        let rest = format!("-dpcpp-release={release} -o {release}.o");
        scratch.fatlink().words(wrap).words(&rest).succeeds();
    }
    scratch.command("ar").words("rc both.a 2025.3.o 2026.2.o").succeeds();
    let both = ["[fp64, ext_intel_matrix]", "[fp64, ext_oneapi_private_alloca]"];
    assert_eq!(aspects(&scratch, "both.a"), both);
    // This GPU has fp64 and no matrix hardware.
    scratch.fatlink().words("check 2025.3.o --device intel_gpu_mtl_u").exits(1);
    scratch.fatlink().words("check 2026.2.o --device intel_gpu_mtl_u").succeeds();

    scratch.write("empty.c", "");
    for (major, expected) in [(9, both[1]), (8, "[fp64, 58]"), (99, "[6, 58]")] {
        let runtime = format!("-shared empty.c -Wl,-soname,libsycl.so.{major} -o runtime.so");
        scratch.command("cc").words(&runtime).succeeds();
        let library = "-shared 2026.2.o -Wl,--no-as-needed runtime.so -o library.so";
        scratch.command("cc").words(library).succeeds();
        assert_eq!(aspects(&scratch, "library.so"), [expected], "libsycl.so.{major}");
    }
}

#[test]
fn a_syclbin_file_is_inspected_checked_and_extracted() {
    let (scratch, source) = (Scratch::default(), fixture("kernels.cpp"));
    let flags = "-fsyclbin=executable --offload-new-driver -fsycl-targets=spir64_gen,spir64 \
                 -Xsycl-target-backend=spir64_gen";
    let key = [flags.as_bytes(), &fs::read(&source).unwrap()];
    let file = stored("compiled", Path::new("kernels.syclbin"), &key, |output| {
        let mut icpx = scratch.command("icpx");
        icpx.words(flags).args(["-device pvc"]).arg(&source).arg("-o").arg(output).succeeds();
    });
    fs::copy(file, scratch.path("k.syclbin")).unwrap();
    let summary = scratch.fatlink().words("inspect --requirements k.syclbin").succeeds().stdout;
    for expected in ["SYCLBIN file, 6 images, 5 kernels", "intel_gpu_pvc", "Needs atomic64"] {
        assert!(summary.contains(expected), "{summary}");
    }
    scratch.fatlink().words("check k.syclbin --device pvc --native").succeeds();
    let problems = scratch.fatlink().words("check k.syclbin --device dg1").exits(1).stdout;
    assert!(problems.contains("halve") && !problems.contains("count"), "{problems}");
    let whole = scratch.read("k.syclbin");
    scratch.write("package/k.syclbin", &whole);
    let audit = scratch.fatlink().words("audit package --json").succeeds().json();
    let diff = scratch.fatlink().words("diff package k.syclbin --json").succeeds().json();
    assert_eq!([&audit["kernel_count"], &diff["unchanged"]], [5, 5]);
    scratch.write("package/cut.syclbin", &whole[..whole.len() / 2]);
    assert!(scratch.fatlink().words("check package").exits(1).stderr.contains("cut.syclbin"));
    scratch.fatlink().words("extract k.syclbin -o images").succeeds();
    let modules = found(&scratch, &scratch.path("images"), "*.spv");
    assert_eq!(modules.len(), 3);
    scratch.stock("llvm-spirv").arg("-r").arg(&modules[0]).succeeds();
}

#[test]
fn a_syclbin_file_of_2026_tells_what_its_aspect_numbers_mean() {
    let scratch = Scratch::default();
    let mut inspect = scratch.fatlink();
    inspect.words("inspect --requirements").arg(compiled_by_2026("").join("stock.syclbin"));
    let summary = inspect.succeeds().stdout;
    assert!(summary.contains("4 images") && summary.contains("Needs atomic64"), "{summary}");
}

#[test]
fn every_gpu_name_that_is_printed_is_taken() {
    let scratch = crate::writing::with_kernels();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    let compile = "-q -file k.spv -spirv_input -device cri -output_no_suffix -output k.out";
    scratch.command("ocloc").words(compile).succeeds();
    let known = scratch.read("k.out");
    // The same code, marked as for a GPU that does not exist yet.
    let version = |major: u32| (major << 22 | 11 << 14).to_le_bytes();
    let note = [b"IntelGT\0", &version(35)[..]].concat();
    let at = known.windows(note.len()).position(|window| window == note).unwrap() + 8;
    scratch.write("future.out", [&known[..at], &version(77), &known[at + 4..]].concat());
    for (file, name) in [("k.out", "intel_gpu_cri"), ("future.out", "intel_gpu_77_11_0")] {
        assert!(scratch.fatlink().args(["inspect", file]).succeeds().stdout.contains(name));
        scratch.fatlink().args(["check", file, "--native", "--device", name]).succeeds();
        scratch.fatlink().args(["inspect", file, "--target", name]).succeeds();
        scratch.fatlink().args(["devices", name]).succeeds();
    }
}
