//! The built-in table, and the ways to look an entry up.

use fatlink_device_config::*;

fn has(config: &DeviceConfig, target: &str, aspect: &str) -> Option<bool> {
    config.get(target).unwrap().aspects.has(aspect_by_name(aspect).unwrap())
}

#[test]
fn the_table_loads_without_warnings_and_names_its_sources() {
    let mut config = DeviceConfig::builtin();
    assert!(config.iter().all(|it| it.source.as_ref().is_some_and(|text| text.contains(' '))));
    let before: Vec<_> = config.iter().cloned().collect();
    assert_eq!(config.layer("again", include_bytes!("../devices.yaml")), Ok(vec![]));
    assert_eq!(config.iter().cloned().collect::<Vec<_>>(), before);
}

#[test]
fn no_built_in_list_of_aspects_claims_to_be_complete() {
    assert!(DeviceConfig::builtin().iter().all(|device| !device.aspects.complete));
}

#[test]
fn every_gpu_is_a_gpu_and_is_not_denied_usm() {
    let config = DeviceConfig::builtin();
    for device in config.iter().filter(|device| device.name.contains("_gpu_")) {
        assert_eq!(has(&config, &device.name, "gpu"), Some(true), "{}", device.name);
        assert_eq!(has(&config, &device.name, "cpu"), Some(false), "{}", device.name);
        assert_ne!(has(&config, &device.name, "usm_shared_allocations"), Some(false));
        assert!(device.sub_group_sizes.is_some(), "{}", device.name);
    }
}

#[test]
fn the_faults_of_the_stock_table_are_absent() {
    let config = DeviceConfig::builtin();
    assert_eq!(has(&config, "intel_gpu_pvc", "ext_intel_matrix"), Some(true));
    assert_eq!(has(&config, "intel_gpu_pvc", "ext_oneapi_private_alloca"), None);
    assert_eq!(has(&config, "intel_cpu_spr", "ext_intel_matrix"), Some(true));
    assert_eq!(has(&config, "spir64_x86_64", "ext_intel_matrix"), None);
    assert_eq!(has(&config, "spir64_gen", "fp64"), None);
    assert_eq!(has(&config, "amd_gpu_gfx942", "atomic64"), None);
    assert_eq!(has(&config, "amd_gpu_gfx1200", "fp64"), Some(true));
    let sizes = |target| config.get(target).unwrap().sub_group_sizes.clone().unwrap();
    assert_eq!(sizes("amd_gpu_gfx803"), [64]);
    assert_eq!(sizes("amd_gpu_gfx1100"), [32, 64]);
}

#[test]
fn names_aliases_versions_and_triples_find_their_target() {
    let config = DeviceConfig::builtin();
    for (typed, canonical) in [
        ("intel_gpu_tgl", "intel_gpu_tgllp"),
        ("Intel_GPU_DG2_G10", "intel_gpu_acm_g10"),
        ("intel_gpu_12_60_7", "intel_gpu_pvc"),
        ("x86_64", "spir64_x86_64"),
        ("pvc", "intel_gpu_pvc"),
        ("pvc-xt-c0", "intel_gpu_pvc"),
        ("0x0BD5", "intel_gpu_pvc"),
        ("8086:e20b", "intel_gpu_bmg_g21"),
        ("20.1.0", "intel_gpu_bmg_g21"),
        ("intel_gpu_20_1_0", "intel_gpu_bmg_g21"),
        ("50495488", "intel_gpu_dg1"),
        ("nvl-hx", "intel_gpu_nvl_s"),
        ("sm_86", "nvidia_gpu_sm_86"),
        ("gfx90a:xnack+", "amd_gpu_gfx90a"),
        ("spir64_gen-unknown-unknown", "spir64_gen"),
        ("nvptx64-nvidia-cuda", "nvptx64"),
        ("amdgcn-amd-amdhsa", "amdgcn"),
        ("amd_gpu_gfx11-generic", "amd_gpu_gfx11_generic"),
    ] {
        assert_eq!(config.get(typed).unwrap().name, canonical);
    }
    assert!(config.find("intel_gpu_12_60_3").is_none(), "another stepping needs other code");
    assert!(config.find(".intel").is_none());
}

#[test]
fn an_unknown_target_names_the_nearest() {
    let config = DeviceConfig::builtin();
    for (typed, nearest) in [
        ("intel_gpu_pcv", "intel_gpu_pvc"),
        ("gpu_pvc", "intel_gpu_pvc"),
        ("nvidia_gpu_sm86", "nvidia_gpu_sm_86"),
        ("spir46", "spir64"),
    ] {
        assert_eq!(config.get(typed).unwrap_err().nearest, nearest);
    }
}

#[test]
fn back_end_names_find_their_target() {
    let config = DeviceConfig::builtin();
    let name = |device: Option<&Device>| device.map(|it| it.name.clone()).unwrap_or_default();
    assert_eq!(name(config.by_ip_version(IpVersion(0x030f_0007))), "intel_gpu_pvc");
    assert_eq!(name(config.by_ip_version(IpVersion::new(12, 60, 9).unwrap())), "intel_gpu_pvc");
    assert_eq!(name(config.by_ip_version(IpVersion::new(99, 0, 0).unwrap())), "");
    assert_eq!(name(config.by_ocloc_name("dg2-g11")), "intel_gpu_acm_g11");
    assert_eq!(name(config.by_ocloc_name("12.10.0")), "intel_gpu_dg1");
    assert_eq!(name(config.by_ocloc_name("gen9")), "");
    assert_eq!(name(config.by_target_cpu("sm_120f")), "nvidia_gpu_sm_120f");
    assert_eq!(name(config.by_target_cpu("gfx90a:xnack+")), "amd_gpu_gfx90a");
    assert_eq!(target_for_cpu("sm_130").as_deref(), Some("nvidia_gpu_sm_130"));
    assert_eq!(target_for_cpu("x86-64"), None);
    assert_eq!(config.smallest_argument_limit(Family::IntelGpu), Some(2048));
    assert_eq!(config.smallest_argument_limit(Family::Cpu), None);
}

#[test]
fn targets_map_to_the_stock_runtimes_strings() {
    let config = DeviceConfig::builtin();
    for (target, string) in [
        ("intel_gpu_pvc", "spir64_gen"),
        ("nvidia_gpu_sm_90a", "nvptx64"),
        ("amd_gpu_gfx90a", "amdgcn"),
        ("intel_cpu_spr", "spir64_x86_64"),
        ("spirv64", "spir64"),
        ("spir", "spir"),
    ] {
        assert_eq!(config.get(target).unwrap().runtime_target(), string);
    }
}

#[test]
fn nvidia_code_runs_where_nvidia_says() {
    // Code, device, whether the cubin runs, whether the PTX runs.
    for (code, device, cubin, ptx) in [
        ("sm_80", "sm_89", true, true),
        ("sm_80", "sm_90", false, true),
        ("sm_86", "sm_80", false, false),
        ("sm_80", "sm_87", false, true),
        ("sm_87", "sm_87", true, true),
        ("sm_87", "sm_89", false, true),
        ("sm_70", "sm_72", false, true),
        ("sm_90a", "sm_90", true, true),
        ("sm_90a", "sm_100", false, false),
        ("sm_100f", "sm_103", true, true),
        ("sm_100f", "sm_101", false, false),
        ("sm_100f", "sm_120", false, false),
        ("sm_120a", "sm_121", false, false),
    ] {
        let [built, gpu] = [code, device].map(|name| Capability::parse(name).unwrap());
        let runs = (built.cubin_runs_on(gpu), built.ptx_runs_on(gpu));
        assert_eq!(runs, (cubin, ptx), "{code} on {device}");
    }
}

#[test]
fn every_entry_survives_being_written_and_read_under_another_name() {
    let builtin = DeviceConfig::builtin();
    let renamed = |(index, device): (usize, &Device)| Device {
        name: format!("copy_{index}"),
        aliases: Vec::new(),
        ..device.clone()
    };
    let copies: Vec<_> = builtin.iter().enumerate().map(renamed).collect();
    let mut config = builtin.clone();
    assert_eq!(config.layer("copies", to_yaml(&copies).as_bytes()), Ok(vec![]));
    for copy in &copies {
        assert_eq!(config.get(&copy.name).unwrap(), copy);
    }
}

#[test]
fn live_devices_are_written_as_a_file_that_loads() {
    let mut card = Device::new("Intel(R) Graphics [0xe20b]", Architecture::IntelGpu);
    card.ip_versions = vec![IpVersion::new(20, 1, 0).unwrap()];
    card.source = Some("driver: \"25.1\" # new".to_owned());
    let twin = Device { max_work_group_size: Some(512), ..card.clone() };
    let mut config = DeviceConfig::builtin();
    assert_eq!(config.layer("probe", to_yaml([&card, &card, &twin]).as_bytes()), Ok(vec![]));
    let added: Vec<_> = config.iter().skip(DeviceConfig::builtin().iter().count()).collect();
    let names: Vec<_> = added.iter().map(|device| device.name.as_str()).collect();
    assert_eq!(names, ["intel_r_graphics_0xe20b", "intel_r_graphics_0xe20b_2"]);
    assert_eq!((&added[0].source, &added[0].aspects), (&card.source, &card.aspects));
}

#[test]
fn names_that_the_table_lacks_are_admitted_with_their_familys_facts() {
    let mut config = DeviceConfig::builtin();
    for (typed, name, is_new) in [
        ("intel_gpu_40_1_0", "intel_gpu_40_1_0", true),
        ("40.1.0", "intel_gpu_40_1_0", false),
        ("pvc-xt-a0", "intel_gpu_pvc", false),
        ("sm_130a", "nvidia_gpu_sm_130a", true),
        ("amd_gpu_gfx1400", "amd_gpu_gfx1400", true),
    ] {
        assert_eq!(config.admit(typed).is_some(), is_new, "{typed}");
        assert_eq!(config.get(typed).unwrap().name, name);
    }
    assert_eq!(has(&config, "40.1.0", "gpu"), Some(true));
    assert_eq!(has(&config, "40.1.0", "fp64"), None);
    for slip in ["intel_gpu_pcv", "nvidia_gpu_gfx90a", "0x0001", "7"] {
        assert_eq!((config.admit(slip), config.find(slip)), (None, None), "{slip}");
    }
}

#[test]
fn a_familys_members_are_the_gpus_that_load_its_code() {
    let config = DeviceConfig::builtin();
    let members = |name| {
        let products = config.members(config.get(name).unwrap()).filter_map(Device::intel_product);
        products.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(members("bmg"), "bmg_g21 bmg_g31 lnl_m");
    assert_eq!(members("ptl"), "ptl_h ptl_u wcl nvl_s nvl_u");
    assert_eq!(members("bmg-g21"), "");
}

#[test]
fn triples_tell_their_family_and_processor() {
    for (text, family, processor) in [
        ("spir64_gen-unknown-unknown", Some(Family::IntelGpu), None),
        ("spir64_gen-unknown-unknown--bmg-g21", Some(Family::IntelGpu), Some("bmg-g21")),
        ("nvptx64-nvidia-cuda-sm_80", Some(Family::Nvidia), Some("sm_80")),
        ("amdgpu9.42-amd-amdhsa", Some(Family::Amd), None),
        ("x86_64-unknown-linux", None, None),
    ] {
        let triple = Triple::parse(text);
        assert_eq!((triple.family(), triple.processor), (family, processor), "{text}");
    }
}
