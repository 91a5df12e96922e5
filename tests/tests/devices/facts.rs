//! Holds the built-in table against the real CPU device, compiler and back ends.

use std::fs;

use fatlink_device_config::{DeviceConfig, Family, Support, aspect_by_name, aspect_name};
use fatlink_image_format::{Release, Requirements};
use fatlink_tests::{Dpcpp, OLD_OCLOC, Run, Scratch, repository, toolchain_part};

#[test]
fn the_table_never_says_no_where_the_cpu_device_says_yes() {
    let scratch = Scratch::default();
    let source = repository().join("tests/fixtures/devices/report_cpu.cpp");
    let object = Dpcpp::default().compile(&source, "-c -w");
    scratch.icpx().arg(object).words("-o report").succeeds();
    let report = scratch.program("report").succeeds().stdout;

    // Requirements, and whether the device meets them.
    let mut answers = Vec::new();
    let mut sub_group_sizes = Vec::new();
    for line in report.lines() {
        let words: Vec<_> = line.split(' ').collect();
        let number = |index: usize| words[index].parse::<u32>().unwrap();
        let mut needs = Requirements::default();
        match words[0] {
            "aspect" => {
                assert_eq!(aspect_name(Release::DEFAULT.aspect(number(1))), Some(words[3]));
                needs.aspects = vec![Release::DEFAULT.aspect(number(1))];
            }
            "sub-group" => sub_group_sizes.push(number(1)),
            "work-group" => needs.work_group_size = vec![number(1).into()],
            "axis" => {
                needs.work_group_size = vec![1; 3];
                needs.work_group_size[number(1) as usize] = number(2).into();
            }
            "arguments" => needs.argument_bytes = Some(number(1)),
            other => panic!("{other}"),
        }
        answers.push((needs, words[0] != "aspect" || number(2) == 1));
    }
    for size in 1..=256 {
        let needs = Requirements { sub_group_size: Some(size), ..Requirements::default() };
        answers.push((needs, sub_group_sizes.contains(&size)));
    }
    assert!(answers.iter().filter(|(needs, met)| *met && !needs.aspects.is_empty()).count() > 20);

    let config = DeviceConfig::builtin();
    let cpus = config.iter().filter(|device| device.family() == Family::Cpu);
    for device in cpus.chain(config.find("spir64")) {
        for (needs, met) in &answers {
            let verdict = device.evaluate(needs);
            assert!(!(*met && verdict.is_no()), "{}: {verdict:?}", device.name);
            // The named CPUs have matrix hardware, which this one may lack.
            if !device.name.starts_with("intel_cpu_") {
                assert!(*met || verdict != Support::Yes, "{}: {needs:?}", device.name);
            }
        }
    }
}

#[test]
fn every_architecture_and_alias_of_the_compiler_is_in_the_table() {
    let header = "include/sycl/ext/oneapi/experimental/device_architecture.def";
    let header = fs::read_to_string(Dpcpp::default().root().join(header)).unwrap();
    let config = DeviceConfig::builtin();
    let uses = header.split("__SYCL_ARCHITECTURE").filter_map(|text| {
        let (kind, rest) = text.split_once('(')?;
        let (name, value) = rest.split_once(')')?.0.split_once(',')?;
        Some((kind, name.trim(), value.trim()))
    });
    let mut checked = 0;
    for (kind, name, value) in uses.filter(|(_, name, _)| name.contains("pu_")) {
        let device = config.get(name).unwrap();
        if kind == "_ALIAS" {
            assert_eq!(device.name, value);
        } else if name.starts_with("intel_gpu_") {
            // The IP version sits above the lowest byte.
            let number = u64::from_str_radix(value.trim_start_matches("0x"), 16).unwrap();
            assert_eq!((&*device.name, u64::from(device.ip_versions[0].0)), (name, number >> 8));
        }
        checked += 1;
    }
    assert!(checked > 120, "only {checked} names were found");
}

#[test]
fn ocloc_builds_just_what_the_table_allows() {
    let scratch = Scratch::default();
    let config = DeviceConfig::builtin();
    let none = Requirements::default;
    let wide = |bytes: u32| {
        let table = format!("typedef struct {{ long at[{}]; }} Table;", bytes / 8 - 1);
        let source = format!("{table} kernel void k(Table t, global long *p) {{ *p = t.at[*p]; }}");
        (source, Requirements { argument_bytes: Some(bytes), ..none() })
    };
    let narrow =
        "__attribute__((intel_reqd_sub_group_size(8))) kernel void k(global int *p) { *p = 1; }";
    let kernels = [
        wide(2048),
        wide(2056),
        (narrow.to_owned(), Requirements { sub_group_size: Some(8), ..none() }),
        (
            "kernel void k(global double *p) { *p *= p[1]; }".to_owned(),
            Requirements { aspects: vec![aspect_by_name("fp64").unwrap()], ..none() },
        ),
    ];
    let current =
        ["tgllp", "acm-g10", "pvc", "bmg-g21", "nvl-s", "cri"].map(|name| ("ocloc", name));
    for (ocloc, name) in [(OLD_OCLOC, "skl")].into_iter().chain(current) {
        for (source, needs) in &kernels {
            scratch.write("k.cl", source);
            let ran = scratch.command(ocloc).words("compile -file k.cl -device").arg(name).ran();
            let verdict = config.by_ocloc_name(name).unwrap().evaluate(needs);
            assert_eq!(ran.status == Some(0), verdict == Support::Yes, "{name}: {source}\n{ran:?}");
        }
    }
}

#[test]
fn ptxas_has_the_tables_argument_limits() {
    let scratch = Scratch::default();
    let config = DeviceConfig::builtin();
    for processor in ["sm_50", "sm_62", "sm_70", "sm_90a", "sm_120f"] {
        let limit = config.by_target_cpu(processor).unwrap().max_argument_bytes.unwrap();
        for bytes in [limit, limit + 1] {
            let head = format!(".version 8.8\n.target {processor}\n.address_size 64\n");
            scratch.write("k.ptx", format!("{head}.entry k(.param .b8 p[{bytes}]) {{ ret; }}\n"));
            let mut ptxas = scratch.command(toolchain_part("cuda").join("sdk/bin/ptxas"));
            let ran = ptxas.args(["k.ptx", "-arch", processor]).ran();
            assert_eq!(ran.status == Some(0), bytes == limit, "{processor}: {bytes}\n{ran:?}");
        }
    }
}
