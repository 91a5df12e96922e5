//! Corners of post-link where the stock tool is wrong, or that only linked modules show.

use fatlink_image_format::{PropertySets, SpecConstants};

use super::*;

fn post_link(scratch: &Scratch, source: &str, flags: &str) {
    let input = assemble(scratch, &scratch.write("in.ll", source));
    scratch
        .fatlink()
        .words("post-link -properties -o out.table")
        .words(flags)
        .arg(input)
        .succeeds();
}

#[test]
fn a_member_that_the_default_leaves_undefined_can_be_set() {
    let scratch = Scratch::default();
    let object = Dpcpp::default()
        .compile(&repository().join("tests/fixtures/engine/undefined_default.cpp"), "-c");
    scratch.icpx_with_fatlink().arg(object).succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, "-1\n77\n");
}

#[test]
fn a_constant_that_is_returned_in_a_wider_register_keeps_its_size() {
    let scratch = Scratch::default();
    let source = r#"
        @name = private constant [2 x i8] c"n\00"
        @id = internal constant { [3 x i8] } { [3 x i8] c"abc" }
        declare i32 @_Z40__sycl_getComposite2020SpecConstantValueI1S(ptr, ptr, ptr)
        define amdgpu_kernel void @kernel(ptr %buffer) {
          call i32 @_Z40__sycl_getComposite2020SpecConstantValueI1S(ptr @name, ptr @id, ptr %buffer)
          ret void
        }"#;
    post_link(&scratch, source, "-spec-const=emulation");
    let found =
        SpecConstants::from_properties(&PropertySets::parse(&scratch.text("out_0.prop")).unwrap())
            .unwrap();
    assert_eq!(found.constants[0].default, b"abc");
    assert_eq!(found.defaults.len(), 4, "the load stays within the buffer");
}

#[test]
fn an_image_does_not_show_how_many_source_files_were_linked() {
    let image = |helper: &str, idents: &str| {
        let scratch = Scratch::default();
        let source = format!(
            r#"source_filename = "llvm-link"
               define internal void @{helper}() {{ ret void }}
               define spir_kernel void @kernel() {{ call void @{helper}()  ret void }}
               !llvm.ident = !{{{idents}}}
               !0 = !{{!"compiler"}}"#
        );
        post_link(&scratch, &source, "-split=kernel");
        scratch.read("out_0.bc")
    };
    assert!(image("helper.4", "!0") == image("helper.5", "!0, !0, !0"));
}
