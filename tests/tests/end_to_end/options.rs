//! The flags that the driver seldom passes mean what they mean to the stock tool.

use std::fs::{self, File};
use std::process::Command;

use fatlink_tests::post_link::{Image, Listing, PostLink, Split};
use fatlink_tests::{Run, Scratch};

use crate::{assert_mentions, assert_one_error_line, build, file_names, image_of, two_kernels};

fn post_link(scratch: &Scratch) -> Command {
    let mut fatlink = scratch.fatlink();
    fatlink.arg("post-link");
    fatlink
}

/// The folders, ours first, in which each tool has run with `arguments` and a folder `sub`.
fn run_both(call: &PostLink, arguments: &str) -> [Scratch; 2] {
    let [ours, stock] = [Scratch::default(), Scratch::default()];
    for (scratch, mut tool) in [(&ours, post_link(&ours)), (&stock, stock.stock("sycl-post-link"))]
    {
        fs::create_dir(scratch.path("sub")).unwrap();
        call.add_to(&mut tool).words(arguments).succeeds();
    }
    [ours, stock]
}

#[test]
fn files_and_columns_are_named_as_the_stock_tool_names_them() {
    let full = two_kernels();
    let calls = [
        (full.clone(), "-o sub/app.table", "sub/app.table"),
        (full.clone(), "--out-dir=sub -o app.table", "app.table"),
        (full.clone(), "-o intel_gpu_pvc,app.table", "app.table"),
        (full.without("-symbols"), "-o app.table", "app.table"),
        (full.without("-properties"), "-o app.table", "app.table"),
        (full, "", "input.files"),
    ];
    for (call, arguments, table) in calls {
        let [ours, stock] = run_both(&call, arguments);
        for folder in [".", "sub"] {
            let names = |scratch: &Scratch| file_names(&scratch.path(folder));
            assert_eq!(names(&ours), names(&stock), "{arguments} {:?}", call.flags);
        }
        assert_eq!(ours.text(table), stock.text(table), "{arguments} {:?}", call.flags);
    }
}

#[test]
fn several_tables_share_one_split() {
    let arguments = "-o intel_gpu_pvc,pvc.table -o intel_gpu_dg1,dg1.table -o any.table";
    let [ours, stock] = run_both(&two_kernels(), arguments);
    let tables = ["pvc.table", "dg1.table", "any.table"];
    let [pvc, dg1, any] = tables.map(|table| Image::read_table(&ours.path(table)));
    for (images, target) in
        [(&pvc, Some("intel_gpu_pvc")), (&dg1, Some("intel_gpu_dg1")), (&any, None)]
    {
        PostLink { target: target.map(str::to_owned), ..two_kernels() }.assert_agrees(images);
        assert_eq!(image_of(images, "Halve").code, image_of(&any, "Halve").code);
    }
    assert_eq!(image_of(&pvc, "Third").code, image_of(&any, "Third").code);
    assert!(image_of(&dg1, "Third").is_placeholder());

    let kept_by_stock = Image::read_table(&stock.path("dg1.table"));
    let requirements =
        |images| image_of(images, "Halve").properties.set("SYCL/device requirements");
    assert_eq!((kept_by_stock.len(), requirements(&kept_by_stock)), (1, requirements(&dg1)));
}

#[test]
fn entry_point_flags_agree_with_the_stock_tool() {
    let units = build("differential/units", "spir64", "-O2").post_link();
    let exporting = units.without("-emit-only-kernels");
    let calls = [
        exporting.with("-emit-kernel-names"),
        exporting.without("-split="),
        exporting.with("-allow-device-image-dependencies"),
        units.without("-device-globals").without("-emit-param-info"),
        units.with("-emit-program-metadata").without("-split-esimd"),
    ];
    for call in calls {
        call.assert_agrees(&call.ours(&Scratch::default()));
    }
}

#[test]
fn ir_output_only_writes_one_lowered_module() {
    let recorded = build("differential/spec_constants.cpp", "spir64", "-O2").post_link();
    let flags = ["-ir-output-only", "-spec-const=native", "-device-globals"];
    let call = PostLink { flags: flags.map(str::to_owned).into(), ..recorded };
    let [ours, stock] = run_both(&call, "-o out.bc");
    assert_eq!(file_names(ours.root()), file_names(stock.root()));
    let [lowered, expected] = [&ours, &stock].map(|it| Listing::of(&it.path("out.bc")).unwrap());
    assert!(lowered.defined.keys().eq(expected.defined.keys()));
    assert!(lowered.declared.iter().any(|name| name.contains("__spirv_SpecConstant")));
    assert!(!lowered.declared.iter().any(|name| name.contains("2020SpecConstantValue")));

    for flag in ["-symbols", "-properties", "-split=kernel"] {
        let ran = call.with(flag).command(&ours).exits(2);
        assert_one_error_line(&ran, &[flag.split('=').next().unwrap(), "-ir-output-only"]);
    }
}

#[test]
fn llvm_option_syntax_and_response_files_are_read() {
    let (plain, scratch) = (two_kernels(), Scratch::default());
    scratch.write("my input.bc", fs::read(&plain.input).unwrap());
    scratch.write("inner", "--split kernel\n--symbols=true -emit-kernel-names=false");
    scratch.write("outer", "@inner -properties -properties\n'my input.bc' -o \"my out.table\"");
    post_link(&scratch).arg("@outer").succeeds();
    let flags = ["-split=kernel", "-symbols", "-properties"].map(str::to_owned).into();
    PostLink { flags, ..plain }.assert_agrees(&Image::read_table(&scratch.path("my out.table")));
}

#[test]
fn the_input_and_the_table_may_be_standard_streams() {
    let scratch = Scratch::default();
    let mut fatlink = post_link(&scratch);
    fatlink.words("-split=kernel -symbols - -o -").stdin(File::open(two_kernels().input).unwrap());
    let output = fatlink.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let images = Image::read_table(&scratch.write("printed.table", output.stdout));
    assert!(
        Listing::of(&image_of(&images, "Third").code).unwrap().defined.contains_key("_ZTS5Third")
    );
}

#[test]
fn s_writes_text_that_means_the_same() {
    let (call, scratch) = (two_kernels(), Scratch::default());
    let mut images = call.with("-S").ours(&scratch);
    for image in &mut images {
        assert_eq!(image.code.extension().unwrap(), "ll");
        assert_mentions(&fs::read_to_string(&image.code).unwrap(), &["define ", "spir_kernel"]);
        scratch.command("llvm-as").arg(&image.code).succeeds();
        image.code.set_extension("bc");
    }
    call.assert_agrees(&images);

    let bare = Scratch::default();
    let ran = call.with("-S").command(&bare).env("PATH", "").exits(1);
    assert_one_error_line(&ran, &["llvm-dis"]);
    assert_eq!(file_names(bare.root()), [""; 0]);
}

#[test]
fn debug_info_is_in_proportion_unless_all_of_it_is_asked_for() {
    let recorded = build("differential/indirect_calls.cpp", "spir64", "-O0 -g").post_link();
    let lean = recorded.split(Split::Kernel);
    let full = lean.with("-keep-all-debug-info");
    let scratches = [Scratch::default(), Scratch::default()];
    let images = [lean.ours(&scratches[0]), full.ours(&scratches[1]), lean.stock()];
    lean.assert_agrees(&images[1]);

    let [lean, full, stock] = images.map(|images| {
        let mut llvm_dis = scratches[0].command("llvm-dis");
        let text = llvm_dis.arg(&image_of(&images, "Direct").code).words("-o -").succeeds().stdout;
        assert_mentions(&text, &["DISubprogram(name: \"helper\"", "DILocalVariable(name: \"x\""]);
        ["!DIImportedEntity", "!DIEnumerator"].map(|kind| text.matches(kind).count())
    });
    assert_eq!(full, stock);
    assert!(lean[0] * 10 < stock[0] && lean[1] * 10 < stock[1], "{lean:?} of {stock:?}");
}
