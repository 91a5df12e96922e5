//! The comparison with the stock tool can fail: each kind of damage to an image is noticed.

use fatlink_image_format::{PropertySets, PropertyValue, names};
use fatlink_tests::post_link::{Image, PostLink, Program, Split, Topic};
use fatlink_tests::{Dpcpp, Run, Scratch};

fn call(source: &str, flags: &str) -> PostLink {
    let program = Program::named(&format!("differential/{source}"));
    program.build(Dpcpp::default(), "spir64", flags).post_link().split(Split::Kernel)
}

/// The topics reported once `damage` has been done to the stock tool's image of `kernel`.
fn noticed(call: &PostLink, kernel: &str, damage: impl FnOnce(&mut Image)) -> Vec<Topic> {
    let mut images = call.stock();
    damage(images.iter_mut().find(|image| image.holds(kernel)).unwrap());
    let mut topics: Vec<_> = call.differences(&images).iter().map(|it| it.topic).collect();
    topics.dedup();
    topics
}

fn noticed_in_code(call: &PostLink, kernel: &str, from: &str, to: &str) -> Vec<Topic> {
    let scratch = Scratch::default();
    noticed(call, kernel, |image| {
        let text = scratch.command("llvm-dis").arg(&image.code).words("-o -").succeeds().stdout;
        assert!(text.contains(from), "{from} is not in {}", image.code.display());
        image.code = scratch.write("edited.ll", text.replace(from, to));
        // What does not even assemble stays as text, for the verifier to refuse.
        if scratch.command("llvm-as").words("-disable-verify edited.ll").ran().status == Some(0) {
            image.code = scratch.path("edited.bc");
        }
    })
}

#[test]
fn wrong_groups_and_properties_are_noticed() {
    let call = call("globals.cpp", "-O2");
    assert_eq!(noticed(&call, "Weigh", |_| {}), []);
    assert_eq!(noticed(&call, "Weigh", |image| image.symbols.clear()), [Topic::Groups]);
    let needs_fp64 = |image: &mut Image| {
        image.properties.insert(names::DEVICE_REQUIREMENTS, "aspects", PropertyValue::u32s([6]));
    };
    assert_eq!(noticed(&call, "Weigh", needs_fp64), [Topic::Properties]);
    let bare = |image: &mut Image| image.properties = PropertySets::default();
    assert_eq!(noticed(&call, "Weigh", bare), [Topic::Properties]);
}

#[test]
fn constants_may_change_ids_but_not_sizes_or_defaults() {
    let call = call("units", "-O2");
    let set = |name, value: PropertyValue| {
        move |image: &mut Image| image.properties.set_mut(name)[0] = value
    };
    let renumbered = set(names::SPEC_CONSTANTS, PropertyValue::u32s([9, 0, 4]));
    assert_eq!(noticed(&call, "Offset", renumbered), []);
    let shortened = set(names::SPEC_CONSTANTS, PropertyValue::u32s([0, 0, 2]));
    assert_eq!(noticed(&call, "Offset", shortened), [Topic::Properties]);
    let other_default = set(names::SPEC_CONSTANT_DEFAULTS, PropertyValue::u32s([1001]));
    assert_eq!(noticed(&call, "Offset", other_default), [Topic::Properties]);
}

#[test]
fn wrong_code_is_noticed() {
    let call = call("globals.cpp", "-O2");
    let edit = |from, to| noticed_in_code(&call, "Asserts", from, to);
    assert_eq!(edit("target triple", "target  triple"), []);
    assert_eq!(edit(", 1000", ", 1001"), [Topic::Definitions]);
    assert_eq!(edit("far too large", "far too small"), [Topic::Definitions]);
    assert_eq!(edit("@.str.3", "@.str.33"), []);
    assert_eq!(edit("define internal", "define"), [Topic::Definitions]);
    assert_eq!(edit("\"sycl-entry-point\"", ""), [Topic::Definitions]);
    assert_eq!(edit("@never_used", "@renamed"), [Topic::Definitions]);
    assert_eq!(edit("ret void", "ret i32 0"), [Topic::Validity]);
}

#[test]
fn wrong_types_and_source_lines_are_noticed() {
    let call = call("indirect_calls.cpp", "-O0 -g");
    let edit = |from, to| noticed_in_code(&call, "Direct", from, to);
    assert_eq!(edit("i32, [4 x i8] }>", "i32, [5 x i8] }>"), [Topic::Definitions]);
    assert_eq!(edit("DILocation(line: 6,", "DILocation(line: 7,"), [Topic::Definitions]);
}

#[test]
fn what_only_one_judge_rejects_is_noticed() {
    let debug = call("indirect_calls.cpp", "-O0 -g");
    let bad_debug_info = noticed_in_code(&debug, "Direct", "DW_TAG_pointer_type", "DW_TAG_label");
    assert_eq!(bad_debug_info, [Topic::Validity]);

    let call = call("globals.cpp", "-O2");
    let nand = "atomicrmw nand ptr null, i32 1 seq_cst
  ret void";
    let not_for_spirv = noticed_in_code(&call, "Weigh", "ret void", nand);
    assert_eq!(not_for_spirv, [Topic::Definitions, Topic::Validity]);

    let scratch = Scratch::default();
    let cut = |image: &mut Image| image.code = scratch.write("cut.bc", &image.bytes()[..400]);
    assert_eq!(noticed(&call, "Asserts", cut), [Topic::Validity]);
}
