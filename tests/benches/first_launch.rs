//! What a program that ships SPIR-V waits for at its first launch, on the driver of an Arc B580.
//! The driver compiles the kernel's whole image, which `fatlink link` has cut into shards.
//!
//!     cargo bench --bench first_launch [-- OBJECT]    # your own, compiled for spir64 with -fPIC
//!
//! Exits with 1 on a regression.

use std::process::ExitCode;

use fatlink_image_format::Binary;
use fatlink_tests::gpu_driver::Gpu;
use fatlink_tests::{Dpcpp, Goals, Run, Scratch, case};

/// So many kernels are tried, evenly spread over the sorted names.
const SAMPLES: usize = 5;

fn main() -> ExitCode {
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let object = match given {
        Some(name) => std::fs::canonicalize(name).unwrap(),
        None => Dpcpp::default().compile(&case("link/quantized.cpp"), "-O2 -fPIC -DKERNELS=100 -c"),
    };
    let scratch = Scratch::default();
    scratch.icpx().arg(&object).words("-shared -o stock.so").succeeds();
    scratch.link("").arg(&object).words("-shared -o ours.so").succeeds();

    let bytes = scratch.read("stock.so");
    let images = Binary::read(&bytes).unwrap().images;
    let mut kernels = Vec::from_iter(images.iter().flat_map(|image| image.kernels()));
    kernels.sort();
    let [stock, ours] = ["stock.so", "ours.so"].map(|library| {
        let seconds = |kernel: &str| {
            let mut command = Gpu::new("bmg-g21").create_kernels(&scratch, &[library]);
            command.env("ONLY_KERNEL", kernel).cost().processor_seconds
        };
        let samples = (0..SAMPLES).map(|number| kernels[number * kernels.len() / SAMPLES]);
        samples.map(|kernel| seconds(kernel)).sum::<f64>() / SAMPLES as f64 - seconds("none")
    });
    println!("One of {} kernels: stock {stock:.2} CPU s, ours {ours:.2}", kernels.len());
    let mut goals = Goals::default();
    goals.at_least("Times cheaper", stock / ours, 6.0, 4.0);
    goals.finish()
}
