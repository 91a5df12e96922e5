//! Verdicts for one device, and for an image that several devices could load.

use fatlink_device_config::{DeviceConfig, Support, aspect_by_name};
use fatlink_image_format::Requirements;

fn aspects(names: &[&str]) -> Requirements {
    let aspects = names.iter().map(|name| aspect_by_name(name).unwrap()).collect();
    Requirements { aspects, ..Requirements::default() }
}

fn work_group(sizes: &[u64]) -> Requirements {
    Requirements { work_group_size: sizes.to_vec(), ..Requirements::default() }
}

fn arguments(bytes: u32) -> Requirements {
    Requirements { argument_bytes: Some(bytes), ..Requirements::default() }
}

fn words(verdict: Support) -> String {
    match verdict {
        Support::Yes => "yes".to_owned(),
        Support::Unknown => "unknown".to_owned(),
        Support::No(unmet) => unmet.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
    }
}

fn on_device(target: &str, needs: &Requirements) -> String {
    words(DeviceConfig::builtin().get(target).unwrap().evaluate(needs))
}

fn as_image(layer: &str, target: &str, needs: &Requirements) -> String {
    let mut config = DeviceConfig::builtin();
    config.layer("layer", layer.as_bytes()).unwrap();
    words(config.evaluate_image(config.get(target).unwrap(), needs))
}

#[test]
fn every_unmet_requirement_is_reported_in_the_runtimes_order() {
    let needs = Requirements {
        fixed_targets: vec![1, 3],
        sub_group_size: Some(64),
        work_group_size: vec![32, 32],
        joint_matrix: vec!["matrix_type::sint8,use::a,8,32".to_owned()],
        argument_bytes: Some(2049),
        ..aspects(&["cpu", "fp16", "fp64", "ext_oneapi_graph"])
    };
    let expected = [
        "aspect cpu",
        "aspect fp64",
        "joint_matrix<sint8, use::a, 8, 32>",
        "work-group size 1024 (the limit is 512)",
        "sub-group size 64 (the device has 8, 16, 32)",
        "one of the fixed targets cpu, accelerator",
        "2049 bytes of kernel arguments (the limit is 2048)",
    ];
    assert_eq!(on_device("intel_gpu_tgllp", &needs), expected.join("; "));
    assert_eq!(on_device("spir64", &needs), "unknown");
}

#[test]
fn yes_needs_every_requirement_to_be_known() {
    assert_eq!(on_device("spir64", &Requirements::default()), "yes");
    assert_eq!(on_device("intel_gpu_pvc", &aspects(&["gpu", "fp64"])), "yes");
    assert_eq!(on_device("intel_gpu_pvc", &aspects(&["gpu", "ext_oneapi_graph"])), "unknown");
}

#[test]
fn limits_are_inclusive_and_sizes_do_not_overflow() {
    assert_eq!(on_device("intel_gpu_dg1", &arguments(2048)), "yes");
    assert_eq!(on_device("spir64_x86_64", &arguments(16)), "yes");
    assert_eq!(on_device("spir64_x86_64", &arguments(5008)), "unknown");
    assert_eq!(on_device("intel_gpu_pvc", &work_group(&[4, 16, 16])), "yes");
    assert_eq!(on_device("nvidia_gpu_sm_86", &work_group(&[128, 1, 1])), "yes");
    let deep = "work-group size 128 along z (the limit is 64)";
    assert_eq!(on_device("nvidia_gpu_sm_86", &work_group(&[1, 1, 128])), deep);
    let huge = format!("work-group size {} (the limit is 1024)", u64::MAX);
    assert_eq!(on_device("nvidia_gpu_sm_86", &work_group(&[1 << 32, 1 << 32])), huge);
}

#[test]
fn esimd_ignores_the_sub_group_size() {
    let needs = Requirements { sub_group_size: Some(1), esimd: true, ..Requirements::default() };
    assert_eq!(on_device("intel_gpu_pvc", &needs), "yes");
}

#[test]
fn one_fixed_target_is_enough() {
    let fixed = |targets: &[u32]| Requirements { fixed_targets: targets.to_vec(), ..aspects(&[]) };
    assert_eq!(on_device("intel_gpu_pvc", &fixed(&[1, 2])), "yes");
    assert_eq!(on_device("intel_gpu_pvc", &fixed(&[1, 999])), "unknown");
    assert_eq!(on_device("intel_gpu_pvc", &fixed(&[0x030f_0007])), "yes");
    assert_eq!(on_device("spir64_gen", &fixed(&[0x030f_0007])), "unknown");
    let other = "one of the fixed targets 12.60.7";
    assert_eq!(on_device("intel_gpu_dg1", &fixed(&[0x030f_0007])), other);
}

#[test]
fn matrix_shapes_are_matched_by_role() {
    let matrix = |shape: &str| Requirements {
        joint_matrix: vec![format!("matrix_type::{shape}")],
        ..Requirements::default()
    };
    for (shape, pvc, dg2) in [
        ("sint8,use::a,5,32", true, true),
        ("sint8,use::a,9,32", false, false),
        ("uint8,use::b,32,16", true, false),
        ("uint8,use::b,32,8", false, true),
        ("sint32,use::accumulator,8,16", true, false),
        ("tf32,use::a,8,8", true, false),
    ] {
        let offered = |target| on_device(target, &matrix(shape)) == "yes";
        assert_eq!((offered("intel_gpu_pvc"), offered("intel_gpu_acm_g10")), (pvc, dg2), "{shape}");
    }
    assert_eq!(on_device("intel_gpu_pvc", &matrix("fp4,use::a,8,64")), "unknown");
}

#[test]
fn multiply_add_sizes_come_as_m_k_n() {
    let types = "matrix_type::sint8,matrix_type::uint8,matrix_type::sint32,matrix_type::sint32";
    let mad = |sizes| Requirements {
        joint_matrix_mad: vec![format!("{types},{sizes}")],
        ..Requirements::default()
    };
    assert_eq!(on_device("intel_gpu_pvc", &mad("8,32,16")), "yes");
    let swapped = "joint_matrix_mad<sint8, uint8, sint32, sint32, 8, 16, 32>";
    assert_eq!(on_device("intel_gpu_pvc", &mad("8,16,32")), swapped);
}

#[test]
fn ptx_is_kept_for_the_later_gpus_that_run_it() {
    let fp16 = aspects(&["fp16"]);
    assert_eq!(on_device("nvidia_gpu_sm_50", &fp16), "aspect fp16");
    assert_eq!(as_image("", "nvidia_gpu_sm_50", &fp16), "unknown");
    // Every GPU in the table refuses this one, and one that is not in the table may not.
    assert_eq!(as_image("", "nvidia_gpu_sm_86", &work_group(&[2048])), "unknown");
    assert_eq!(as_image("", "nvidia_gpu_sm_120f", &work_group(&[2048])), "unknown");
    assert!(as_image("", "nvidia_gpu_sm_90a", &work_group(&[2048])).contains("limit is 1024"));
    assert_eq!(as_image("", "nvidia_gpu_sm_50", &aspects(&["cpu"])), "aspect cpu");
}

#[test]
fn arguments_that_the_back_end_refuses_are_no_whatever_later_gpus_allow() {
    assert!(as_image("", "nvidia_gpu_sm_60", &arguments(5008)).contains("limit is 4352"));
    assert_eq!(as_image("", "nvidia_gpu_sm_70", &arguments(5008)), "yes");
}

#[test]
fn an_intel_binary_is_kept_for_the_gpus_that_accept_it() {
    let fp16 = aspects(&["fp16"]);
    let lacking = |target| as_image(&format!("{target}: {{absent-aspects: fp16}}"), target, &fp16);
    assert_eq!(lacking("intel_gpu_acm_g10"), "unknown");
    assert_eq!(lacking("intel_gpu_acm_g11"), "aspect fp16", "the relation is one-way");
    assert_eq!(as_image("", "intel_gpu_acm_g10", &aspects(&["fp64"])), "aspect fp64");
}

#[test]
fn generic_targets_refuse_only_what_no_member_has() {
    for target in ["spir64", "spir64_gen", "nvptx64", "amdgcn", "spir64_x86_64"] {
        let needs = aspects(&["fp16", "fp64", "atomic64", "ext_intel_matrix"]);
        assert_eq!(as_image("", target, &needs), "unknown", "{target}");
    }
    assert_eq!(as_image("", "spir64_gen", &aspects(&["cpu"])), "aspect cpu");
    assert_eq!(as_image("", "spir64_x86_64", &aspects(&["gpu"])), "aspect gpu");
}

#[test]
fn another_kernels_size_is_a_no_only_where_the_back_end_refuses_the_image() {
    let config = DeviceConfig::builtin();
    let verdict = |name, needs: &Requirements| config.get(name).unwrap().evaluate(needs);
    let narrow = Requirements { other_sub_group_sizes: vec![8], ..Requirements::default() };
    assert!(verdict("intel_gpu_pvc", &narrow).is_no());
    assert_eq!(verdict("nvidia_gpu_sm_86", &narrow), Support::Unknown);
    let with = |sizes: &[_]| Requirements {
        other_work_group_sizes: sizes.into(),
        ..Requirements::default()
    };
    let [huge, small] = [[4096, 1, 1], [1, 1, 1]];
    assert_eq!(verdict("nvidia_gpu_sm_86", &with(&[small])), Support::Yes);
    assert_eq!(verdict("nvidia_gpu_sm_86", &with(&[small, huge])), Support::Unknown);
    assert!(verdict("nvidia_gpu_sm_86", &with(&[huge, [2048, 2, 1]])).is_no());
}

#[test]
fn a_compiler_may_name_a_gpu_that_is_newer_than_the_table() {
    let mut config = DeviceConfig::builtin();
    assert!(!config.admit_from_compiler("intel_gpu_pvc") && !config.admit_from_compiler("other"));
    for name in ["intel_gpu_future", "intel_cpu_future", "nvidia_gpu_sm_990", "amd_gpu_gfx9900"] {
        assert!(config.admit_from_compiler(name), "{name}");
        let verdict = config.evaluate_image(config.get(name).unwrap(), &aspects(&["fp64", "fp16"]));
        assert!(!verdict.is_no(), "{name}");
    }
}
