//! `check`, `audit`, `shrink`'s report and coverage in Rust and C give one answer about generated
//! files and devices. The Python package's tests do the same for it.

use std::collections::BTreeMap;

use fatlink_image_format::{PropertyValue, names};
use fatlink_image_selector::Coverage;
use fatlink_tests::{Dpcpp, Run, Scratch};
use serde_json::Value;

use crate::made_up::*;
use crate::support::{c_program, fixture};

const FILES: u64 = 12;
const KERNELS: [&str; 4] = ["_ZTS1A", "_ZTS1B", "_ZTS1C", "_ZTS1D"];
const DEVICES: [&str; 8] = [
    "intel_gpu_dg1",
    "intel_gpu_pvc",
    "intel_gpu_bmg_g21",
    "intel_gpu_lnl_m",
    "nvidia_gpu_sm_80",
    "nvidia_gpu_sm_90",
    "intel_cpu_spr",
    "spir64_x86_64",
];
/// In the order of the counts.
const OUTCOMES: [&str; 4] = ["native", "jit", "unsupported", "no_image"];

struct Dice(blake3::OutputReader);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        let mut byte = [0];
        self.0.fill(&mut byte);
        usize::from(byte[0]) % limit
    }
}

/// A module that imports one function, which is a decoration.
fn with_undefined_symbol() -> MadeUp {
    let words = [0x0723_0203_u32, 0x0001_0400, 0, 2, 0, 5 << 16 | 71, 1, 41, u32::from(b'f'), 1];
    with_code("spir64", words.map(u32::to_le_bytes).concat())
}

fn image(dice: &mut Dice) -> MadeUp {
    let image = match dice.below(10) {
        0..=2 => spirv(),
        3 => with_undefined_symbol(),
        4 => intel("dg1"),
        5 | 6 => intel("bmg_g21"),
        7 => nvidia("80"),
        8 => nvidia("90"),
        _ => cpu([3, 9][dice.below(2)]),
    };
    let first = dice.below(KERNELS.len());
    let image = image.kernels(&KERNELS[first..=first + dice.below(KERNELS.len() - first)]);
    match dice.below(8) {
        0 | 1 => image.needs(&["fp64"]),
        2 => image.needs(&["fp64"]).placeholder(),
        3 => image.with(names::DEVICE_REQUIREMENTS, "reqd_sub_group_size", PropertyValue::U32(8)),
        _ => image,
    }
}

/// An object, a library for libfatlink, or one for the SYCL runtime that launches a lost kernel.
fn generate(scratch: &Scratch, seed: u64, dice: &mut Dice) -> &'static str {
    let images = Vec::from_iter((0..3 + dice.below(5)).map(|_| image(dice)));
    scratch.write(
        "images.o",
        if dice.below(2) == 0 { object(&images) } else { compressed_object(&images) },
    );
    scratch.write("launch.c", "void _ZN4sycl3_V13runEv(const char *); void f(void) { _ZN4sycl3_V13runEv(\"_ZTS4Lost\"); }");
    let inputs = match seed % 3 {
        0 => return "images.o",
        1 => "",
        _ => "launch.c -Wl,--no-as-needed -lsycl",
    };
    let mut link = scratch.command("cc");
    link.words("-shared -fPIC images.o -o lib.so")
        .words(inputs)
        .arg("-L")
        .arg(Dpcpp::default().root().join("lib"))
        .succeeds();
    "lib.so"
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// For each device and kernel that is not native, the index of its outcome.
fn checked(scratch: &Scratch, file: &str, devices: &[&str]) -> BTreeMap<(String, String), usize> {
    let arguments = format!("check {file} --native --json --device {}", devices.join(","));
    let report = scratch.fatlink().words(&arguments).ran().json();
    let mut outcomes = BTreeMap::new();
    for problem in list(&report["problems"]) {
        let outcome = match problem["kind"].as_str().unwrap() {
            "clash" => continue,
            "jit" => 1,
            "unsupported" => 2,
            _ => 3,
        };
        // A lost kernel is reported once, for no device.
        for device in devices
            .iter()
            .filter(|&&device| problem["device"].is_null() || problem["device"] == device)
        {
            outcomes.insert(
                (device.to_string(), problem["kernel"].as_str().unwrap().to_owned()),
                outcome,
            );
        }
    }
    outcomes
}

#[test]
fn every_command_and_language_gives_the_same_counts() {
    let scratch = Scratch::default();
    c_program(&scratch, "counts", &[&fixture("counts.c")], "");
    let (mut seen, mut losses_seen) = ([0; 4], 0);
    for seed in 0..FILES {
        let dice = &mut Dice(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof());
        let file = generate(&scratch, seed, dice);
        let before = checked(&scratch, file, &DEVICES);
        let audit = scratch
            .fatlink()
            .words(&format!("audit {file} --json --device {}", DEVICES.join(",")))
            .succeeds()
            .json();
        let in_c = scratch.program("counts").arg(file).args(DEVICES).succeeds().stdout;
        let mut served = Vec::new();
        for ((name, row), in_c) in
            DEVICES.into_iter().zip(list(&audit["devices"])).zip(in_c.lines())
        {
            let coverage = Coverage::of_file(scratch.path(file), Some(&device(name))).unwrap();
            let counts =
                [coverage.native(), coverage.jit(), coverage.unsupported(), coverage.no_image()];
            let mut by_check = [audit["kernel_count"].as_u64().unwrap() as usize, 0, 0, 0];
            for (_, &outcome) in before.iter().filter(|((device, _), _)| device == name) {
                (by_check[0], by_check[outcome]) = (by_check[0] - 1, by_check[outcome] + 1);
            }
            let place = format!("file {seed} on {name}");
            assert_eq!(by_check, counts, "check of {place}");
            assert_eq!(
                OUTCOMES.map(|key| row[key].as_u64().unwrap() as usize),
                counts,
                "audit of {place}"
            );
            assert_eq!(row["jit_bytes"], coverage.jit_bytes(), "{place}");
            assert_eq!(in_c, format!("{counts:?}"), "C's coverage of {place}");
            seen = std::array::from_fn(|outcome| seen[outcome] + counts[outcome]);
            served.extend((counts[0] + counts[1] > 0).then_some(name));
        }
        if !served.is_empty() {
            losses_seen += hold_losses_against_check(
                &scratch,
                file,
                served[dice.below(served.len())],
                &before,
            );
        }
    }
    assert!(seen.iter().all(|&count| count >= 10) && losses_seen >= 10, "{seen:?}, {losses_seen}");
}

/// Returns how many losses there are.
fn hold_losses_against_check(
    scratch: &Scratch,
    file: &str,
    kept: &str,
    before: &BTreeMap<(String, String), usize>,
) -> u64 {
    let arguments = format!("shrink {file} --no-compress --json -o small --device {kept}");
    let report = scratch.fatlink().words(&arguments).succeeds().json();
    let (after, mut total) = (checked(scratch, "small", &DEVICES), 0);
    for device in DEVICES {
        let mut expected = [0; 3];
        for kernel in KERNELS {
            let key = (device.to_owned(), kernel.to_owned());
            match [before, &after].map(|outcomes| outcomes.get(&key).copied().unwrap_or(0)) {
                [0, 2 | 3] => expected[0] += 1,
                [0, 1] => expected[1] += 1,
                [1, 2 | 3] => expected[2] += 1,
                _ => {}
            }
        }
        let row = list(&report["losses"]).iter().find(|row| row["device"] == device);
        let reported = ["native_lost", "native_to_jit", "jit_lost"]
            .map(|key| row.map_or(0, |row| row[key].as_u64().unwrap()));
        assert_eq!(reported, expected, "{arguments}: {device}");
        total += expected.iter().sum::<u64>();
    }
    total
}
