//! `--spec`.

use std::fmt::Write;

use fatlink_image_format::{Binary, names};
use fatlink_tests::{Run, Scratch};

use crate::programs::{build, run};
use crate::{assert_says, bundle, table};

const CPU: &str = "--no-fallback --targets spir64_x86_64";

/// `k.ll`: constants `c0` and up, each 1 by default, and a kernel that adds up the first `read`.
fn with_constants(count: usize, read: usize) -> Scratch {
    const GETTER: &str = "@_Z37__sycl_getScalar2020SpecConstantValueIiET_PKcPKvS4_";
    let pointer = "ptr addrspace(1)";
    let mut text = format!(
        "target triple = \"spir64_x86_64-unknown-unknown\"\n\
         declare spir_func i32 {GETTER}({pointer}, {pointer}, {pointer})\n"
    );
    let mut body = String::from("%sum0 = add i32 0, 0\n");
    for index in 0..count {
        let (name, next) = (format!("c{index}"), index + 1);
        writeln!(text, "@{name} = internal addrspace(1) constant {{ i32 }} {{ i32 1 }}").unwrap();
        let length = name.len() + 1;
        writeln!(
            text,
            "@{name}.id = private addrspace(1) constant [{length} x i8] c\"{name}\\00\""
        )
        .unwrap();
        if index < read {
            let arguments = format!("{pointer} @{name}.id, {pointer} @{name}, {pointer} %buffer");
            writeln!(body, "%{name} = call spir_func i32 {GETTER}({arguments})").unwrap();
            writeln!(body, "%sum{next} = add i32 %sum{index}, %{name}").unwrap();
        }
    }
    let scratch = Scratch::default();
    let kernel = format!(
        "define spir_kernel void @sum({pointer} %out, {pointer} %buffer) {{\n{body}\
         store i32 %sum{read}, {pointer} %out\nret void\n}}"
    );
    scratch.write("k.ll", text + &kernel);
    scratch
}

/// The values of the one variant in `device.o`, which the stock runtime must pass over.
fn baked(scratch: &Scratch) -> Vec<(String, u32)> {
    let object = scratch.read("device.o");
    let images = Binary::read(&object).unwrap().images;
    let [_, variant] = &images[..] else { panic!("{} images", images.len()) };
    let sets = variant.properties();
    assert_eq!(variant.sycl().target_string, "fatlink_variant");
    assert_eq!(
        sets.get(names::IMAGE_FACTS, names::TARGET).unwrap().as_str(),
        Some("spir64_x86_64")
    );
    assert_eq!(sets.get(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET), None);
    let values = sets.set("fatlink/baked constants").unwrap().iter();
    values.map(|(name, value)| (name.clone(), value.as_u32().unwrap())).collect()
}

fn settings(count: u32) -> impl Iterator<Item = String> {
    (0..count).map(|index| format!("--spec=c{index}={}", index + 5))
}

#[test]
fn a_thousand_constants_are_baked() {
    let scratch = with_constants(1000, 1000);
    assert_eq!(
        table(bundle(&scratch, CPU).arg("k.ll").args(settings(1000))),
        ["spir64_x86_64 2 0 0"]
    );
    assert_eq!(baked(&scratch), Vec::from_iter((0..1000).map(|it| (format!("c{it}"), it + 5))));
}

#[test]
fn unused_constants_add_nothing() {
    let (few, many) = (with_constants(2, 2), with_constants(1000, 2));
    bundle(&few, CPU).words("k.ll --dpcpp-release 2025.3 --spec 0=5 --spec 1=0x6").succeeds();
    let ran =
        bundle(&many, CPU).words("k.ll --dpcpp-release 2025.3").args(settings(1000)).succeeds();
    assert_eq!(ran.stderr, "fatlink: warning: --spec: no kernel reads c2 or 997 more\n");
    assert!(few.read("device.o") == many.read("device.o"));
}

#[test]
fn a_wrong_name_index_or_value_is_a_usage_error() {
    let scratch = with_constants(2, 2);
    for (flags, message) in [
        ("--spec c7=1", "no such constant; the kernels read c0 (0), c1 (1)"),
        ("--spec 2=1", "no such constant"),
        ("--spec c0=1.5", "\"1.5\" is no integer of 32 bits"),
        ("--spec c0=1,2", "the constant takes 1 value, not 2"),
        ("--spec c0", "expected NAME=VALUE"),
    ] {
        assert_says(&bundle(&scratch, CPU).arg("k.ll").words(flags).exits(2).stderr, &[message]);
    }
    let ran = bundle(&scratch, "k.ll --targets spir64 --spec c0=1").exits(2);
    assert_says(&ran.stderr, &["needs a native target"]);
}

#[test]
fn the_stock_runtime_never_picks_a_variant() {
    let (scratch, build) = (Scratch::default(), build("tour.cpp", "spir64_x86_64"));
    bundle(&scratch, "--targets spir64_x86_64 --spec scale=99").args(&build.objects).succeeds();
    assert_says(
        &run(&scratch, &build).stdout,
        &["7 8 0.3 6\nRequired aspect gpu is not supported"],
    );
}
