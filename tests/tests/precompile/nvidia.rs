//! PTX in CUDA and SYCL binaries. NVIDIA's tools judge here, and `examples/cuda/check` on a GPU.

use fatlink_tests::cuda::{fixture, gencode, nvcc, nvidia_tool};
use fatlink_tests::{cuda_flag, toolchain_part};

use crate::*;

fn with_cuda_library(flags: &str) -> Scratch {
    let scratch = Scratch::default();
    let objects =
        ["kernels.cu", "scaled.cu"].map(|name| nvcc(&format!("-c {flags}"), &[&fixture(name)]));
    scratch.command("cc").words("-shared -o lib.so").args(objects).succeeds();
    scratch
}

fn toolkit() -> String {
    format!("--cuda-path {}", toolchain_part("nvcc").display())
}

fn cuobjdump(scratch: &Scratch, line: &str) -> String {
    nvidia_tool("cuobjdump").current_dir(scratch.root()).words(line).succeeds().stdout
}

/// The architecture of each cubin, sorted.
fn cubins(scratch: &Scratch, file: &str) -> Vec<String> {
    let listing = cuobjdump(scratch, &format!("-lelf {file}"));
    let mut all =
        Vec::from_iter(listing.lines().map(|line| line.rsplit('.').nth(1).unwrap().to_owned()));
    all.sort();
    all
}

#[test]
fn ptx_becomes_the_cubin_that_nvcc_makes_of_it_with_the_same_options() {
    let options = "-Xptxas -O1";
    let scratch = with_cuda_library(&format!("{} {options}", gencode("compute_80")));
    precompile(
        &scratch,
        &format!("lib.so -o new.so --strict --device nvidia_gpu_sm_90 {}", toolkit()),
    )
    .succeeds();
    scratch.fatlink().words("check new.so --native --device nvidia_gpu_sm_90").succeeds();
    let ptx = |file| {
        let listing = cuobjdump(&scratch, &format!("-ptx {file}"));
        Vec::from_iter(listing.lines().filter(|line| line.contains(';')).map(str::to_owned))
    };
    assert!(!ptx("lib.so").is_empty() && ptx("lib.so") == ptx("new.so"));

    let stock = with_cuda_library(&format!("-gencode arch=compute_80,code=sm_90 {options}"));
    let digests = |scratch: &Scratch, file| {
        let bytes = scratch.read(file);
        let binary = fatlink_image_format::Binary::read(&bytes).unwrap();
        let modules = fatlink_image_format::Modules::find(&bytes, &binary).unwrap().all;
        let kernels = modules
            .iter()
            .flat_map(|module| fatlink_image_format::kernel_code(module.bytes()).unwrap());
        Vec::from_iter(
            kernels
                .filter(|kernel| kernel.digest.is_some())
                .map(|kernel| (kernel.name, kernel.digest)),
        )
    };
    let expected = digests(&stock, "lib.so");
    assert!(!expected.is_empty() && digests(&scratch, "new.so") == expected);
}

#[test]
fn a_later_gpu_with_ptx_of_its_own_does_not_fall_back_to_the_new_cubin() {
    let scratch = with_cuda_library(&gencode("sm_75 compute_80 compute_89"));
    precompile(&scratch, &format!("lib.so -o new.so --device nvidia_gpu_sm_86 {}", toolkit()))
        .succeeds();
    scratch.command("strip").arg("new.so").succeeds();
    assert_eq!(cubins(&scratch, "new.so"), ["sm_75", "sm_75", "sm_86", "sm_86", "sm_89", "sm_89"]);
    let again = report(&scratch, "new.so --dry-run --device nvidia_gpu_sm_86");
    assert!(again["builds"] == 0 && again["devices"][0]["native_before"] != 0);
    scratch.fatlink().words("shrink new.so -o small.so --device nvidia_gpu_sm_86").succeeds();
    assert_eq!(cubins(&scratch, "small.so"), ["sm_86", "sm_86"]);
}

#[test]
fn a_sycl_image_gets_a_cubin_beside_its_ptx() {
    let scratch = with_library(&format!("-O2 -fsycl-targets=nvidia_gpu_sm_80 {}", cuda_flag()));
    let check = |file: &str| {
        scratch
            .fatlink()
            .words("check --native --device nvidia_gpu_sm_80,nvidia_gpu_sm_90")
            .arg(file)
            .ran()
            .status
    };
    precompile(&scratch, &format!("lib.so -o new.so --device nvidia_gpu_sm_90 {}", toolkit()))
        .succeeds();
    assert_eq!([check("lib.so"), check("new.so")], [Some(1), Some(0)]);
    scratch.fatlink().words("extract new.so -o images").succeeds();
    for image in fs::read_dir(scratch.path("images")).unwrap().map(|entry| entry.unwrap().path()) {
        if image.extension().is_some_and(|extension| extension == "fatbin") {
            return assert_eq!(cubins(&scratch, image.to_str().unwrap()), ["sm_80", "sm_90"]);
        }
    }
    panic!("no fatbin was extracted");
}
