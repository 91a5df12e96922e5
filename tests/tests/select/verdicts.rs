//! What becomes of each kernel under the stock runtime's rules, and under the library's.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use fatlink_catalog::{
    Catalog, Input, Library, Outcome, Purpose, Runtime, Usability, Verdict, rules,
};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{PropertyValue, names};
use fatlink_report::reason;
use fatlink_tests::{Run, Scratch};

use crate::made_up::*;

/// The kernel `K` from the real `ocloc`, with no `compile_target`.
pub fn from_ocloc(flags: &str) -> MadeUp {
    let scratch = Scratch::default();
    scratch.write("k.cl", format!("kernel void {KERNEL}(global int *out) {{ *out = 1; }}"));
    let ocloc = |words: &str| {
        scratch.command("ocloc").words("compile -q -output_no_suffix").words(words).succeeds()
    };
    // Only from SPIR-V does `ocloc` write an archive as it does for SYCL.
    ocloc("-file k.cl -device pvc -spv_only -output k");
    ocloc(&format!("-file k.spv -spirv_input -output k.out {flags}"));
    with_code("spir64_gen", std::fs::read(scratch.path("k.out")).unwrap())
}

pub fn for_battlemage() -> MadeUp {
    static IMAGE: OnceLock<MadeUp> = OnceLock::new();
    IMAGE.get_or_init(|| from_ocloc("-device bmg-g21")).clone()
}

fn only_for(image: MadeUp, target: &str) -> MadeUp {
    image.with(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, PropertyValue::bytes(target))
}

fn summary(images: &[MadeUp]) -> Arc<Library> {
    let input = Input::host_file(Path::new("made-up.o"), object(images));
    Library::summarize(&input.read(Purpose::Verdicts).unwrap(), &Arc::new(DeviceConfig::builtin()))
}

fn verdict_on(kernel: &str, images: &[MadeUp], name: &str, runtime: Runtime) -> Verdict {
    let catalog = Catalog::new(vec![summary(images)]);
    catalog.verdicts(device(name).facts(), Some(runtime)).by_kernel()[kernel].verdict.clone()
}

fn stock_reason(images: &[MadeUp], name: &str) -> String {
    reason::full(&verdict_on(KERNEL, images, name, Runtime::Sycl).reason, device(name).facts())
}

/// Under the stock rules, then under the library's.
fn outcomes(images: &[MadeUp], name: &str) -> String {
    let of = |runtime| verdict_on(KERNEL, images, name, runtime).reason.cause.outcome().name();
    format!("{} {}", of(Runtime::Sycl), of(Runtime::Fatlink))
}

#[test]
fn the_spirv_inside_gpu_code_serves_other_gpus() {
    let image = [for_battlemage()];
    assert_eq!(outcomes(&image, "intel_gpu_bmg_g21"), "native native");
    assert_eq!(outcomes(&image, "intel_gpu_lnl_m"), "native native");
    assert_eq!(outcomes(&image, "intel_gpu_pvc"), "jit jit");
    assert_eq!(outcomes(&image, "spir64_x86_64"), "no-image no-image");
    assert_eq!(outcome(&image, "intel_gpu_pvc"), "Jit spir64");
    let reason = stock_reason(&image, "intel_gpu_pvc");
    assert!(
        reason.starts_with("JIT from the SPIR-V inside the intel_gpu_bmg_g21 image"),
        "{reason}"
    );

    // The library prefers a SPIR-V image. The runtime prefers GPU code, even if that cannot run.
    let both = [for_battlemage(), spirv()];
    assert_eq!(verdict_on(KERNEL, &both, "intel_gpu_pvc", Runtime::Fatlink).image, Some(1));
    assert_eq!(verdict_on(KERNEL, &both, "intel_gpu_pvc", Runtime::Sycl).image, Some(0));
    let bare = [from_ocloc("-device bmg-g21 -exclude_ir"), spirv()];
    assert_eq!(outcomes(&bare, "intel_gpu_pvc"), "no-image jit");
}

#[test]
fn the_driver_finds_an_archives_members_by_name() {
    let numbered = [from_ocloc("-device bmg-g21,pvc")];
    assert_eq!(outcomes(&numbered, "intel_gpu_bmg_g21"), "native native");
    assert_eq!(outcomes(&numbered, "intel_gpu_lnl_m"), "jit jit");
    assert_eq!(outcomes(&[from_ocloc("-device bmg,pvc")], "intel_gpu_lnl_m"), "native native");

    let usability = |name| {
        rules::usability(
            &summary(&numbered).images().next().unwrap(),
            device(name).facts().description(),
        )
    };
    assert_eq!(usability("intel_gpu_lnl_m"), Usability::Usable { native: vec![], jit: true });
    // The binary is for the last stepping, and the earlier ones compile.
    assert_eq!(usability("intel_gpu_pvc"), Usability::Usable { native: vec![1], jit: true });
    assert_eq!(usability("nvidia_gpu_sm_90"), Usability::OtherDevice);
}

#[test]
fn the_runtime_compares_compile_target_for_equality() {
    let image = [only_for(for_battlemage(), "intel_gpu_bmg_g21")];
    assert_eq!(outcomes(&image, "intel_gpu_bmg_g21"), "native native");
    assert_eq!(outcomes(&image, "intel_gpu_lnl_m"), "no-image native");
    assert_eq!(outcomes(&image, "intel_gpu_pvc"), "no-image no-image");
    let reason = stock_reason(&image, "intel_gpu_lnl_m");
    assert!(reason.ends_with("uses the intel_gpu_bmg_g21 image on that device only"), "{reason}");
    assert_eq!(outcomes(&[only_for(cpu(8), "intel_cpu_spr")], "intel_cpu_spr"), "native native");
}

#[test]
fn the_runtime_has_no_second_choice() {
    let needy = [intel("dg1").needs(&["fp64"]), spirv()];
    assert_eq!(outcomes(&needy, "intel_gpu_dg1"), "unsupported jit");
    assert_eq!(outcomes(&[intel("pvc").padded_to(0), spirv()], "intel_gpu_pvc"), "no-image jit");
    assert_eq!(outcomes(&[cpu(9), spirv()], "intel_cpu_spr"), "no-image jit");
    assert_eq!(outcomes(&[cpu(3), cpu(9)], "intel_cpu_spr"), "no-image native");
    assert_eq!(outcomes(&[cpu(9), cpu(3)], "intel_cpu_spr"), "native native");
    for images in [[nvidia("86"), nvidia("90")], [nvidia("90"), nvidia("86")]] {
        assert_eq!(outcomes(&images, "nvidia_gpu_sm_86"), "no-image native");
        assert_eq!(outcomes(&images, "nvidia_gpu_sm_90"), "jit native");
    }
}

#[test]
fn a_kernel_that_the_binary_lacks_has_no_image() {
    let image = [for_battlemage().kernels(&[KERNEL, "removed"])];
    for runtime in [Runtime::Sycl, Runtime::Fatlink] {
        let of = |kernel| {
            verdict_on(kernel, &image, "intel_gpu_bmg_g21", runtime).reason.cause.outcome()
        };
        assert_eq!([of(KERNEL), of("removed")], [Outcome::Native, Outcome::NoImage]);
    }
}

#[test]
fn a_long_chain_of_imports_is_walked_once() {
    const LENGTH: usize = 3000;
    let mark = || PropertyValue::U32(1);
    let link = |index: usize| {
        let (kernel, own, next) =
            (format!("k{index}"), format!("f{index}"), format!("f{}", index + 1));
        let image = spirv().kernels(&[&kernel, &own]).with(names::EXPORTED_SYMBOLS, &own, mark());
        image.with(names::IMPORTED_SYMBOLS, &next, mark())
    };
    let last = format!("f{LENGTH}");
    let end = spirv().kernels(&[&last]).with(names::EXPORTED_SYMBOLS, &last, mark());
    let files = [summary(&Vec::from_iter((0..LENGTH).map(link))), summary(&[end])];
    let gpu = device("intel_gpu_pvc");
    for runtime in [Runtime::Sycl, Runtime::Fatlink] {
        let whole = Catalog::new(files.to_vec());
        let whole = whole.outcomes(gpu.facts(), Some(runtime));
        assert_eq!((whole.counts().jit, whole.jit_bytes()), (LENGTH, 20 * (LENGTH as u64 + 1)));
        let broken = Catalog::new(files[..1].to_vec());
        let broken = broken.verdicts(gpu.facts(), Some(runtime)).groups;
        assert!(broken.iter().all(|group| group.verdict.reason.missing_import() == Some(&last)));
    }
}
