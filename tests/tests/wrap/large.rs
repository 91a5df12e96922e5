//! Many images, and the placement of much code. The benchmark links the real 2.3 GB.

use fatlink_image_format::Binary;
use fatlink_tests::Run;
use object::{Object, ObjectSection, SectionKind};

use crate::{LINKERS, Wrapping, assert_one_line, inputs, runtime};

#[test]
fn more_images_than_one_descriptor_counts() {
    let scratch = runtime::stamp();
    scratch.write("filler", "x");
    scratch.write("many", format!("[Code]\n{}", "filler\n".repeat(65_540)));
    let line = "-kind=sycl -batch -target=spir64_gen many -target=spir64 stamp.table";
    scratch.wrap(&format!("-o x.o {line}")).succeeds();
    let heard = scratch.listen("x.o");
    let calls: Vec<_> = heard.lines().filter(|line| !line.starts_with("image ")).collect();
    assert_eq!(
        calls[..3],
        ["register v1 65535 (nil) (nil)", "register v1 6 (nil) (nil)", "user constructor"]
    );
    assert_eq!(calls[3..], ["unregister 6", "unregister 65535"]);

    scratch.wrap(&format!("-o x.bc {line}")).succeeds();
    scratch.compile("x.bc", "y.o");
    let images = |text: &str| {
        text.lines().filter(|line| line.starts_with("image ")).map(String::from).collect::<Vec<_>>()
    };
    assert!(images(&scratch.listen("y.o")) == images(&heard));

    runtime::link(&scratch, "main.o host.o x.o -o app");
    scratch.program("app").exits(7);
    assert_one_line(
        &scratch.wrap(&format!("-o x.o -desc-name=d {line}")).exits(1),
        "at most 65535",
    );
}

#[test]
fn no_linker_puts_large_code_between_host_code_and_its_data() {
    let scratch = inputs();
    scratch.wrap("-o x.o -kind=sycl -target=spir64 -batch t").succeeds();
    let expected = scratch.listen("x.o");
    for (placement, linkers) in [("large", &LINKERS[..2]), ("note", &LINKERS)] {
        let mut wrap = scratch.wrap("-o x.o -kind=sycl -target=spir64 -batch t");
        wrap.env("FATLINK_IMAGE_PLACEMENT", placement).succeeds();
        for linker in linkers {
            assert_eq!(
                scratch.listen(&format!("x.o -fuse-ld={linker} -Wl,--gc-sections")),
                expected
            );
            scratch.command("strip").arg("listener").succeeds();
            assert_eq!(scratch.program("listener").succeeds().stdout, expected);

            let bytes = scratch.read("listener");
            assert!(Binary::read(&bytes).unwrap().images[0].stored == scratch.read("a"));
            let file = object::File::parse(bytes.as_slice()).unwrap();
            let code =
                file.sections().find(|it| it.name().unwrap().starts_with(".lrodata")).unwrap();
            let is_host = |it: &object::Section| {
                it.address() != 0
                    && it.kind() != SectionKind::Note
                    && it.index() != code.index()
                    && it.name() != Ok(".interp")
            };
            let sides: Vec<_> =
                file.sections().filter(is_host).map(|it| it.address() < code.address()).collect();
            assert!(sides.iter().all(|&side| side == sides[0]), "{placement} with {linker}");
        }
    }
}

#[test]
fn a_build_id_is_written_beside_large_notes() {
    let scratch = inputs();
    scratch.write("big", crate::noise("big", 9 << 20));
    let mut wrap = scratch.wrap("-o x.o -kind=sycl -target=spir64_gen big");
    wrap.env("FATLINK_IMAGE_PLACEMENT", "note").succeeds();
    for linker in LINKERS {
        assert!(
            scratch
                .listen(&format!("x.o -fuse-ld={linker} -Wl,--build-id"))
                .contains("code=9437184#")
        );
    }
}

#[test]
fn the_amount_of_code_decides_the_placement() {
    let scratch = inputs();
    // A module only names such files, so they can be holes, and nothing large is written.
    for (mebibytes, expected) in [(256, "%progbits"), (1024, "%note")] {
        std::fs::File::create(scratch.path("big \"1\"")).unwrap().set_len(mebibytes << 20).unwrap();
        let module =
            scratch.wrap("-o - -kind=sycl -target=spir64").arg("big \"1\"").succeeds().stdout;
        assert!(module.len() < 4096 && module.contains(expected), "{module}");
    }
    std::fs::File::create(scratch.path("huge")).unwrap().set_len(1 << 32).unwrap();
    assert_one_line(&scratch.wrap("-o x.o -kind=sycl huge").exits(1), "the limit is");
}
