//! Which code each kind of device gets.

use crate::made_up::*;

fn on_nvidia(images: &[MadeUp], capability: &str) -> String {
    outcome(images, &format!("nvidia_gpu_sm_{capability}")).replace("nvidia_gpu_", "")
}

#[test]
fn nvidia_code_is_native_in_its_generation_and_compiled_on_later_ones() {
    for (built, capability, expected) in [
        ("86", "86", "Exact sm_86"),
        ("86", "89", "Compatible sm_86"),
        ("86", "90", "Jit sm_86"),
        ("86", "80", "NoImage"),
        ("86 90", "90", "Exact sm_90"),
        ("80 86 75", "89", "Compatible sm_86"),
        ("80 90 86", "120", "Jit sm_90"),
        ("90 90a", "90", "Exact sm_90a"),
        ("90a", "100", "NoImage"),
        ("90a 80", "100", "Jit sm_80"),
        ("100f", "103", "Compatible sm_100f"),
        ("100f", "120", "NoImage"),
    ] {
        let images: Vec<_> = built.split(' ').map(nvidia).chain([spirv()]).collect();
        assert_eq!(on_nvidia(&images, capability), expected, "{built} on {capability}");
    }
}

#[test]
fn the_code_of_a_fatbin_counts_and_not_what_its_label_suggests() {
    let cubin_only = fatbin("sm_86").labelled("nvidia_gpu_sm_86");
    assert_eq!(on_nvidia(std::slice::from_ref(&cubin_only), "90"), "NoImage");
    assert_eq!(on_nvidia(&[cubin_only, nvidia("80")], "90"), "Jit sm_80");
    assert_eq!(on_nvidia(&[fatbin("compute_90"), fatbin("compute_80 sm_90")], "90"), "Exact sm_90");
    let several = [fatbin("sm_80 sm_86 compute_75")];
    assert_eq!(on_nvidia(&several, "89"), "Compatible sm_86");
    assert_eq!(selector(&several).images()[0].target(), "nvptx64");
}

#[test]
fn intel_binaries_serve_their_own_gpu_and_its_listed_partners() {
    let on = |built: &str, gpu: &str| {
        let images: Vec<_> = built.split(' ').map(intel).chain([spirv()]).collect();
        outcome(&images, &format!("intel_gpu_{gpu}")).replace("intel_gpu_", "")
    };
    assert_eq!(on("acm_g10 acm_g11", "acm_g11"), "Exact acm_g11");
    assert_eq!(on("acm_g10 pvc", "acm_g11"), "Compatible acm_g10");
    assert_eq!(on("acm_g11", "acm_g10"), "Jit spir64");
    assert_eq!(on("pvc", "pvc_vg"), "Jit spir64");
    assert_eq!(on("bmg_g21", "lnl_m"), "Compatible bmg_g21");
    assert_eq!(outcome(&[intel("pvc")], "intel_gpu_dg1"), "NoImage");
}

#[test]
fn amd_code_needs_its_processor_and_its_settings() {
    let (gfx90a, gfx1100, gfx9_generic, gfx11_generic) = (0x3f, 0x41, 0x51, 0x54);
    let (xnack_off, xnack_on) = (2 << 8, 3 << 8);
    let on = |built: &[u32], gpu: &str| {
        let images: Vec<_> = built.iter().map(|&flags| amd(flags)).chain([spirv()]).collect();
        outcome(&images, &format!("amd_gpu_{gpu}")).replace("amd_gpu_", "")
    };
    assert_eq!(on(&[gfx11_generic, gfx1100], "gfx1100"), "Exact gfx1100");
    assert_eq!(on(&[gfx11_generic, gfx1100], "gfx1101"), "Compatible gfx11_generic");
    assert_eq!(on(&[gfx9_generic], "gfx906"), "Compatible gfx9_generic");
    assert_eq!(on(&[gfx9_generic], "gfx90a"), "NoImage");
    assert_eq!(on(&[gfx90a], "gfx942"), "NoImage");
    assert_eq!(on(&[gfx90a], "gfx90a:xnack+"), "Exact gfx90a");
    assert_eq!(on(&[gfx90a | xnack_on], "gfx90a:sramecc-:xnack+"), "Exact gfx90a");
    assert_eq!(on(&[gfx90a | xnack_off], "gfx90a:xnack+"), "NoImage");
    assert_eq!(on(&[gfx90a | xnack_on], "gfx90a"), "NoImage");
}

#[test]
fn a_cpu_gets_the_highest_instruction_set_that_it_has() {
    let images = [cpu(3), cpu(9), cpu(4), spirv()];
    let selector = selector(&images);
    let chosen = |name| {
        let choice = selector.select(KERNEL, &device(name), None).unwrap();
        let position = selector.images().iter().position(|image| image == choice.image());
        (position.unwrap(), choice.doubt().is_some())
    };
    assert_eq!(chosen("intel_cpu_gnr"), (1, false));
    assert_eq!(chosen("intel_cpu_spr"), (2, false));
    assert_eq!(chosen("spir64_x86_64"), (0, false));
    let demanding =
        crate::made_up::selector(&[cpu(4)]).select(KERNEL, &device("spir64_x86_64"), None);
    assert!(demanding.unwrap().doubt().unwrap().contains("-march=avx512"));
    assert_eq!(outcome(&[cpu(9), spirv()], "intel_cpu_spr"), "Jit spir64");
    assert_eq!(outcome(&[cpu(77)], "intel_cpu_gnr"), "NoImage");
}

#[test]
fn requirements_take_part_in_choosing() {
    let (native, portable) = (intel("dg1").needs(&["fp64"]), spirv().needs(&["fp64"]));
    assert_eq!(outcome(&[native.clone(), spirv()], "intel_gpu_dg1"), "Jit spir64");
    assert_eq!(outcome(&[native.clone(), intel("dg1")], "intel_gpu_dg1"), "Exact intel_gpu_dg1");
    assert_eq!(outcome(&[native.placeholder(), portable], "intel_gpu_dg1"), "Unsupported");
}

#[test]
fn a_placeholder_is_passed_over_when_the_device_meets_its_requirements() {
    let placeholder = intel("pvc").needs(&["fp64"]).placeholder();
    let portable = spirv().needs(&["fp64"]);
    assert_eq!(outcome(&[placeholder.clone(), portable], "intel_gpu_pvc"), "Jit spir64");
    assert_eq!(outcome(&[placeholder], "intel_gpu_pvc"), "NoImage");
    assert_eq!(outcome(&[intel("pvc").padded_to(0), spirv()], "intel_gpu_pvc"), "Jit spir64");
}

#[test]
fn code_that_no_driver_takes_is_never_chosen() {
    let bitcode = || b"BC\xc0\xde....".to_vec();
    let embedded_ir = with_code("llvm_nvptx64", bitcode()).labelled("nvidia_gpu_sm_90");
    assert_eq!(on_nvidia(&[embedded_ir], "90"), "NoImage");
    assert_eq!(outcome(&[with_code("spir64", bitcode())], "intel_gpu_pvc"), "NoImage");
    assert_eq!(on_nvidia(&[nvidia("90").padded_to(40), nvidia("80")], "90"), "Jit sm_80");
    let junk = |target| with_code(target, b"junk".to_vec());
    assert_eq!(on_nvidia(&[junk("nvptx64").labelled("nvidia_gpu_sm_90")], "90"), "NoImage");
    assert_eq!(outcome(&[junk("spir64")], "intel_gpu_pvc"), "NoImage");
}

#[test]
fn an_image_whose_target_fits_and_whose_code_does_not_says_so() {
    let junk = |target| with_code(target, b"junk".to_vec());
    let labelled = |code| fatbin(code).labelled("nvidia_gpu_sm_86");
    for (image, name, ending) in [
        (
            with_code("spir64", b"BC\xc0\xde".to_vec()),
            "intel_gpu_pvc",
            "holds no code that a driver loads",
        ),
        (junk("spir64"), "intel_gpu_pvc", "is in no format that fatlink knows"),
        (junk("spir64_gen"), "intel_gpu_pvc", "is in no format that fatlink knows"),
        (labelled("sm_86"), "nvidia_gpu_sm_90", "holds only a cubin for sm_86"),
        (
            labelled("sm_90 compute_90"),
            "nvidia_gpu_sm_86",
            "holds only a cubin for sm_90 and PTX for sm_90",
        ),
    ] {
        let error = selector(&[image]).select(KERNEL, &device(name), None).unwrap_err().to_string();
        assert!(error.ends_with(ending), "{error}");
    }
}
