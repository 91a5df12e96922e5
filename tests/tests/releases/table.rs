//! Holds the table of releases, and the Intel GPUs, against the installed headers and `ocloc`.

use fatlink_device_config::{DeviceConfig, IpVersion};
use fatlink_image_format::{AspectId, Release};
use fatlink_tests::Dpcpp;

use crate::*;

/// The first two arguments of each use of a macro whose name starts with `prefix`.
fn macro_uses(header: &Path, prefix: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(header).unwrap();
    let uses = text.split(prefix).skip(1).filter_map(|text| {
        let mut arguments = text.split_once('(')?.1.split([',', ')']).map(str::trim);
        Some((arguments.next()?.to_owned(), arguments.next()?.to_owned()))
    });
    uses.collect()
}

#[test]
fn each_installed_release_agrees_with_its_row() {
    let compilers =
        ["2024.2.1", "2025.1.0", "2025.2.0", "2025.3.2"].map(|it| (it, Dpcpp(it).root()));
    for (version, root) in compilers.into_iter().chain([("2026.2.0", runtime())]) {
        let release: Release = version.parse().unwrap();
        assert!(root.join(format!("lib/libsycl.so.{}", release.runtime)).exists(), "{version}");
        assert!(
            !found(&Scratch::default(), &root.join(release.device_libraries), "*.bc").is_empty()
        );
        let headers = ["aspects.def", "aspects_deprecated.def"];
        let headers = headers.map(|name| root.join("include/sycl/info").join(name));
        let uses = headers.iter().flat_map(|header| macro_uses(header, "__SYCL_ASPECT"));
        let numbered: Vec<_> =
            uses.filter_map(|(name, it)| Some((name, it.parse().ok()?))).collect();
        assert!(numbered.len() > 60, "{version}");
        for (name, number) in numbered {
            let aspect = AspectId::named(&name).unwrap_or_else(|| panic!("{version} has {name}"));
            assert_eq!(
                (release.aspect(number), release.aspect_number(aspect)),
                (aspect, Some(number))
            );
        }
    }
}

#[test]
fn every_architecture_of_the_2026_runtime_is_in_the_table() {
    let header = runtime().join("include/sycl/ext/oneapi/experimental/device_architecture.def");
    let config = DeviceConfig::builtin();
    let mut uses = macro_uses(&header, "__SYCL_ARCHITECTURE");
    uses.retain(|(name, _)| name.contains("pu_"));
    assert!(uses.len() > 130);
    for (name, value) in uses {
        let canonical = if value.starts_with("0x") { &name } else { &value };
        assert_eq!(config.get(&name).unwrap().name, *canonical);
    }
}

#[test]
fn the_intel_rows_agree_with_ocloc() {
    let (scratch, mut config) = (Scratch::default(), DeviceConfig::builtin());
    scratch.command("ocloc").words("query SUPPORTED_DEVICES").succeeds();
    let report = fs::read_to_string(&found(&scratch, scratch.root(), "*.yaml")[0]).unwrap();
    let hex = |text: &str| IpVersion(u32::from_str_radix(&text[2..], 16).unwrap());
    let (mut version, mut pci_ids, mut acronyms) = (IpVersion(0), 0, 0);
    for line in report.lines() {
        match line.trim().split_once(": ") {
            Some(("- ip", number)) => version = hex(number),
            Some(("device_id", id)) => {
                assert!(config.get(id).unwrap().ip_versions.contains(&version), "{id} {version}");
                pci_ids += 1;
            }
            Some((name, number)) if number.starts_with("0x") && name != "pvc-sdv" => {
                assert_eq!(config.get(name).unwrap().built_for(), Some(hex(number)), "{name}");
                acronyms += 1;
            }
            _ => {}
        }
    }
    assert!(pci_ids > 100 && acronyms > 40, "{report}");

    let help = scratch.command("ocloc").words("ids --help").succeeds().stdout;
    let names = help.split_once("All supported acronyms:").unwrap().1.trim().trim_end_matches('.');
    let is_generation = |name: &str| name.starts_with("xe") || name.starts_with("gen");
    for name in names.split(", ").filter(|name| !is_generation(name)) {
        assert_eq!(config.admit(name), None, "{name}");
        let device = config.get(name).unwrap();
        // The report above covers the others.
        if name.matches('-').count() > 1 || name.ends_with(['0', '1']) {
            let answer = scratch.command("ocloc").args(["ids", name]).succeeds().stdout;
            let version = IpVersion::parse(answer.lines().nth(1).unwrap()).unwrap();
            assert!(
                device.ip_versions.is_empty() || device.ip_versions.contains(&version),
                "{name}"
            );
        }
    }
}

#[test]
fn every_gpu_of_llvm_23_is_in_the_table_and_is_recognised_in_its_code() {
    let (scratch, config) = (Scratch::default(), DeviceConfig::builtin());
    let processors = |triple: &str| {
        let help = llvm_23(&scratch, "llc").args(["-mtriple", triple, "-mcpu=help"]).ran().stderr;
        let list = help.split_once("Available features").unwrap().0;
        let names = list.lines().filter_map(|line| line.split_whitespace().next());
        names.map(str::to_owned).collect::<Vec<_>>()
    };
    // DPC++ starts at sm_50.
    let is_older = |name: &str| name.len() == 5 && name < "sm_50";
    let nvidia =
        processors("nvptx64").into_iter().filter(|it| it.starts_with("sm_") && !is_older(it));
    let amd: Vec<_> = processors("amdgcn").into_iter().filter(|it| it.starts_with("gfx")).collect();
    assert!(amd.len() > 50);
    nvidia.chain(amd.clone()).for_each(|name| _ = config.get(&name).unwrap());

    scratch.write("empty.s", "");
    for name in amd.iter().filter(|name| name.starts_with("gfx1")) {
        let mut assemble = llvm_23(&scratch, "llvm-mc");
        assemble
            .words("-triple amdgcn-amd-amdhsa -filetype=obj empty.s -o empty.o -mcpu")
            .arg(name);
        assemble.succeeds();
        let content = fatlink_image_format::Content::identify(&scratch.read("empty.o")).unwrap();
        assert!(format!("{content:?}").contains(&format!("{name:?}")), "{name}: {content:?}");
    }
}
