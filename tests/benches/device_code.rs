//! The size of the NVIDIA and AMD code of `fatlink link`, as a ratio to the stock link's.
//!
//!     cargo bench --bench device_code [-- SOURCE FLAG...]
//!
//! The source is compiled with those flags. Exits with 1 if a ratio is over the limit.

use std::process::ExitCode;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Goals, Run, Scratch, case, cuda_flag, toolchain_part};

const LIMIT: f64 = 1.06;

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let (source, flags) = match words.next() {
        Some(source) => (std::path::absolute(source).unwrap(), Vec::from_iter(words).join(" ")),
        None => (case("link/quantized.cpp"), "-DFIRST=196 -DKERNELS=20".to_owned()),
    };
    let rocm = toolchain_part("rocm").join("lib/amdgcn/bitcode");
    let mut goals = Goals::default();
    for (target, toolkit) in [
        ("nvidia_gpu_sm_90", cuda_flag()),
        ("amd_gpu_gfx1100", format!("--rocm-device-lib-path={}", rocm.display())),
    ] {
        let (scratch, target_flags) =
            (Scratch::default(), format!("-w -fsycl-targets={target} {toolkit}"));
        let object = Dpcpp::default().compile(&source, &format!("-c -fPIC {target_flags} {flags}"));
        let [stock, ours] = [scratch.icpx(), scratch.link("")].map(|mut link| {
            link.words(&target_flags).arg(&object).arg("-shared").succeeds();
            let bytes = scratch.read("a.out");
            Binary::read(&bytes)
                .unwrap()
                .images
                .iter()
                .map(|image| image.stored.len())
                .sum::<usize>()
        });
        let name = format!("{target}: {ours} bytes against {stock}");
        goals.at_most(&name, ours as f64 / stock as f64, LIMIT, LIMIT);
    }
    goals.finish()
}
